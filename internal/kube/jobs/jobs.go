// Package jobs reads how Jobs have ended.
package jobs

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/internal/kube/text"
)

// EndOf returns a Job's condition Complete or Failed, or nil while it runs.
func EndOf(job *batchv1.Job) *batchv1.JobCondition {
	for _, condition := range job.Status.Conditions {
		isFinal := condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed
		if isFinal && condition.Status == corev1.ConditionTrue {
			return &condition
		}
	}
	return nil
}

// Ended reports whether a Job has ended with the given condition, which is Complete or Failed.
func Ended(job *batchv1.Job, how batchv1.JobConditionType) bool {
	end := EndOf(job)
	return end != nil && end.Type == how
}

// PodSelector selects a Job's pods. It uses the Job's UID, because an earlier Job of the same name can have left
// pods behind.
func PodSelector(job *batchv1.Job) map[string]string {
	return map[string]string{batchv1.ControllerUidLabel: string(job.UID)}
}

// WhyFailed returns a failed Job's reason, with the exit code and termination message of the first container
// that failed, if there is one.
func WhyFailed(job *batchv1.Job, pods []corev1.Pod) string {
	const limit = 400
	why := EndOf(job).Reason
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			end := container.State.Terminated
			if end == nil || end.ExitCode == 0 {
				continue
			}
			message := strings.Join(strings.Fields(end.Message), " ")
			why = fmt.Sprintf("%s, with exit code %d: %s", why, end.ExitCode, message)
			return text.Cut(strings.TrimSuffix(why, ": "), limit)
		}
	}
	return why
}
