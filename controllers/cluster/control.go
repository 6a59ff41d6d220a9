package cluster

import (
	"context"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/jobs"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// controlRetry is how long a failed Job stays, for a person to read, before it runs again.
const controlRetry = 20 * time.Second

func (p *pass) controlJob() *batchv1.Job {
	return watch.Get[batchv1.Job](p.Cache, p.Key.Name, build.ControlName)
}

// control runs a step's restatectl command, one Job at a time. Only a later survey says that it has worked.
func (p *pass) control(ctx context.Context, node string, step nodes.Step) (outcome.Outcome, error) {
	report, desired, job := p.reportStep(node, step), p.build.Control(step.Command), p.controlJob()
	if job == nil {
		return report, p.Writer.Ensure(ctx, desired)
	}
	if !apply.Ours(job, desired) {
		return proceed(apply.Conflict(job))
	}
	end := jobs.EndOf(job)
	same := job.Annotations[meta.IdentityAnnotation] == strings.Join(step.Command, " ")
	switch {
	case end == nil && samePod(job.Spec.Template.Spec, desired.Spec.Template.Spec):
		return report, nil
	case end != nil && end.Type == batchv1.JobFailed && same && p.Now.Sub(end.LastTransitionTime.Time) < controlRetry:
		why, err := jobs.WhyFailed(ctx, p.API, job)
		return outcome.Fail(meta.ShrinkFailed, "%s. Job %s failed, and will run again: %s", report.Message, job.Name, why), err
	}
	return report, p.Writer.Delete(ctx, job, metav1.DeletePropagationForeground)
}
