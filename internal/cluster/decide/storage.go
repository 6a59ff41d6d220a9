package decide

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// storagePlan is what follows from spec.storage.
type storagePlan struct {
	// growth brings the claims to the spec's size and attributes, and growing blocks until their volumes have followed.
	growth  action.List
	growing result.Result
	// refusal stalls a change that cannot be made.
	refusal result.Result
	// recreate is true if the StatefulSet must be made anew, since its claim template cannot change.
	recreate bool
	// marks come before that. They go on the claims that the old template has made, and that were never bound.
	marks action.List
}

func decideStorage(seen Observed) storagePlan {
	plan, live := growVolumes(seen), seen.StatefulSet
	if live == nil {
		return plan
	}
	if len(live.Spec.VolumeClaimTemplates) == 0 {
		plan.recreate = true
		return plan
	}

	want, have := seen.Cluster.Spec.Storage, live.Spec.VolumeClaimTemplates[0]
	isSameClass := ptr.Equal(want.StorageClassName, have.Spec.StorageClassName)
	least := min(requestOf(&have), leastSize(seen))
	isBound := func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound }
	switch {
	case !isSameClass && seen.IsRestoring() && !slices.ContainsFunc(seen.volumes(), isBound):
		plan.refusal = build.RefuseRestore("The claims of this restore are of the StorageClass %q, which cannot change. "+
			"They have no volumes yet, so %s", ptr.Deref(have.Spec.StorageClassName, ""), adviseFreshStart(seen))
	case !isSameClass && slices.ContainsFunc(seen.volumes(), mayHoldData):
		plan.refusal = result.Stall(meta.StorageChangeRefused,
			"The volumes are of the StorageClass %q, which cannot change. Revert spec.storage.storageClassName",
			ptr.Deref(have.Spec.StorageClassName, ""))
	case !isSameClass:
		plan.recreate = true
		for _, claim := range seen.volumes() {
			plan.marks = append(plan.marks, action.SetAnnotation(claim, meta.DiscardAnnotation, "true")...)
		}
	case want.Bytes() < least:
		plan.refusal = result.Stall(meta.StorageChangeRefused,
			"Volumes cannot shrink. Set the size in spec.storage to %s or more", build.DescribeBytes(least))
	case !plan.growing.Blocks() && !plan.refusal.Blocks():
		// The template follows only once the volumes have, so that a change which they refuse can be reverted.
		sameAttributes := ptr.Equal(want.VolumeAttributesClassName, have.Spec.VolumeAttributesClassName)
		plan.recreate = want.Bytes() != requestOf(&have) || !sameAttributes
		if !plan.recreate {
			plan.growth = append(plan.growth, discardMarked(seen)...)
		}
		for _, claim := range seen.volumes() {
			if want.Bytes() < requestOf(&have) && !mayHoldData(claim) {
				plan.marks = append(plan.marks, action.SetAnnotation(claim, meta.DiscardAnnotation, "true")...)
			}
		}
	}
	return plan
}

// mayHoldData is false only of a claim that has never had a volume, and is not meant to get a particular one.
func mayHoldData(claim *corev1.PersistentVolumeClaim) bool {
	spec, noted := claim.Spec, claim.Annotations
	isMeantForData := spec.VolumeName != "" || spec.Selector != nil || spec.DataSource != nil || spec.DataSourceRef != nil
	// A backup tool brings these back with the claim, and the data later.
	hadData := noted[meta.VersionAnnotation]+noted[meta.MembershipAnnotation]+noted[meta.ClusterNameAnnotation] != ""
	return claim.Status.Phase != corev1.ClaimPending || isMeantForData || hadData
}

// discardMarked deletes the claims that an earlier spec has made and that were never bound, since a claim cannot be
// corrected. Their pods go too, so that the StatefulSet makes both anew.
//
// It does not compare a claim with the spec, because admission may change each new claim in the same way.
func discardMarked(seen Observed) action.List {
	var actions action.List
	for _, claim := range seen.volumes() {
		if claim.Annotations[meta.DiscardAnnotation] == "" || mayHoldData(claim) {
			continue
		}
		actions = append(actions, action.Confirm{}, action.Delete{Object: claim, Locked: true})
		if pod := seen.pod(nodes.Name(build.OrdinalOf(claim))); pod != nil {
			actions = append(actions, action.Delete{Object: pod})
		}
	}
	return actions
}
