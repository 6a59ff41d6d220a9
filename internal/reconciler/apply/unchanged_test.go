package apply

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/golden"
)

// storedService is as a real API server has it after an apply, with its defaults.
const storedService = `
metadata:
  name: cart
  labels: {team: shop, added: later}
  managedFields:
    - manager: restate-operator
      operation: Apply
      fieldsV1:
        f:metadata: {f:labels: {f:team: {}}}
        f:spec:
          f:selector: {}
          f:ports:
            'k:{"port":80,"protocol":"TCP"}': {.: {}, f:port: {}, f:name: {}}
            'k:{"port":81,"protocol":"TCP"}': {.: {}, f:port: {}, f:name: {}}
spec:
  clusterIP: 10.0.0.1
  selector: {app: cart, hash: a}
  ports: [{name: a, port: 80, protocol: TCP, targetPort: 80}, {name: b, port: 81, protocol: TCP, targetPort: 81}]
`

func TestOnlyTheManifestThatWasAppliedNeedsNoRequest(t *testing.T) {
	const (
		labels   = "metadata: {name: cart, labels: {team: shop}}, "
		selector = "selector: {app: cart, hash: a}, "
		ports    = "ports: [{name: a, port: 80}, {name: b, port: 81}]"
	)
	tests := map[string]struct {
		manifest string
		want     bool
	}{
		"the same":                         {labels + "spec: {" + selector + ports + "}", true},
		"without the label":                {"metadata: {name: cart}, spec: {" + selector + ports + "}", false},
		"with someone else's label":        {"metadata: {labels: {team: shop, added: later}}, spec: {" + selector + ports + "}", false},
		"with less in an atomic map":       {labels + "spec: {selector: {app: cart}, " + ports + "}", false},
		"without a port":                   {labels + "spec: {" + selector + "ports: [{name: a, port: 80}]}", false},
		"with the ports in another order":  {labels + "spec: {" + selector + "ports: [{name: b, port: 81}, {name: a, port: 80}]}", false},
		"without a port's name":            {labels + "spec: {" + selector + "ports: [{port: 80}, {name: b, port: 81}]}", false},
		"with a default that is not owned": {labels + "spec: {" + selector + ports + ", clusterIP: 10.0.0.1}", false},
	}
	for name, test := range tests {
		manifest := golden.Parse[unstructured.Unstructured](t, "{apiVersion: v1, kind: Service, "+test.manifest+"}")
		if got := isApplied(manifest, golden.Parse[corev1.Service](t, storedService), meta.Operator); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
