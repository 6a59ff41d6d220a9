package decide

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// storagePlan is what follows from spec.storage.
type storagePlan struct {
	// growth brings bound volumes to the spec's size and attributes, and growing blocks while it has to.
	growth  action.List
	growing result.Result
	// refusal stalls a change that cannot be made.
	refusal result.Result
	// recreate is true if the StatefulSet must be made anew, since its claim template cannot change.
	recreate bool
}

func decideStorage(seen Observed) storagePlan {
	plan := storagePlan{growth: growVolumes(seen)}
	if len(plan.growth) > 0 {
		plan.growing = result.KeepStatus()
	}
	live := seen.StatefulSet
	if live == nil {
		return plan
	}
	if len(live.Spec.VolumeClaimTemplates) == 0 {
		plan.recreate = true
		return plan
	}

	want, have := seen.Cluster.Spec.Storage, live.Spec.VolumeClaimTemplates[0]
	switch {
	case !ptr.Equal(want.StorageClassName, have.Spec.StorageClassName):
		plan.refusal = result.Stall(meta.StorageChangeRefused,
			"The volumes are of the StorageClass %q, which cannot change. To apply another spec.storage, "+
				"delete the RestateCluster under deletionPolicy Retain and apply it again",
			ptr.Deref(have.Spec.StorageClassName, ""))
	case want.StorageRequestBytes < min(sizeOf(&have), largestVolume(seen)):
		plan.refusal = result.Stall(meta.StorageChangeRefused,
			"Volumes cannot shrink. Set spec.storage.storageRequestBytes to %d or more", sizeOf(&have))
	case len(plan.growth) == 0:
		// The template follows only once the volumes have, so that a change which they refuse can be reverted.
		sameAttributes := ptr.Equal(want.VolumeAttributesClassName, have.Spec.VolumeAttributesClassName)
		plan.recreate = want.StorageRequestBytes != sizeOf(&have) || !sameAttributes
	}
	return plan
}

// growVolumes never shrinks one.
func growVolumes(seen Observed) action.List {
	var actions action.List
	storage := seen.Cluster.Spec.Storage
	for _, claim := range boundVolumes(seen) {
		actions = append(actions, action.Edit(claim, func(claim *corev1.PersistentVolumeClaim) {
			spec := &claim.Spec
			if sizeOf(claim) < storage.StorageRequestBytes {
				spec.Resources.Requests = build.Request(storage.StorageRequestBytes).Requests
			}
			spec.VolumeAttributesClassName = cmp.Or(storage.VolumeAttributesClassName, spec.VolumeAttributesClassName)
		})...)
	}
	return actions
}

func boundVolumes(seen Observed) (bound []*corev1.PersistentVolumeClaim) {
	for _, claim := range seen.volumes() {
		if claim.Status.Phase == corev1.ClaimBound {
			bound = append(bound, claim)
		}
	}
	return bound
}

func largestVolume(seen Observed) (bytes int64) {
	for _, claim := range boundVolumes(seen) {
		bytes = max(bytes, sizeOf(claim))
	}
	return bytes
}

func sizeOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}
