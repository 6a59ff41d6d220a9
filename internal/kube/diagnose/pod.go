package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

const (
	// startTimeout is how long a pod may take over a step that normally ends by itself, before that counts as trouble.
	startTimeout = 30 * time.Second
	// pendingTimeout is the same for all steps before its containers run, which include pulling their images.
	pendingTimeout = 3 * time.Minute
)

// Of returns the trouble of one of the pods.
func (e Evidence) Of(pod corev1.Pod, now time.Time) Trouble {
	if pod.DeletionTimestamp != nil {
		return ofTermination(pod, now)
	}
	if pod.Status.Phase == corev1.PodSucceeded {
		return Trouble{}
	}
	trouble := cmp.Or(
		e.ofClaims(pod),
		ofScheduling(pod),
		e.ofVolumes(pod, now),
		ofContainers(pod, now),
		ofSidecars(pod, now),
		ofReadiness(pod, now),
		ofSlowStart(pod, now),
	)
	if trouble.Found() {
		trouble.Pod = kube.Describe(&pod)
	}
	return trouble
}

// ofTermination finds a pod that outlasts its grace period. A StatefulSet makes no other in its place meanwhile.
func ofTermination(pod corev1.Pod, now time.Time) Trouble {
	if now.Sub(pod.DeletionTimestamp.Time) < startTimeout {
		return Trouble{}
	}
	return Trouble{
		Cause: StuckTerminating, Pod: kube.Describe(&pod), Symptom: "was deleted, and does not go away",
		Advice: fmt.Sprintf("Check its finalizers, and its node %s. If that node is gone for good, delete the Node",
			pod.Spec.NodeName),
	}
}

func claimNames(pod corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

// unboundClaim returns a claim that keeps a pod from being scheduled, or nil.
func (e Evidence) unboundClaim(pod corev1.Pod) *corev1.PersistentVolumeClaim {
	refusal := failedCondition(pod, corev1.PodScheduled).Message
	// With WaitForFirstConsumer, a claim stays unbound because its pod has no node, and not the other way round.
	hasOtherCause := refusal != "" && !strings.Contains(refusal, "unbound") && !strings.Contains(refusal, "VolumeBinding")
	if pod.Spec.NodeName != "" || hasOtherCause {
		return nil
	}
	for _, claim := range e.Claims {
		if slices.Contains(claimNames(pod), claim.Name) && claim.Status.Phase != corev1.ClaimBound {
			return &claim
		}
	}
	return nil
}

func (e Evidence) ofClaims(pod corev1.Pod) Trouble {
	claim := e.unboundClaim(pod)
	if claim == nil {
		return Trouble{}
	}
	trouble := Trouble{Cause: ClaimUnbound, Detail: e.lastWarning(claim.UID, "ProvisioningFailed", "FailedBinding")}
	waits := "waits for PersistentVolumeClaim " + claim.Name
	switch class := claim.Spec.StorageClassName; {
	case class == nil:
		// The API server would have filled in a default one.
		trouble.Symptom = waits + ", which names no StorageClass, and Kubernetes has no default one"
		trouble.Advice = "Set storageClassName, or make a StorageClass the default"
	case *class == "":
		trouble.Symptom = waits + ", which asks for a volume without a StorageClass"
		trouble.Advice = "Create a PersistentVolume for it, or set storageClassName"
	default:
		trouble.Symptom = fmt.Sprintf("%s of StorageClass %s, which is not bound", waits, *class)
		trouble.Advice = "If that lasts, check that the class exists and that its provisioner runs"
	}
	return trouble
}

// failedCondition returns a pod's condition if that is False, and else an empty one.
func failedCondition(pod corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionFalse {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func ofScheduling(pod corev1.Pod) Trouble {
	refusal := failedCondition(pod, corev1.PodScheduled)
	if refusal.Type == "" {
		return Trouble{}
	}
	// What follows is the scheduler's account of the pods that it could not evict.
	detail, _, _ := strings.Cut(cmp.Or(refusal.Message, refusal.Reason), " preemption:")
	trouble := Trouble{
		Cause: Unschedulable, Symptom: "has no node to run on", Detail: detail,
		Advice: "Add a node that fits, or change the pod's requests, node selector, affinity or tolerations",
	}
	if strings.Contains(detail, "persistentvolumeclaim") && strings.Contains(detail, "not found") {
		trouble.Cause, trouble.Symptom = VolumeNotMounted, "needs a volume that does not exist"
		trouble.Advice = "Create the PersistentVolumeClaim, or correct its name"
	}
	return trouble
}

// awaitsVolumes reports whether a pod has its node, and the kubelet has not begun with its first container.
func awaitsVolumes(pod corev1.Pod) bool {
	hasBegun := func(container corev1.ContainerStatus) bool {
		waiting := container.State.Waiting
		return waiting == nil || (waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing")
	}
	isPending := pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending
	return isPending && !slices.ContainsFunc(containerStatuses(pod), hasBegun)
}

// ofVolumes needs the pod's events, since its status says no more than ContainerCreating.
func (e Evidence) ofVolumes(pod corev1.Pod, now time.Time) Trouble {
	if !awaitsVolumes(pod) {
		return Trouble{}
	}
	if detail := e.steadyWarning(pod.UID, "FailedMount", "FailedAttachVolume"); detail != "" {
		return Trouble{
			Cause: VolumeNotMounted, Symptom: "cannot mount a volume", Detail: detail,
			Advice: "Create the Secret, the ConfigMap or the driver that is missing, and the pod will start",
		}
	}
	if detail := e.lastWarning(pod.UID, "FailedCreatePodSandBox"); detail != "" {
		return Trouble{
			Cause: SandboxNotCreated, Symptom: "cannot be set up on node " + pod.Spec.NodeName, Detail: detail,
			Advice: "Check that node's network plugin and container runtime",
		}
	}
	if e.Forbidden != "" && now.Sub(pod.CreationTimestamp.Time) >= startTimeout {
		return Trouble{Cause: Unknown, Symptom: "has not started", Advice: e.adviseOnPermission()}
	}
	return Trouble{}
}

// ofSidecars finds a Job's pod that cannot end, because a container that was injected into it never exits.
func ofSidecars(pod corev1.Pod, now time.Time) Trouble {
	var finished, running string
	for _, container := range pod.Status.ContainerStatuses {
		end := container.State.Terminated
		if end != nil && now.Sub(end.FinishedAt.Time) >= startTimeout {
			finished = container.Name
		} else if container.State.Running != nil {
			running = container.Name
		}
	}
	if finished == "" || running == "" || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return Trouble{}
	}
	return Trouble{
		Cause:   SidecarKeepsRunning,
		Symptom: fmt.Sprintf("has finished container %s, but %s keeps running", finished, running),
		Advice:  "If that is a sidecar, keep it out of Jobs, or inject it as an init container with restartPolicy: Always",
	}
}

func ofReadiness(pod corev1.Pod, now time.Time) Trouble {
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		return Trouble{}
	}
	for _, container := range pod.Status.ContainerStatuses {
		running := container.State.Running
		if running != nil && !container.Ready && now.Sub(running.StartedAt.Time) >= startTimeout {
			return Trouble{
				Cause: NotReady, Symptom: fmt.Sprintf("runs, but container %s does not pass its probes", container.Name),
				Advice: "Check the probes' port and path, and read its log: " + logsCommand(pod, container.Name),
			}
		}
	}
	return Trouble{}
}

// ofSlowStart at least names a pod for which Kubernetes gives no cause.
func ofSlowStart(pod corev1.Pod, now time.Time) Trouble {
	if pod.Status.Phase != corev1.PodPending || now.Sub(pod.CreationTimestamp.Time) < pendingTimeout {
		return Trouble{}
	}
	return Trouble{
		Cause: Unknown, Symptom: "is still Pending, and its status gives no cause",
		Advice: fmt.Sprintf("Look for a slow pull or an init container that waits: kubectl -n %s describe pod %s",
			pod.Namespace, pod.Name),
	}
}

// IsReady reports whether a pod passes its readiness probes.
func IsReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

func logsCommand(pod corev1.Pod, container string) string {
	return fmt.Sprintf("kubectl -n %s logs %s -c %s", pod.Namespace, pod.Name, container)
}
