package decide

import (
	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Readiness blocks until all of a StatefulSet's pods are ready, and run its present template.
func Readiness(live *appsv1.StatefulSet, claims []*corev1.PersistentVolumeClaim) result.Result {
	desired, status := ptr.Deref(live.Spec.Replicas, 1), live.Status
	for _, claim := range claims {
		if build.OrdinalOf(claim) < desired && claim.Status.Phase != corev1.ClaimBound && status.ReadyReplicas != desired {
			return result.Wait(meta.PersistentVolumeClaimNotBound, "Waiting for %s to be bound", kube.Describe(claim))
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

// checkServing blocks until Restate itself says that the cluster is healthy.
func checkServing(seen Observed) result.Result {
	cluster := seen.Nodes
	// A single node is run just as well without surveys, so only one that it has given counts against it.
	// That verdict stands until another survey takes it back.
	isUnknown := cluster.Unreachable()
	if !seen.Builder().NeedsSurveys() && cluster.Survey == nil {
		isUnknown = conditions.GetReason(seen.Cluster, meta.ReadyCondition) != string(meta.NodesNotServing)
	}
	if awaited := cluster.Awaited(""); awaited != "" && !isUnknown {
		return result.Wait(meta.NodesNotServing, "Waiting for %s", awaited)
	}
	return result.Result{}
}

// readyResult is that of a cluster which is as its spec says.
func readyResult(seen Observed) result.Result {
	if seen.liveNodes() == 0 {
		return result.Ready(meta.Stopped,
			"The cluster is stopped, and keeps its volumes. Raise spec.compute.replicas to start it")
	}
	return result.Ready(meta.Reconciled, "All pods are ready and up to date")
}
