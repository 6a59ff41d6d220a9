package rollout

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/text"
)

// ReplicaSetGate objects until a ReplicaSet has the desired pods, all available.
func ReplicaSetGate(replicaSet *appsv1.ReplicaSet, desired int32) outcome.Outcome {
	name, status := replicaSet.Name, replicaSet.Status
	switch {
	case status.ObservedGeneration == 0 && status.Replicas == 0:
		return outcome.Wait(meta.ReplicaSetNoStatus, "ReplicaSet %s has no status yet", name)
	case status.Replicas != desired:
		return outcome.Wait(meta.ReplicaSetScaling, "ReplicaSet %s has %d pods instead of %d", name, status.Replicas, desired)
	case status.ReadyReplicas < desired:
		return outcome.Wait(meta.ReplicaSetPodNotReady, "%d of %d pods of %s are ready", status.ReadyReplicas, desired, name)
	case status.AvailableReplicas < desired:
		return outcome.Wait(meta.ReplicaSetPodNotAvailable, "%d of %d pods of %s have been ready for minReadySeconds",
			status.AvailableReplicas, desired, name)
	}
	return outcome.Outcome{}
}

// WhyNotReady gives Kubernetes' own reason why a ReplicaSet's pods are not ready, or "".
func WhyNotReady(replicaSet *appsv1.ReplicaSet, pods []corev1.Pod) string {
	const limit = 400
	for _, condition := range replicaSet.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
			return text.Cut(condition.Reason+": "+condition.Message, limit)
		}
	}
	for _, pod := range pods {
		if why := whyPodNotReady(pod.Status); why != "" {
			return text.Cut("Pod "+pod.Name+": "+why, limit)
		}
	}
	return ""
}

func whyPodNotReady(status corev1.PodStatus) string {
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return waiting.Reason + ": " + waiting.Message
		}
	}
	for _, conditionType := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady} {
		for _, condition := range status.Conditions {
			if condition.Type == conditionType && condition.Status == corev1.ConditionFalse {
				return condition.Reason + ": " + condition.Message
			}
		}
	}
	return ""
}
