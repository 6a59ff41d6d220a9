package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// Workload is a ReplicaSet, a StatefulSet, a Deployment or a Job.
type Workload struct {
	kube.Object
	// Selector finds its pods, and Wanted is how many it should have.
	Selector map[string]string
	Wanted   int32
	// Refusal is its condition's message if it cannot create a pod. StatefulSets and Jobs have only events for that.
	Refusal string
}

// OfReplicaSet describes a ReplicaSet.
func OfReplicaSet(set *appsv1.ReplicaSet) Workload {
	workload := Workload{Object: set, Selector: set.Spec.Selector.MatchLabels, Wanted: *set.Spec.Replicas}
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
			workload.Refusal = condition.Message
		}
	}
	return workload
}

// OfDeployment describes a Deployment.
func OfDeployment(deployment *appsv1.Deployment) Workload {
	spec := deployment.Spec
	workload := Workload{Object: deployment, Selector: spec.Selector.MatchLabels, Wanted: *spec.Replicas}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			workload.Refusal = condition.Message
		}
	}
	return workload
}

// OfStatefulSet describes a StatefulSet.
func OfStatefulSet(set *appsv1.StatefulSet) Workload {
	return Workload{Object: set, Selector: set.Spec.Selector.MatchLabels, Wanted: *set.Spec.Replicas}
}

// OfJob describes a Job. Its selector has the UID, because an earlier Job of the name can have left pods behind.
func OfJob(job *batchv1.Job) Workload {
	return Workload{Object: job, Selector: map[string]string{batchv1.ControllerUidLabel: string(job.UID)}, Wanted: 1}
}

// Evidence is what was read about a workload's pods.
type Evidence struct {
	Workload Workload
	Pods     []corev1.Pod
	// Claims are those of the namespace. They are read only if NeedsClaims says so.
	Claims []corev1.PersistentVolumeClaim
	// Events are those about the object that NeedsEventsOf names.
	Events []corev1.Event
	// Forbidden names the resource that the operator may not list, if there is one.
	Forbidden string
}

// NeedsClaims reports whether a claim may be what keeps a pod from being scheduled.
func (e Evidence) NeedsClaims() bool {
	return slices.ContainsFunc(e.Pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" && len(claimNames(pod)) > 0
	})
}

// NeedsEventsOf returns the object whose events would explain more than the pods and the claims do, or "".
func (e Evidence) NeedsEventsOf() types.UID {
	for _, pod := range e.livePods() {
		if claim := e.unboundClaim(pod); claim != nil {
			return claim.UID
		}
		if awaitsVolumes(pod) {
			return pod.UID
		}
	}
	if e.lacksPods() && e.Workload.Refusal == "" {
		return e.Workload.GetUID()
	}
	return ""
}

// livePods are in the order of their names, so that the same one is reported each time.
func (e Evidence) livePods() []corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(e.Pods), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// lacksPods does not count a pod that has failed, since another is to take its place.
func (e Evidence) lacksPods() bool {
	hasFailed := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed }
	return len(slices.DeleteFunc(slices.Clone(e.Pods), hasFailed)) < int(e.Workload.Wanted)
}

// successes are the reasons of the events that show an earlier warning to be over. Events are kept for an hour.
var successes = []string{"SuccessfulCreate", "SuccessfulAttachVolume", "Pulling", "Pulled"}

// lastWarning returns the message of the newest event about an object that has one of some reasons, or "".
func (e Evidence) lastWarning(about types.UID, reasons ...string) string {
	return e.newestWarning(about, reasons).Message
}

// mountRetry is longer than the kubelet's longest pause between two attempts to mount a volume.
const mountRetry = 3 * time.Minute

// steadyWarning is lastWarning for events that take turns, as those of two missing volumes do. It picks the same one
// for as long as that repeats.
func (e Evidence) steadyWarning(about types.UID, reasons ...string) string {
	newest := e.newestWarning(about, reasons)
	message := newest.Message
	for _, event := range e.Events {
		repeats := newest.LastTimestamp.Sub(event.LastTimestamp.Time) < mountRetry
		if event.InvolvedObject.UID == about && slices.Contains(reasons, event.Reason) && repeats {
			message = min(message, event.Message)
		}
	}
	return message
}

func (e Evidence) newestWarning(about types.UID, reasons []string) corev1.Event {
	var warning, success corev1.Event
	for _, event := range e.Events {
		switch {
		case event.InvolvedObject.UID != about:
		case slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&warning.LastTimestamp):
			warning = event
		case slices.Contains(successes, event.Reason) && !event.LastTimestamp.Before(&success.LastTimestamp):
			success = event
		}
	}
	if warning.LastTimestamp.Before(&success.LastTimestamp) {
		return corev1.Event{}
	}
	return warning
}

// First returns the trouble of the first pod that has one, or else why a pod is missing.
func (e Evidence) First(now time.Time) Trouble {
	for _, pod := range e.livePods() {
		if trouble := e.Of(pod, now); trouble.Found() {
			return trouble
		}
	}
	return e.OfMissingPod()
}

// HasHealthyPod reports whether some pod is ready, and not just between two crashes.
func (e Evidence) HasHealthyPod(now time.Time) bool {
	return slices.ContainsFunc(e.livePods(), func(pod corev1.Pod) bool { return IsReady(pod) && !e.Of(pod, now).Found() })
}

// OfMissingPod returns why the workload has not created all its pods.
func (e Evidence) OfMissingPod() Trouble {
	trouble := Trouble{Pod: "A pod of " + kube.Describe(e.Workload.Object)}
	refusal := e.Workload.Refusal
	if refusal == "" && e.lacksPods() {
		refusal = e.lastWarning(e.Workload.GetUID(), "FailedCreate")
	}
	switch {
	case refusal != "":
		trouble.Cause, trouble.Symptom, trouble.Detail = Refused, "cannot be created", refusal
		trouble.Advice = "Change the spec so that it is admitted, or change the quota or the policy that refuses it"
	case e.Forbidden != "" && e.lacksPods():
		trouble.Cause, trouble.Symptom, trouble.Advice = Unknown, "is not running", e.adviseOnPermission()
	default:
		return Trouble{}
	}
	return trouble
}

func (e Evidence) adviseOnPermission() string {
	return fmt.Sprintf("kubectl describe shows why. For this message to say it, let the operator list %s in namespace %s",
		e.Forbidden, e.Workload.GetNamespace())
}
