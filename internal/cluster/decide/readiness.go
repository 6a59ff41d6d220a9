package decide

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Readiness blocks until all of a StatefulSet's pods are ready, and run its present template.
func Readiness(live *appsv1.StatefulSet, claims []*corev1.PersistentVolumeClaim) result.Result {
	desired, status := ptr.Deref(live.Spec.Replicas, 1), live.Status
	for _, claim := range claims {
		if build.OrdinalOf(claim) < desired && claim.Status.Phase != corev1.ClaimBound && status.ReadyReplicas != desired {
			return result.Wait(meta.PersistentVolumeClaimNotBound, "PersistentVolumeClaim %s is not bound", claim.Name)
		}
	}
	// With OnDelete or a partition, a person decides when the pods follow.
	toUpdate := desired
	if strategy := live.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		toUpdate = 0
	} else if strategy.RollingUpdate != nil {
		toUpdate -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	switch {
	case status.Replicas != desired:
		return result.Wait(meta.StatefulSetScaling, "The StatefulSet has %d pods instead of %d", status.Replicas, desired)
	case status.ObservedGeneration < live.Generation:
		return result.Wait(meta.StatefulSetRolling, "Kubernetes has not acted on the changed StatefulSet yet")
	case status.UpdatedReplicas < toUpdate:
		return result.Wait(meta.StatefulSetRolling, "%d of %d pods are up to date, and %d are ready",
			status.UpdatedReplicas, desired, status.ReadyReplicas)
	case status.ReadyReplicas != desired:
		return result.Wait(meta.StatefulSetPodNotReady, "%d of %d pods are ready", status.ReadyReplicas, desired)
	}
	return result.Result{}
}
