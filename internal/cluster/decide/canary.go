package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/backoff"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

var canaryBackoff = backoff.Exponential{First: 5 * time.Second, Max: 5 * time.Minute}

const lastLineLimit = 300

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
	// Report is why the last one has failed. Status keeps that until the next one shows something else.
	Report result.Result
}

func (c canary) checking() result.Result {
	return result.Wait(c.pending, "%s checks that new pods get their cloud credentials", kube.Describe(c.job))
}

func runCanary(seen Observed, c canary) step {
	identity := c.job.Annotations[meta.IdentityAnnotation]
	kube.SetAnnotation(c.job, meta.TemplateDigestAnnotation, kube.TemplateDigest(&c.job.Spec.Template))
	retry := seen.CanaryRetry
	if retry.Identity != identity {
		retry = CanaryRetry{Identity: identity, Report: c.checking()}
	}

	live := childNamed[*batchv1.Job](seen, c.job.Name)
	switch {
	case live == nil && retry.At.After(seen.Now):
		return blocked(retry.Report.RequeueAfter(retry.At.Sub(seen.Now)))
	case live == nil, !kube.Ours(live, c.job):
		return blocked(retry.Report, action.Apply{Object: c.job})
	case live.DeletionTimestamp != nil:
		return blocked(retry.Report)
	// The Rust operator's Jobs name no identity.
	case cmp.Or(live.Annotations[meta.IdentityAnnotation], identity) != identity:
		return blocked(retry.Report, action.Delete{Object: live})
	case jobs.Ended(live, batchv1.JobComplete):
		return do(applyMetadata(c.job, live))
	case hasOtherTemplate(live, c.job):
		return blocked(retry.Report, action.Delete{Object: live})
	}

	pods, answered := seen.Answers.JobPods[live.Name]
	switch {
	case !answered:
		return ask(AskJobPods{diagnose.OfJob(live)})
	case jobs.Ended(live, batchv1.JobFailed):
		retry.Failures++
		delay := canaryBackoff.Delay(retry.Failures, seen.Cluster.Name)
		retry.At, retry.Report = seen.Now.Add(delay), c.explainFailure(seen, pods)
		return blocked(retry.Report.RequeueAfter(delay), PostponeCanary{Retry: retry}, action.Delete{Object: live})
	case c.isProven(pods):
		return do(applyMetadata(c.job, live))
	}
	waiting := retry.Report
	if jobs.Trouble(pods, seen.Now).Found() {
		waiting = c.checking()
	}
	return do(applyMetadata(c.job, live)).then(func() step { return awaitJob(seen, live, waiting) })
}

// explainFailure blames the identity only if the Job's pod has run.
func (c canary) explainFailure(seen Observed, pods diagnose.Evidence) result.Result {
	checking, trouble := c.checking(), pods.First(seen.Now)
	switch {
	case trouble.Found() && trouble.Cause != diagnose.Crashing:
		return result.Wait(c.pending, "%s. %s", checking.Message, trouble.Describe(seen.reported()))
	case !trouble.Found() && strings.HasPrefix(seen.reported(), checking.Message+". "):
		// At the Job's deadline Kubernetes deletes the pod, and status is all that is left of its trouble.
		return result.Wait(c.pending, "%s", seen.reported())
	}
	failed := result.Retry(c.failed,
		"%s got no cloud credentials, and will run again. Check the identity's binding and the provider's agent",
		kube.Describe(c.job))
	if trouble.Found() {
		// Its log is no help, since the pod is deleted with the Job.
		failed.Message += ". " + trouble.Pod + " " + trouble.Symptom + lastLine(trouble.Detail)
	}
	return failed
}

// lastLine returns a colon and the end of a container's output, or "" if there is none.
func lastLine(output string) string {
	output = strings.TrimSpace(output)
	if output == "" {
		return ""
	}
	return ": " + text.Cut(output[strings.LastIndex(output, "\n")+1:], lastLineLimit)
}

func (c canary) isProven(pods diagnose.Evidence) bool {
	isProof := func(volume corev1.Volume) bool { return volume.Name == c.proofVolume }
	hasProof := func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isProof) }
	return slices.ContainsFunc(pods.Pods, hasProof)
}
