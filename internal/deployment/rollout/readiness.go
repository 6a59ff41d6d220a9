package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// quietStart is how long a new version may wait for its pods before status says so.
const quietStart = 2 * time.Second

// podStatus is what status says of the current version's pods.
type podStatus struct {
	desired, existing, ready, available int32
	// readiness blocks until they can take traffic.
	readiness result.Result
	// knative is nil for a ReplicaSet. Its URL is empty until the Route is ready.
	knative *v1beta1.KnativeStatus
}

func (p podStatus) report(draft *v1beta1.RestateDeployment, now time.Time) {
	status := &draft.Status
	status.DesiredReplicas, status.Replicas = &p.desired, p.existing
	status.ReadyReplicas, status.AvailableReplicas = &p.ready, &p.available
	status.UnavailableReplicas = new(max(p.desired-p.available, 0))

	if p.knative != nil {
		reported := *p.knative
		if status.Knative != nil && status.Knative.ConfigurationName == reported.ConfigurationName {
			reported.URL = cmp.Or(reported.URL, status.Knative.URL)
		} else {
			status.DeploymentID = ""
		}
		status.Knative = &reported
	}

	condition := kube.Condition{
		Type: meta.PodsAvailableCondition, Holds: true, Reason: meta.Deployed,
		Message: "The current version has all its pods",
	}
	if p.readiness.Blocks() {
		condition.Holds, condition.Reason, condition.Message = false, p.readiness.Reason, p.readiness.Message
	}
	kube.SetCondition(draft, condition, now)
}

// awaitPods blocks while the current version's pods are not ready, and stalls once that is overdue.
func awaitPods(seen Observed, v Version, readiness result.Result) (result.Result, []Question) {
	isLatest := v.State() == v1beta1.VersionLatest
	// A ReplicaSet that serves stays ready while its pods are replaced or scaled.
	if !readiness.Blocks() || (isLatest && !v.isKnative()) {
		return readiness, nil
	}
	// Most pods are ready in moments. Until status moves, its generation already says "in progress".
	if moment := v.Record.Spec.CreatedAt.Add(quietStart).Sub(seen.Now); moment > 0 {
		return result.KeepStatus().RequeueAfter(moment), nil
	}

	d, since := seen.Deployment, v.Record.Status.Since.Time
	if isLatest {
		since = latest(since, unavailableSince(seen))
	}
	deadline := d.Spec.ProgressDeadline()
	if left := since.Add(deadline).Sub(seen.Now); left > 0 {
		return readiness.RequeueAfter(left), nil
	}
	// A crashing pod's reason changes with each restart, and status must not follow that.
	if seen.storedReason() == meta.ProgressDeadlineExceeded {
		return result.Stall(meta.ProgressDeadlineExceeded, "%s", conditions.GetMessage(d, meta.ReadyCondition)), nil
	}

	// Knative's own message is in the readiness already.
	why := readiness.Message
	if replicaSet, ok := v.Workload.(*appsv1.ReplicaSet); ok {
		pods, answered := seen.Answers.Pods[v.Name()]
		if !answered {
			return readiness, []Question{AskPods{Owner: v.Name(), Labels: replicaSet.Spec.Selector.MatchLabels}}
		}
		why = cmp.Or(WhyNotReady(replicaSet, pods), why)
	}
	return result.Stall(meta.ProgressDeadlineExceeded, "%s did not get ready within %v. %s", v.Name(), deadline, why), nil
}

// unavailableSince returns when pods that are not available now were first seen so.
func unavailableSince(seen Observed) time.Time {
	if conditions.IsFalse(seen.Deployment, meta.PodsAvailableCondition) {
		return conditions.GetLastTransitionTime(seen.Deployment, meta.PodsAvailableCondition).Time
	}
	return seen.Now
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// ReplicaSetReadiness blocks until a ReplicaSet has the desired pods, all available.
func ReplicaSetReadiness(replicaSet *appsv1.ReplicaSet, desired int32) result.Result {
	name, status := replicaSet.Name, replicaSet.Status
	switch {
	case status.ObservedGeneration == 0 && status.Replicas == 0:
		return result.Wait(meta.ReplicaSetNoStatus, "ReplicaSet %s has no status yet", name)
	case status.Replicas != desired:
		return result.Wait(meta.ReplicaSetScaling, "ReplicaSet %s has %d pods instead of %d",
			name, status.Replicas, desired)
	case status.ReadyReplicas < desired:
		return result.Wait(meta.ReplicaSetPodNotReady, "%d of %d pods of %s are ready",
			status.ReadyReplicas, desired, name)
	case status.AvailableReplicas < desired:
		return result.Wait(meta.ReplicaSetPodNotAvailable, "%d of %d pods of %s have been ready for minReadySeconds",
			status.AvailableReplicas, desired, name)
	}
	return result.Result{}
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
		waiting := container.State.Waiting
		if waiting != nil && waiting.Reason != "PodInitializing" {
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
