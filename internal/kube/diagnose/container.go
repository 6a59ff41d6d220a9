package diagnose

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// shortRun is how long a container must run for the kubelet to forget its earlier crashes.
	shortRun = 10 * time.Minute
	// probation is how much longer than last time a container must run before it no longer counts as crashing.
	probation = 10 * time.Second
	// usefulRun ends the probation of a ready container, which serves by then even if it will fail again.
	usefulRun = 2 * time.Minute
)

func containerStatuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func ofContainers(pod corev1.Pod, now time.Time) Trouble {
	for _, container := range containerStatuses(pod) {
		if trouble := ofStart(pod, container); trouble.Found() {
			return trouble
		}
		if end := lastCrash(pod, container, now); end != nil {
			return ofCrash(pod, container.Name, end)
		}
	}
	return Trouble{}
}

// ofStart finds a container that the kubelet cannot start.
func ofStart(pod corev1.Pod, container corev1.ContainerStatus) Trouble {
	waiting := container.State.Waiting
	if waiting == nil {
		return Trouble{}
	}
	trouble := Trouble{Detail: waiting.Message}
	image := imageOf(pod, container.Name)
	switch waiting.Reason {
	case "InvalidImageName":
		trouble.Cause = InvalidImage
		trouble.Symptom = fmt.Sprintf("has the malformed image name %q (InvalidImageName)", image)
		trouble.Advice = "Correct the name"
	// The first two alternate, and status must not follow that.
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable":
		trouble.Cause = ImageNotPulled
		trouble.Symptom = fmt.Sprintf("cannot pull the image %s (ErrImagePull)", image)
		trouble.Advice = "Push the image, correct its name, or add a pull secret"
	case "CreateContainerConfigError":
		trouble.Cause = ContainerNotCreated
		// The message names what is missing, and status must follow when that is another thing.
		trouble.Symptom = fmt.Sprintf("cannot start container %s (%s: %s)", container.Name, waiting.Reason, waiting.Message)
		trouble.Detail = ""
		trouble.Advice = "Create what is missing or correct the spec, and the pod will start"
	case "CreateContainerError":
		trouble.Cause = ContainerNotCreated
		trouble.Symptom = fmt.Sprintf("cannot start container %s (%s)", container.Name, waiting.Reason)
		trouble.Advice = "Correct its command, its mounts or its securityContext"
	default:
		return Trouble{}
	}
	return trouble
}

func imageOf(pod corev1.Pod, name string) string {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container.Image
		}
	}
	return ""
}

// lastCrash returns how a container has ended, if it keeps doing so or will not be restarted, and else nil.
//
// A container in a crash loop is waiting, running and terminated in turn. It counts as crashing through all three.
func lastCrash(pod corev1.Pod, container corev1.ContainerStatus, now time.Time) *corev1.ContainerStateTerminated {
	state, previous := container.State, container.LastTerminationState.Terminated
	switch {
	case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff":
		if previous == nil {
			return &corev1.ContainerStateTerminated{ExitCode: unknownExitCode}
		}
		return previous
	case state.Terminated != nil:
		isFinal := pod.Spec.RestartPolicy == corev1.RestartPolicyNever
		hasFailed := state.Terminated.ExitCode != 0 || mustKeepRunning(pod, container.Name)
		if hasFailed && (isFinal || container.RestartCount > 0) {
			return state.Terminated
		}
	case state.Running != nil && previous != nil && container.RestartCount > 1:
		lasted, running := previous.FinishedAt.Sub(previous.StartedAt.Time), now.Sub(state.Running.StartedAt.Time)
		isUnproven := running < lasted+probation && (!container.Ready || running < usefulRun)
		if lasted < shortRun && isUnproven {
			return previous
		}
	}
	return nil
}

const unknownExitCode = -1

// mustKeepRunning is true of a container for which even the exit code 0 is a failure.
func mustKeepRunning(pod corev1.Pod, name string) bool {
	isMain := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	return isMain && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func ofCrash(pod corev1.Pod, container string, end *corev1.ContainerStateTerminated) Trouble {
	logs, verb, state := logsCommand(pod, container), "has failed", "Error"
	if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		logs, verb, state = logs+" --previous", "keeps failing", "CrashLoopBackOff"
	}
	trouble := Trouble{Cause: Crashing, Detail: end.Message, Advice: "Read its log: " + logs}
	switch {
	case end.Reason == "OOMKilled":
		trouble.Cause = OutOfMemory
		trouble.Symptom = fmt.Sprintf("%s, because container %s runs out of memory (OOMKilled)", verb, container)
		trouble.Advice = "Raise its memory limit, or let it use less"
	case end.ExitCode == unknownExitCode:
		trouble.Symptom = fmt.Sprintf("%s in container %s (%s)", verb, container, state)
	default:
		trouble.Symptom = fmt.Sprintf("%s with exit code %d in container %s (%s)", verb, end.ExitCode, container, state)
	}
	return trouble
}
