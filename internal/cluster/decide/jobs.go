package decide

import (
	"cmp"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// controlRetry is how long a failed Job of restatectl stays, for a person to read, before it runs again.
const controlRetry = 20 * time.Second

// awaitJob adds to the wait for a Job what keeps its pod from running.
func awaitJob(seen Observed, job *batchv1.Job, waiting result.Result) step {
	age := seen.Now.Sub(job.CreationTimestamp.Time)
	if age < diagnose.FirstLook {
		return blocked(waiting.RequeueAfter(diagnose.FirstLook - age))
	}
	pods, answered := seen.Answers.JobPods[job.Name]
	if !answered {
		return ask(AskJobPods{diagnose.OfJob(job)})
	}
	waiting = jobs.Trouble(pods, seen.Now).AddTo(waiting, seen.reported())
	return blocked(waiting.RequeueAfter(diagnose.NextLook(age)))
}

// applyMetadata gives a Job the cluster's labels, annotations and UID. Its pod cannot change.
func applyMetadata(desired, live *batchv1.Job) action.Action {
	desired = desired.DeepCopy()
	desired.Spec.Template = live.Spec.Template
	return action.Apply{Object: desired}
}

// hasOtherTemplate compares digests, because admission may have changed the stored template. A Job without
// one is left to finish.
func hasOtherTemplate(live, desired *batchv1.Job) bool {
	noted := live.Annotations[meta.TemplateDigestAnnotation]
	return noted != "" && noted != desired.Annotations[meta.TemplateDigestAnnotation]
}

// runCommand runs restatectl, one Job at a time. Only a later survey says that a command has worked.
func runCommand(seen Observed, next nodes.Action) step {
	return runControlJob(seen, next, seen.Builder().ControlFor(next))
}

// resetMetadata restarts a node once a Job has cleared its metadata server's folder.
func resetMetadata(seen Observed, next nodes.Action, claim *corev1.PersistentVolumeClaim) step {
	pod, live := seen.pod(next.Pod), seen.controlJob()
	if pod == nil {
		return blocked(next.Report)
	}
	desired := seen.Builder().MetadataReset(pod, claim.Name)
	if live != nil && jobs.Ended(live, batchv1.JobComplete) &&
		live.Annotations[meta.CommandAnnotation] == desired.Annotations[meta.CommandAnnotation] {
		return blocked(next.Report.Requeue(), action.Delete{Object: pod})
	}
	return runControlJob(seen, next, desired)
}

func runControlJob(seen Observed, next nodes.Action, desired *batchv1.Job) step {
	builder, live := seen.Builder(), seen.controlJob()
	// The digest leaves out the command, so that a Job is left to finish once its effect shows.
	kube.SetAnnotation(desired, meta.TemplateDigestAnnotation, kube.TemplateDigest(&builder.Control(nil).Spec.Template))
	if live == nil || !kube.Ours(live, desired) {
		return blocked(next.Report, action.Apply{Object: desired})
	}

	end := jobs.EndOf(live)
	// The last release has the command under the other key.
	ran := cmp.Or(live.Annotations[meta.CommandAnnotation], live.Annotations[meta.IdentityAnnotation])
	switch {
	case end == nil && !hasOtherTemplate(live, desired):
		return awaitJob(seen, live, next.Report)
	case end == nil, end.Type != batchv1.JobFailed, ran != desired.Annotations[meta.CommandAnnotation]:
	case seen.Now.Sub(end.LastTransitionTime.Time) < controlRetry:
		pods, answered := seen.Answers.JobPods[live.Name]
		if !answered {
			return ask(AskJobPods{diagnose.OfJob(live)})
		}
		return blocked(result.Retry(failureOf(next), "%s. Job %s failed, and will run again: %s",
			next.Report.Message, live.Name, jobs.WhyFailed(live, pods, seen.Now)))
	}
	return blocked(next.Report, action.Delete{Object: live, Propagation: metav1.DeletePropagationForeground})
}
