package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// Readiness objects until all of a StatefulSet's pods are ready, and run its present template.
func Readiness(nodes *appsv1.StatefulSet, claims []*corev1.PersistentVolumeClaim) outcome.Outcome {
	desired, status := ptr.Deref(nodes.Spec.Replicas, 1), nodes.Status
	for _, claim := range claims {
		if OrdinalOf(claim) < desired && claim.Status.Phase != corev1.ClaimBound && status.ReadyReplicas != desired {
			return outcome.Wait(meta.PersistentVolumeClaimNotBound, "PersistentVolumeClaim %s is not bound", claim.Name)
		}
	}
	// With OnDelete or a partition, a person decides when the pods follow.
	toUpdate := desired
	if strategy := nodes.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		toUpdate = 0
	} else if strategy.RollingUpdate != nil {
		toUpdate -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}

	switch {
	case status.Replicas != desired:
		return outcome.Wait(meta.StatefulSetScaling, "The StatefulSet has %d pods instead of %d", status.Replicas, desired)
	case status.ObservedGeneration < nodes.Generation:
		return outcome.Wait(meta.StatefulSetRolling, "Kubernetes has not acted on the changed StatefulSet yet")
	case status.UpdatedReplicas < toUpdate:
		return outcome.Wait(meta.StatefulSetRolling, "%d of %d pods are up to date, and %d are ready", status.UpdatedReplicas, desired, status.ReadyReplicas)
	case status.ReadyReplicas != desired:
		return outcome.Wait(meta.StatefulSetPodNotReady, "%d of %d pods are ready", status.ReadyReplicas, desired)
	}
	return outcome.Outcome{}
}
