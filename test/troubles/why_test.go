//go:build linux

package troubles

import (
	"fmt"
	"testing"
	"time"
)

// The operator of this package is a process, and has no Deployment.
func TestWhyFindsAnOperatorOutsideTheCluster(t *testing.T) {
	w := world(t)
	w.Deploy()
	w.Contains(w.Plugin(0, "", "why", "rsd/greeter"), "nothing is wrong", "An operator without a Deployment")

	renew := func(at time.Time) {
		w.Kubectl(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: restate-operator},
  spec: {holderIdentity: laptop, leaseDurationSeconds: 3600, renewTime: %q}}`, at.UTC().Format("2006-01-02T15:04:05.000000Z")),
			"apply", "-f", "-")
	}
	renew(time.Now())
	w.Contains(w.Plugin(0, "", "why", "rsd/greeter", "--operator-namespace", w.Name), "laptop holds the Lease")
	renew(time.Now().Add(-2 * time.Hour))
	w.Contains(w.Plugin(1, "", "why", "rsd/greeter", "--operator-namespace", w.Name), "NoOperator")
}
