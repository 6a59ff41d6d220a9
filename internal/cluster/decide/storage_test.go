package decide

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
)

func TestStorage(t *testing.T) {
	wanting := func(bytes int64) trait {
		return func(seen *Observed) { seen.Cluster.Spec.Storage.StorageRequestBytes = bytes }
	}
	grown := func(seen *Observed) { seen.Claims[0].Spec.Resources = build.Request(2000) }
	unbound := func(seen *Observed) { seen.Claims[0].Status.Phase = corev1.ClaimPending }
	otherClass := func(seen *Observed) { seen.Cluster.Spec.Storage.StorageClassName = new("fast") }

	for name, test := range map[string]struct {
		traits   []trait
		growth   string
		recreate bool
		refusal  meta.Reason
	}{
		"nothing has changed":                   {},
		"the volumes grow first":                {traits: given(wanting(2000)), growth: "patch PersistentVolumeClaim prod/storage-restate-0"},
		"the StatefulSet follows them":          {traits: given(wanting(2000), grown), recreate: true},
		"an unbound volume does not hold it up": {traits: given(wanting(2000), unbound), recreate: true},
		"a volume cannot shrink":                {traits: given(wanting(500)), refusal: meta.StorageChangeRefused},
		"a size that no volume has can shrink":  {traits: given(wanting(500), unbound), recreate: true},
		"a class cannot change":                 {traits: given(otherClass), refusal: meta.StorageChangeRefused},
	} {
		t.Run(name, func(t *testing.T) {
			plan := decideStorage(observe(test.traits...))
			growth := describeActions(plan.growth)
			if growth != test.growth || plan.recreate != test.recreate || plan.refusal.Reason != test.refusal {
				t.Errorf("does %q, recreates: %v, refuses with %q", growth, plan.recreate, plan.refusal.Reason)
			}
		})
	}
}
