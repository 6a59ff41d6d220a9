package decide

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/backoff"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// controlRetry is how long a failed Job of restatectl stays, for a person to read, before it runs again.
const controlRetry = 20 * time.Second

var canaryBackoff = backoff.Exponential{First: 5 * time.Second, Max: 5 * time.Minute}

// canary is a Job that shows that a new pod gets a cloud identity.
type canary struct {
	job             *batchv1.Job
	pending, failed meta.Reason
	// proofVolume, if a pod of the Job has it, is proof before the pod even runs.
	proofVolume string
}

// CanaryRetry spaces the canaries of one identity. Deleting a failed Job starts a reconcile at once, so the
// back-off of reconciles would not.
type CanaryRetry struct {
	Identity string
	Failures int
	At       time.Time
}

func runCanary(seen Observed, c canary) step {
	name, identity := c.job.Name, c.job.Annotations[meta.IdentityAnnotation]
	kube.SetAnnotation(c.job, meta.TemplateDigestAnnotation, kube.TemplateDigest(&c.job.Spec.Template))
	pending := result.Wait(c.pending, "Job %s checks that new pods get their cloud credentials", name)
	failed := result.Retry(c.failed,
		"Job %s got no cloud credentials, and will run again. Check the identity's binding and the provider's agent", name)
	retry := seen.CanaryRetry
	if retry.Identity != identity {
		retry = CanaryRetry{Identity: identity}
	}

	live := childNamed[*batchv1.Job](seen, name)
	switch {
	case live == nil && retry.At.After(seen.Now):
		return blocked(failed.RequeueAfter(retry.At.Sub(seen.Now)))
	case live == nil, !kube.Ours(live, c.job):
		return blocked(pending, action.Apply{Object: c.job})
	case live.DeletionTimestamp != nil:
		return blocked(pending)
	// The Rust operator's Jobs name no identity.
	case cmp.Or(live.Annotations[meta.IdentityAnnotation], identity) != identity:
		return blocked(pending, action.Delete{Object: live})
	case jobs.Ended(live, batchv1.JobComplete):
		return do(applyMetadata(c.job, live))
	case hasOtherTemplate(live, c.job):
		return blocked(pending, action.Delete{Object: live})
	case jobs.Ended(live, batchv1.JobFailed):
		retry.Failures++
		retry.At = seen.Now.Add(canaryBackoff.Delay(retry.Failures, seen.Cluster.Name))
		return blocked(failed.RequeueAfter(retry.At.Sub(seen.Now)), PostponeCanary{Retry: retry}, action.Delete{Object: live})
	}
	return do(applyMetadata(c.job, live)).then(func() step { return awaitProof(seen, c, live, pending) })
}

func awaitProof(seen Observed, c canary, live *batchv1.Job, pending result.Result) step {
	if c.proofVolume == "" {
		return blocked(pending)
	}
	pods, answered := seen.Answers.JobPods[live.Name]
	if !answered {
		return ask(AskJobPods{Job: live.Name, Labels: jobs.PodSelector(live)})
	}
	isProof := func(volume corev1.Volume) bool { return volume.Name == c.proofVolume }
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isProof) }) {
		return step{}
	}
	return blocked(pending)
}

// applyMetadata gives a Job the cluster's labels, annotations and UID. Its pod cannot change.
func applyMetadata(desired, live *batchv1.Job) action.Action {
	desired = desired.DeepCopy()
	desired.Spec.Template.Spec = live.Spec.Template.Spec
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
	builder, live := seen.Builder(), seen.controlJob()
	desired := builder.Control(next.Command)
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
		return blocked(next.Report)
	case end == nil, end.Type != batchv1.JobFailed, ran != desired.Annotations[meta.CommandAnnotation]:
	case seen.Now.Sub(end.LastTransitionTime.Time) < controlRetry:
		pods, answered := seen.Answers.JobPods[live.Name]
		if !answered {
			return ask(AskJobPods{Job: live.Name, Labels: jobs.PodSelector(live)})
		}
		return blocked(result.Retry(meta.ShrinkFailed, "%s. Job %s failed, and will run again: %s",
			next.Report.Message, live.Name, jobs.WhyFailed(live, pods)))
	}
	return blocked(next.Report, action.Delete{Object: live, Propagation: metav1.DeletePropagationForeground})
}
