// Package jobs reads how Jobs have ended.
package jobs

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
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

// Trouble returns what keeps a Job that has not ended from running. A pod that has failed is left out, since the
// Job's backoffLimit allows for that.
func Trouble(evidence diagnose.Evidence, now time.Time) diagnose.Trouble {
	evidence.Pods = slices.DeleteFunc(slices.Clone(evidence.Pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed
	})
	return evidence.First(now)
}

// WhyFailed gives a failed Job's reason, and the trouble of its pod if one is left.
func WhyFailed(job *batchv1.Job, evidence diagnose.Evidence, now time.Time) string {
	end := EndOf(job)
	if trouble := evidence.First(now); trouble.Found() {
		return end.Reason + ". " + trouble.Describe("")
	}
	if end.Reason == batchv1.JobReasonDeadlineExceeded {
		return end.Reason + ". Its pod did not finish in time, and Kubernetes has deleted it. " +
			fmt.Sprintf("kubectl -n %s get events shows what held it up", job.Namespace)
	}
	return end.Reason
}
