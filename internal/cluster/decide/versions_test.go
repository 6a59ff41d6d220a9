package decide

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestASidecarsTagIsNoVersionOfRestate(t *testing.T) {
	seen := observe(func(seen *Observed) {
		pod := &seen.StatefulSet.Spec.Template.Spec
		pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "istio-proxy", Image: "proxyv2:1.24.0"})
	})
	if got := newestVersion(seen, seen.Claims[0]); got != "1.8.1" {
		t.Errorf("the volume is marked with %q", got)
	}
}
