package decide

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func wanting(bytes int64) trait {
	return func(seen *Observed) { seen.Cluster.Spec.Storage.StorageRequestBytes = bytes }
}

func requested(bytes int64) trait {
	return func(seen *Observed) { seen.Claims[0].Spec.Resources = build.Request(bytes) }
}

func having(bytes int64) trait {
	return func(seen *Observed) { seen.Claims[0].Status.Capacity = build.Request(bytes).Requests }
}

func refusedSize(bytes int64) trait {
	return func(seen *Observed) {
		status := &seen.Claims[0].Status
		status.AllocatedResources = build.Request(bytes).Requests
		status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{
			corev1.ResourceStorage: corev1.PersistentVolumeClaimControllerResizeInfeasible,
		}
	}
}

func TestStorage(t *testing.T) {
	const (
		patch   = "patch PersistentVolumeClaim prod/storage-restate-0"
		discard = "confirm, delete PersistentVolumeClaim prod/storage-restate-0"
	)
	unbound := func(seen *Observed) {
		seen.Claims[0].Status.Phase, seen.Claims[0].Annotations = corev1.ClaimPending, nil
	}
	restoring := func(seen *Observed) { seen.Claims[0].Spec.DataSource = &corev1.TypedLocalObjectReference{} }
	hadData := func(seen *Observed) { seen.Claims[0].Annotations = map[string]string{meta.VersionAnnotation: "1.8.1"} }
	otherClass := func(seen *Observed) { seen.Cluster.Spec.Storage.StorageClassName = new("fast") }
	recreated := func(seen *Observed) { seen.StatefulSet = seen.Builder().StatefulSet() }
	marked := func(seen *Observed) { kube.SetAnnotation(seen.Claims[0], meta.DiscardAnnotation, "true") }
	stopped := func(seen *Observed) { seen.StatefulSet.Spec.Replicas = new(int32(0)) }
	attributes := func(seen *Observed) { seen.Cluster.Spec.Storage.VolumeAttributesClassName = new("gold") }
	sent := func(seen *Observed) { seen.SentAttributes = map[types.UID]string{"": "gold"} }

	for name, test := range map[string]struct {
		traits   []trait
		growth   string
		recreate bool
		marks    bool
		ends     meta.Reason
	}{
		"nothing has changed":          {},
		"the claims are changed first": {traits: given(wanting(2000)), growth: patch, ends: keepsStatus},
		"their volumes are awaited":    {traits: given(wanting(2000), requested(2000)), ends: meta.VolumesGrowing},
		"unless no pod has them":       {traits: given(wanting(2000), requested(2000), stopped), recreate: true},
		"the StatefulSet follows them": {traits: given(wanting(2000), requested(2000), having(2048)), recreate: true},

		"the storage refuses":              {traits: given(wanting(9000), requested(9000), refusedSize(9000)), ends: meta.StorageChangeRefused},
		"that says nothing of a later try": {traits: given(wanting(2000), requested(2000), refusedSize(9000)), ends: meta.VolumesGrowing},
		"a revert is whole at once":        {traits: given(requested(1001), refusedSize(1001))},
		"a volume cannot shrink":           {traits: given(wanting(500)), ends: meta.StorageChangeRefused},

		"an unbound volume does not hold it up": {traits: given(wanting(2000), unbound), recreate: true},
		"a size that no volume has can shrink":  {traits: given(wanting(500), unbound), recreate: true, marks: true},
		"and its claim is then made anew":       {traits: given(wanting(500), unbound, marked, recreated), growth: discard},

		"a class cannot change":                       {traits: given(otherClass), ends: meta.StorageChangeRefused},
		"unless no claim was bound":                   {traits: given(otherClass, unbound), recreate: true, marks: true},
		"that claim is then made anew":                {traits: given(otherClass, unbound, marked, recreated), growth: discard},
		"but not one that admission has changed":      {traits: given(otherClass, unbound, recreated)},
		"nor one that is being restored":              {traits: given(otherClass, unbound, restoring, marked, recreated)},
		"nor one that has come back without its data": {traits: given(otherClass, unbound, hadData, marked, recreated)},

		"attributes are set":          {traits: given(attributes), growth: patch + ", note the attributes gold", ends: keepsStatus},
		"but not again, if they drop": {traits: given(attributes, sent), ends: meta.StorageChangeRefused},
	} {
		t.Run(name, func(t *testing.T) {
			plan := decideStorage(observe(test.traits...))
			growth, ends := describeActions(plan.growth), reasonOf(result.First(plan.refusal, plan.growing))
			if growth != test.growth || plan.recreate != test.recreate || ends != test.ends {
				t.Errorf("does %q, recreates: %v, ends with %q", growth, plan.recreate, ends)
			}
			if marks := len(plan.marks) > 0; marks != test.marks {
				t.Errorf("marks a claim: %v", marks)
			}
		})
	}
}

func TestARefusedSizeIsLoweredAsFarAsKubernetesAllows(t *testing.T) {
	for spec, want := range map[int64]int64{5000: 5000, 1000: 1001} {
		plan := decideStorage(observe(wanting(spec), requested(9000), refusedSize(9000)))
		if got := requestOf(plan.growth[0].(action.Patch).After.(*corev1.PersistentVolumeClaim)); got != want {
			t.Errorf("with %d in the spec, the claim asks for %d, want %d", spec, got, want)
		}
	}
}

func TestStatusHasTheRealCapacity(t *testing.T) {
	status, _ := observedStatus(observe(having(1024)))
	if status.VolumeBytes != 1024 || status.MinStorageBytes != 1000 {
		t.Errorf("a volume that was rounded up has %d bytes, and can be lowered to %d", status.VolumeBytes, status.MinStorageBytes)
	}
	status, _ = observedStatus(observe(wanting(9000), requested(9000)))
	if status.VolumeBytes != 1000 || status.MinStorageBytes != 0 {
		t.Errorf("a volume that has not grown has %d bytes, and can be lowered to %d", status.VolumeBytes, status.MinStorageBytes)
	}
}
