package decide

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

func TestAPodIsToldItsZone(t *testing.T) {
	for name, test := range map[string]struct {
		topology Topology
		location string
		reason   meta.Reason
	}{
		"a region and a zone": {Topology{Labels: map[string]string{corev1.LabelTopologyRegion: "eu", corev1.LabelTopologyZone: "eu-1"}}, "eu.eu-1", ""},
		"a zone with a dot":   {Topology{Labels: map[string]string{corev1.LabelTopologyZone: "rack.1"}}, "region.rack-1", ""},
		"no label":            {Topology{}, "", meta.ZoneUnknown},
		"no permission":       {Topology{Err: errors.New("forbidden")}, "", meta.ZoneUnknown},
	} {
		seen := observe(func(seen *Observed) { seen.Cluster.Spec.Cluster.Zones = &v1.Zones{Replication: 2} })
		pod := corev1.Pod{Spec: seen.Builder().StatefulSet().Spec.Template.Spec}
		pod.Spec.NodeName = "machine"
		seen.Pods.Pods, seen.Topologies = []corev1.Pod{pod}, map[string]Topology{"machine": test.topology}

		actions, trouble := locatePods(seen)
		var location string
		for _, write := range actions {
			location = write.(action.Patch).After.GetAnnotations()[meta.LocationAnnotation]
		}
		if location != test.location || trouble.Reason != test.reason {
			t.Errorf("%s: gives %q and %q", name, location, trouble.Reason)
		}
	}
}
