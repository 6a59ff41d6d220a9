package deployment

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// quietStart is how long a new version may wait for its pods before status says so.
const quietStart = 2 * time.Second

// route has Restate send new invocations to the current version, once its gates are passed.
func (p *pass) route(ctx context.Context) (outcome.Outcome, error) {
	v, home := p.current, p.home(ctx)
	pods, err := p.podsGate(ctx, v)
	if err != nil {
		return pods, err
	}
	gates := outcome.First(home.clusterGate(), pods)
	if v.record.Spec.Mode == v1beta1.KnativeMode {
		// A Configuration changes in place, so being routed to says nothing about this generation.
		if gates = pods; gates.Objects() {
			return gates, nil
		}
	}

	switch facts := v.home; {
	case home.err != nil:
		return rollout.Explain(home.String(), home.err, p.Now), nil
	case facts.Err != nil:
		return outcome.First(home.clusterGate(), rollout.Explain(home.String(), facts.Err, p.Now)), nil
	case facts.Lagging:
		return outcome.Wait(meta.NotLatest, "%s accepted %s, but does not route to it yet", home, v.name()), nil
	case !facts.Routed && v.id() == "" && gates.Objects():
		return gates, nil
	case !facts.Routed:
		return outcome.Defer(), nil
	}

	routing := rollout.Route(p.Object, v.home, p.observed(everyVersion))
	if routing.Action == rollout.Routed {
		return p.confirm(ctx, v, routing)
	}
	conditions.Delete(p.Object, meta.FullyRoutedCondition)
	if !gates.Objects() && routing.Action == rollout.Register && v.id() == "" {
		if gates, err = p.passGates(ctx, v); err != nil {
			return gates, err
		}
	}
	if err := p.noteAtHome(ctx, v, v1beta1.VersionPending, routing.Action != rollout.Foreign && !gates.Objects()); err != nil {
		return outcome.Outcome{}, err
	}
	if routing.Action == rollout.Foreign {
		return outcome.Stall(meta.ForeignDeployment,
			"Restate routes %s, which is no version of this object. Remove that deployment, or roll out a new version to take the services back",
			describeForeign(routing)), nil
	}
	if gates.Objects() {
		return gates, nil
	}
	return p.register(ctx, v, routing)
}

// confirm records that Restate routes to the current version.
func (p *pass) confirm(ctx context.Context, v *tracked, routing rollout.Routing) (outcome.Outcome, error) {
	if err := p.noteAtHome(ctx, v, v1beta1.VersionLatest, true); err != nil {
		return outcome.Outcome{}, err
	}
	if failed, err := p.restoreSettings(ctx, true); failed.Objects() || err != nil {
		return failed, err
	}
	id := v.home.ID
	if superseded, promoted := p.promotions.LoadAndDelete(p.Key); promoted {
		p.Note(meta.Promoted, "Rolled back to %s: Restate routes to %s again, in place of %s", v.name(), id, superseded)
	}
	p.Object.Status.DeploymentID = id
	if len(routing.Foreign) > 0 {
		frame.SetCondition(p.Object, meta.FullyRoutedCondition, false, meta.PartiallyRouted, "Restate routes "+describeForeign(routing))
	} else {
		frame.SetCondition(p.Object, meta.FullyRoutedCondition, true, meta.Deployed, "The current version serves all its services")
	}
	watched, err := p.analyse(ctx, v)
	return outcome.First(watched, outcome.Finish(meta.Deployed, "Restate routes to %s", v.name())), err
}

// noteAtHome writes the current version's state, and what the spec's Restate knows of it. An entry
// is added if Restate knows the version, or is about to be told of it.
func (p *pass) noteAtHome(ctx context.Context, v *tracked, state v1beta1.VersionState, announce bool) error {
	at, id := p.homeEntry(ctx, v), v.home.ID
	err := p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) {
		record.Status.State = state
		if announce && state == v1beta1.VersionPending {
			record.Status.Analysis = p.analysisFor(v).DeepCopy()
		}
		entries := &record.Spec.Registrations
		if at < 0 && (announce || id != "") {
			at, *entries = len(*entries), append(*entries, v1alpha1.Registration{Endpoint: p.home(ctx).endpoint})
		}
		if at >= 0 {
			entry := &(*entries)[at]
			entry.URL, entry.DeploymentID = v.url, cmp.Or(id, entry.DeploymentID)
		}
	})
	if err != nil || id == "" {
		return err
	}
	return p.formOf(v).noteID(ctx, v, id)
}

// podsGate objects until the current version's pods are ready, and stalls once that is overdue.
func (p *pass) podsGate(ctx context.Context, v *tracked) (outcome.Outcome, error) {
	gate := p.formOf(v).gate(v)
	if !gate.Objects() {
		frame.SetCondition(p.Object, meta.PodsAvailableCondition, true, meta.Deployed, "The current version has all its pods")
		return gate, nil
	}
	frame.SetCondition(p.Object, meta.PodsAvailableCondition, false, gate.Reason, gate.Message)
	if v.state() == v1beta1.VersionLatest && v.record.Spec.Mode == v1beta1.ReplicaSetMode {
		return gate, nil
	}

	since := v.record.Status.Since.Time
	if v.state() == v1beta1.VersionLatest {
		since = slices.MaxFunc([]time.Time{since, conditions.GetLastTransitionTime(p.Object, meta.PodsAvailableCondition).Time}, time.Time.Compare)
	}
	deadline := p.Object.Spec.ProgressDeadline()
	// Most pods are ready in moments. Until status moves, its generation already says "in progress".
	if moment := v.record.Spec.CreatedAt.Add(quietStart).Sub(p.Now); moment > 0 {
		return outcome.Defer().Within(moment), nil
	}
	if left := since.Add(deadline).Sub(p.Now); left > 0 {
		return gate.Within(left), nil
	}
	// A crashing pod's reason changes with each restart, and status must not follow that.
	if ready := conditions.Get(p.Stored, meta.ReadyCondition); !p.NewGeneration() && ready != nil && ready.Reason == string(meta.ProgressDeadlineExceeded) {
		return outcome.Stall(meta.ProgressDeadlineExceeded, "%s", ready.Message), nil
	}
	why, err := p.formOf(v).whyNotReady(ctx, v)
	return outcome.Stall(meta.ProgressDeadlineExceeded, "%s did not get ready within %v. %s", v.name(), deadline, cmp.Or(why, gate.Message)), err
}

func describeForeign(routing rollout.Routing) string {
	var routes []string
	for _, route := range routing.Foreign {
		routes = append(routes, route.Service+" to "+route.ID)
	}
	return strings.Join(routes, ", ")
}
