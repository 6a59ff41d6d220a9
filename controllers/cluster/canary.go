package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/backoff"
	"github.com/restate-gitops/restate-operator/internal/jobs"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

var canaryBackoff = backoff.Exponential{First: 5 * time.Second, Max: 5 * time.Minute}

// canary is a Job that shows that a new pod gets a cloud identity.
type canary struct {
	job             *batchv1.Job
	pending, failed meta.Reason
	// proofVolume, if a pod of the Job has it, is proof before the pod even runs.
	proofVolume string
}

// canaryRetries spaces the canaries of each cluster. Deleting a failed Job wakes the cluster at
// once, so the frame's back-off would not.
type canaryRetries struct{ sync.Map }

type canaryRetry struct {
	identity string
	failures int
	at       time.Time
}

// of returns the last failure for an identity, or the zero value.
func (r *canaryRetries) of(cluster types.NamespacedName, identity string) canaryRetry {
	stored, _ := r.Load(cluster)
	if retry, _ := stored.(canaryRetry); retry.identity == identity {
		return retry
	}
	return canaryRetry{identity: identity}
}

func (p *pass) runCanary(ctx context.Context, c canary) (outcome.Outcome, error) {
	name, identity := c.job.Name, c.job.Annotations[meta.IdentityAnnotation]
	pending := outcome.Wait(c.pending, "Job %s checks that new pods get their cloud credentials", name)
	failed := outcome.Fail(c.failed, "Job %s got no cloud credentials, and will run again. Check the identity's binding and the provider's agent", name)
	retry := p.canaryRetries.of(p.Key, identity)

	job := watch.Get[batchv1.Job](p.Cache, p.Key.Name, name)
	if job == nil && retry.at.After(p.Now) {
		return failed.Within(retry.at.Sub(p.Now)), nil
	}
	if job != nil && apply.Ours(job, c.job) {
		passed := jobs.Ended(job, batchv1.JobComplete)
		// The Rust operator's Jobs name no identity.
		checked, named := job.Annotations[meta.IdentityAnnotation]
		switch {
		case job.DeletionTimestamp != nil:
			return pending, nil
		case named && checked != identity, !passed && !samePod(job.Spec.Template.Spec, c.job.Spec.Template.Spec):
			return pending, p.Writer.Delete(ctx, job, metav1.DeletePropagationBackground)
		case jobs.Ended(job, batchv1.JobFailed):
			retry.failures++
			retry.at = p.Now.Add(canaryBackoff.Delay(retry.failures, p.Key.Name))
			p.canaryRetries.Store(p.Key, retry)
			return failed.Within(retry.at.Sub(p.Now)), p.Writer.Delete(ctx, job, metav1.DeletePropagationBackground)
		case passed:
			// Its template cannot change, and its verdict stands.
			c.job.Spec.Template.Spec = job.Spec.Template.Spec
			return proceed(p.Writer.Ensure(ctx, c.job))
		}
	}

	job, err := apply.Apply(ctx, p.Writer, c.job)
	if err != nil || c.proofVolume == "" {
		return pending, err
	}
	pods, err := jobs.Pods(ctx, p.API, job)
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == c.proofVolume })
	}) {
		return proceed(nil)
	}
	return pending, err
}

// samePod compares what a spec or a flag can change in a Job's pod.
func samePod(live, desired corev1.PodSpec) bool {
	changeable := func(pod corev1.PodSpec) corev1.PodSpec {
		container := pod.Containers[0]
		return corev1.PodSpec{
			Tolerations: pod.Tolerations, NodeSelector: pod.NodeSelector, ImagePullSecrets: pod.ImagePullSecrets,
			Containers: []corev1.Container{{Image: container.Image, Command: container.Command, SecurityContext: container.SecurityContext}},
		}
	}
	return equality.Semantic.DeepEqual(changeable(live), changeable(desired))
}
