package deployment

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/jobs"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// passGates objects until a version that has never served has passed each of spec.rollout.gates.
func (p *pass) passGates(ctx context.Context, v *tracked) (outcome.Outcome, error) {
	for _, gate := range p.Object.Spec.Rollout.Gates {
		at := slices.IndexFunc(v.record.Status.Gates, func(result v1alpha1.GateResult) bool { return result.Name == gate.Name })
		if at >= 0 && v.record.Status.Gates[at].Failure == "" {
			continue
		}
		report := func(phase v1beta1.RolloutPhase, result outcome.Outcome) outcome.Outcome {
			p.Object.Status.Rollout = &v1beta1.RolloutStatus{Version: v.name(), Phase: phase, Gate: gate.Name}
			return result
		}

		result := &v1alpha1.GateResult{Name: gate.Name}
		switch {
		case gate.Approval != nil && !service.Approved(p.Object, gate, v.name()):
			return report(v1beta1.RolloutAwaitingApproval, outcome.Wait(meta.AwaitingApproval,
				"%s is ready, and waits for the approval %s. Name it in the gate's approval.version, or run kubectl restate approve", v.name(), gate.Name)), nil
		case gate.Approval != nil:
		case at >= 0 && v.record.Status.Gates[at].Attempt == service.Attempt(p.Object, gate):
			result = &v.record.Status.Gates[at]
		default:
			var err error
			if result, err = p.runGate(ctx, v, gate); result == nil {
				return report(v1beta1.RolloutGated, outcome.Wait(meta.GateRunning, "%s is ready, and waits for the gate %s", v.name(), gate.Name)), err
			}
		}
		if err := p.noteGate(ctx, v, *result); err != nil {
			return outcome.Outcome{}, err
		}
		if result.Failure != "" {
			return report(v1beta1.RolloutGateFailed, outcome.Stall(meta.GateFailed,
				"%s failed the gate %s, and gets no traffic. %s. Commit a fix, or run kubectl restate retry", v.name(), gate.Name, result.Failure)), nil
		}
		p.Note(meta.GatePassed, "%s passed the gate %s", v.name(), gate.Name)
	}
	return outcome.Outcome{}, nil
}

// noteGate keeps a result in the record, where it outlasts the Job.
func (p *pass) noteGate(ctx context.Context, v *tracked, result v1alpha1.GateResult) error {
	if slices.Contains(v.record.Status.Gates, result) {
		return nil
	}
	return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) {
		others := slices.DeleteFunc(record.Status.Gates, func(other v1alpha1.GateResult) bool { return other.Name == result.Name })
		record.Status.Gates = append(others, result) //nolint:gocritic // others is that very list.
	})
}

// runGate returns nil while the gate's Job runs.
func (p *pass) runGate(ctx context.Context, v *tracked, gate v1beta1.Gate) (*v1alpha1.GateResult, error) {
	url, err := p.formOf(v).localURL(v)
	if err != nil {
		return nil, err
	}
	desired, err := service.GateJob(p.Object, v.record, gate, url)
	if err != nil {
		return nil, err
	}
	p.gateJob = desired.GetName()
	job := watch.Get[batchv1.Job](p.Cache, p.Key.Namespace, desired.GetName())
	if job == nil {
		return nil, p.Writer.Create(ctx, desired)
	}
	switch {
	case !metav1.IsControlledBy(job, v.record):
		// It is that of an earlier version of this name, and on its way out.
		return nil, nil
	case jobs.Ended(job, batchv1.JobComplete):
		return &v1alpha1.GateResult{Name: gate.Name}, nil
	case jobs.Ended(job, batchv1.JobFailed):
		why, err := jobs.WhyFailed(ctx, p.API, job)
		if err != nil {
			return nil, err
		}
		return &v1alpha1.GateResult{Name: gate.Name, Failure: "Job " + job.Name + ": " + why, Attempt: service.Attempt(p.Object, gate)}, nil
	}
	return nil, nil
}

// stopStaleGates deletes the running Jobs of versions and attempts that the spec has moved on from.
func (p *pass) stopStaleGates(ctx context.Context) error {
	if p.current == nil {
		return nil
	}
	for _, job := range watch.Children[batchv1.Job](p.Cache, p.Object) {
		owner := metav1.GetControllerOfNoCopy(job)
		if owner == nil || owner.Kind != v1alpha1.VersionKind || jobs.EndOf(job) != nil || job.Name == p.gateJob || (owner.Name == p.current.name() && p.gateJob == "") {
			continue
		}
		if err := p.Writer.Delete(ctx, job, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	return nil
}
