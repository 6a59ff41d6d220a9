package decide

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// growVolumes brings the bound volumes to the spec's size and attributes.
func growVolumes(seen Observed) storagePlan {
	var plan storagePlan
	for _, claim := range boundVolumes(seen) {
		for _, change := range []step{resize(seen, claim), setAttributes(seen, claim)} {
			plan.growth = append(plan.growth, change.actions...)
			if change.result.Class == result.Stalled {
				plan.refusal = result.First(plan.refusal, change.result)
			} else {
				plan.growing = result.First(plan.growing, change.result)
			}
		}
	}
	return plan
}

func resize(seen Observed, claim *corev1.PersistentVolumeClaim) step {
	want, capacity := seen.Cluster.Spec.Storage.Bytes(), capacityOf(claim)
	request := max(want, requestOf(claim))
	if isInfeasible(claim) {
		// Kubernetes lets a request that has failed be lowered, but only to above the capacity.
		request = max(want, capacity+1)
	}
	if request != requestOf(claim) {
		return blocked(result.KeepStatus(), action.Edit(claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.Spec.Resources.Requests = build.Request(request).Requests
		})...)
	}

	name := kube.Describe(claim)
	switch {
	case capacity >= want:
		return step{}
	case isInfeasible(claim):
		return blocked(result.Stall(meta.StorageChangeRefused,
			"%s has %s, and its storage refuses to grow it to %s%s. Lower the size in spec.storage",
			name, build.DescribeBytes(capacity), build.DescribeBytes(want), resizeError(claim)))
	case build.OrdinalOf(claim) >= seen.liveNodes():
		// A file system grows only while a pod has it mounted.
		return step{}
	}
	return blocked(result.Wait(meta.VolumesGrowing,
		"%s has %s, and is growing to %s%s. If that lasts, describe the claim. Some drivers finish only when the pod "+
			"restarts, which spec.compute.restartedAt asks for",
		name, build.DescribeBytes(capacity), build.DescribeBytes(want), resizeError(claim)))
}

func setAttributes(seen Observed, claim *corev1.PersistentVolumeClaim) step {
	want, have := seen.Cluster.Spec.Storage.VolumeAttributesClassName, claim.Spec.VolumeAttributesClassName
	switch {
	case ptr.Deref(want, "") == "", ptr.Equal(want, have):
		return step{}
	case have == nil && seen.SentAttributes[claim.UID] == *want:
		return blocked(result.Stall(meta.StorageChangeRefused,
			"Kubernetes drops volumeAttributesClassName from %s, because its feature gate VolumeAttributesClass is off. "+
				"Remove spec.storage.volumeAttributesClassName", kube.Describe(claim)))
	}
	actions := action.Edit(claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeAttributesClassName = want
	})
	// If the field is dropped, nothing changes, and no watch reports anything.
	return blocked(requeueNow, append(actions, NoteAttributes{Claim: claim.UID, Class: *want})...)
}

// infeasibleStates are those in which the storage has given up. Kubernetes 1.30 has the last two.
var infeasibleStates = []corev1.ClaimResourceStatus{
	corev1.PersistentVolumeClaimControllerResizeInfeasible, corev1.PersistentVolumeClaimNodeResizeInfeasible,
	"ControllerResizeFailed", "NodeResizeFailed",
}

// isInfeasible reports whether the storage has refused the size that a claim asks for now.
func isInfeasible(claim *corev1.PersistentVolumeClaim) bool {
	status := claim.Status
	return slices.Contains(infeasibleStates, status.AllocatedResourceStatuses[corev1.ResourceStorage]) &&
		status.AllocatedResources.Storage().Value() == requestOf(claim)
}

// resizeError returns the storage's own words after a colon, or "".
func resizeError(claim *corev1.PersistentVolumeClaim) string {
	for _, condition := range claim.Status.Conditions {
		isError := condition.Type == corev1.PersistentVolumeClaimControllerResizeError ||
			condition.Type == corev1.PersistentVolumeClaimNodeResizeError
		if isError && condition.Status == corev1.ConditionTrue {
			return ": " + condition.Message
		}
	}
	return ""
}

func boundVolumes(seen Observed) []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(seen.volumes(), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Status.Phase != corev1.ClaimBound
	})
}

func largestVolume(seen Observed) (bytes int64) {
	for _, claim := range boundVolumes(seen) {
		bytes = max(bytes, capacityOf(claim))
	}
	return bytes
}

// leastSize is how far the spec's size can be lowered. What a volume has only because its storage rounds up
// does not count.
func leastSize(seen Observed) (bytes int64) {
	for _, claim := range boundVolumes(seen) {
		bytes = max(bytes, min(requestOf(claim), capacityOf(claim)))
	}
	return bytes
}

func requestOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}

func capacityOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Status.Capacity.Storage().Value()
}
