// Package jobs reads how Jobs have ended.
package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/text"
)

// EndOf returns a Job's condition Complete or Failed, or nil while it runs.
func EndOf(job *batchv1.Job) *batchv1.JobCondition {
	for _, condition := range job.Status.Conditions {
		if (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) && condition.Status == corev1.ConditionTrue {
			return &condition
		}
	}
	return nil
}

// Ended reports whether a Job has ended in one way.
func Ended(job *batchv1.Job, how batchv1.JobConditionType) bool {
	end := EndOf(job)
	return end != nil && end.Type == how
}

// Pods returns a Job's pods. It goes by the UID, because an earlier Job of the name can have left some behind.
func Pods(ctx context.Context, api client.Reader, job *batchv1.Job) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := api.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)})
	return pods.Items, err
}

// WhyFailed gives a failed Job's reason, and the last words of its container if there are any.
func WhyFailed(ctx context.Context, api client.Reader, job *batchv1.Job) (string, error) {
	const limit = 400
	why := EndOf(job).Reason
	pods, err := Pods(ctx, api, job)
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
				words := strings.Join(strings.Fields(end.Message), " ")
				return text.Cut(strings.TrimSuffix(fmt.Sprintf("%s, with exit code %d: %s", why, end.ExitCode, words), ": "), limit), err
			}
		}
	}
	return why, err
}
