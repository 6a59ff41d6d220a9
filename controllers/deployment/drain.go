package deployment

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

func everyVersion(*tracked) bool { return true }

func (p *pass) observed(include func(*tracked) bool) []rollout.Version {
	var versions []rollout.Version
	for _, v := range p.versions {
		if include(v) {
			version := v.observed()
			version.Standby, version.Rejected = p.standby(v), v == p.rejected
			versions = append(versions, version)
		}
	}
	return versions
}

// drainOld decides about the old versions of a live deployment, carries that out, and returns when
// to look again.
func (p *pass) drainOld(ctx context.Context) (time.Duration, error) {
	spec := p.Object.Spec
	drain := rollout.Drain{
		// While the current version cannot be worked out, a pending one may be just that.
		Versions: p.observed(func(v *tracked) bool {
			return v != p.current && (p.current != nil || v.state() != v1beta1.VersionPending)
		}),
		Delay: spec.Restate.DrainDelay(), HistoryLimit: spec.HistoryLimit(),
		DropServices: spec.Restate.RemovedServices == v1beta1.DrainRemovedServices && p.rejected == nil, Now: p.Now,
	}
	if v := p.current; v != nil {
		drain.Replaced = v.state() == v1beta1.VersionLatest
		for _, route := range v.home.Routes {
			drain.Offered = append(drain.Offered, route.Service)
		}
	}
	if p.wroteRouting {
		for _, v := range drain.Versions {
			for i := range v.Registrations {
				v.Registrations[i].Facts = observer.Facts{}
			}
		}
	}
	next, err := p.carryOut(ctx, drain.Decide())
	for _, v := range p.versions {
		if fault := v.verdict.Fault; fault.Class == outcome.Fault || fault.Class == outcome.Stalled {
			p.Warn(fault.Reason, "Keeping %s. %s", v.name(), fault.Message)
		}
	}
	return next, err
}

// carryOut acts on verdicts, and returns when to look again. One version's trouble does not hold up another.
func (p *pass) carryOut(ctx context.Context, verdicts []rollout.Verdict) (time.Duration, error) {
	var next outcome.Outcome
	var first error
	removing := true
	for _, verdict := range verdicts {
		v := p.find(verdict.Version)
		v.verdict = verdict
		var err error
		if verdict.Action != rollout.Remove {
			err = p.hold(ctx, v)
		} else if removing {
			err = p.remove(ctx, v)
			// The order of removals matters.
			removing = p.find(verdict.Version) == nil
		}
		first = cmp.Or(first, err)
		next = next.Within(verdict.RemoveAt.Sub(p.Now)).Within(v.verdict.Fault.After)
	}
	return next.After, first
}

// hold carries out any verdict that keeps the version.
func (p *pass) hold(ctx context.Context, v *tracked) error {
	if p.inTeardown {
		// Its pods and its record are gone, and cannot be made again.
		return nil
	}
	verdict, form := v.verdict, p.formOf(v)
	stopping := verdict.Action == rollout.Stop && (v.state() != verdict.State || replicasOf(v.workload) > 0)
	if stopping {
		if err := p.Confirm(ctx); err != nil {
			return err
		}
		defer p.observers.Rescan(p.Key)
	}
	// The record comes first: it tells a version that we stopped from one that someone else did.
	if err := p.setState(ctx, v, verdict.State); err != nil {
		return err
	}
	act := map[rollout.Action]func(context.Context, *tracked) error{rollout.Leave: form.keep, rollout.Run: form.runOld, rollout.Stop: form.stop}
	if err := act[verdict.Action](ctx, v); err != nil {
		return err
	}
	return p.stamp(ctx, v, verdict.RemoveAt)
}

// remove deregisters a version, then deletes its workload, then its record. A failure of Restate
// goes into the verdict, and the version stays.
func (p *pass) remove(ctx context.Context, v *tracked) error {
	if err := p.Confirm(ctx); err != nil {
		return err
	}
	for i, entry := range v.record.Spec.Registrations {
		seen, s := v.registrations[i], p.server(ctx, entry.Endpoint)
		id := cmp.Or(seen.ID, entry.DeploymentID)
		if id == "" || seen.Absent || seen.Server != rollout.ServerPresent {
			continue
		}
		err := p.write(s, "deregister "+id, func() (observer.Shows, error) {
			return func(routing *restate.Routing) bool {
				_, known := routing.Deployments[id]
				return !known
			}, s.client.Deregister(ctx, id)
		})
		if err != nil {
			v.verdict.Scan = true
			if !errors.Is(err, observer.ErrBusy) {
				v.verdict = v.verdict.Failed(rollout.Explain(s.String(), err, p.Now))
			}
			return nil
		}
	}
	return p.discard(ctx, v)
}

// discard deletes a version from Kubernetes.
func (p *pass) discard(ctx context.Context, v *tracked) error {
	if err := p.formOf(v).remove(ctx, v); err != nil {
		return err
	}
	if v.record.UID != "" {
		if err := p.Writer.Delete(ctx, v.record, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	p.versions = slices.DeleteFunc(p.versions, func(other *tracked) bool { return other == v })
	return nil
}
