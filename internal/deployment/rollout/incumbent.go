package rollout

import (
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// The incumbent is the version that gets new invocations while the current one cannot: while that waits
// for its pods or a gate, or is refused. That can last for days, so the incumbent gets the care of a
// current version. Its analysis goes on, and it is registered again if Restate loses it.

const servesMeanwhile = "Gets new invocations until the current version does"

// FindIncumbent returns the version that should serve in place of the current one.
func FindIncumbent(seen Observed) (Version, bool) {
	v, exists := lastServing(seen)
	if !exists {
		return Version{}, false
	}
	analysis := v.Record.Status.Analysis
	verdictCounts := seen.Deployment.Spec.Rollout.Analysis != nil || (analysis != nil && analysis.Aborted)
	if verdictCounts && v.Name() != seen.Current.Name {
		v = wayBackFrom(seen, v)
	}
	return v, v.Name() != seen.Current.Name
}

// lastServing returns the version that the operator has last had Restate route to.
func lastServing(seen Observed) (Version, bool) {
	last, known := lastRouted(seen)
	for _, v := range seen.Versions {
		isRouted := slices.ContainsFunc(v.Registrations, func(r Registration) bool {
			return len(r.Serves()) > 0 && Route(seen.Deployment, r.Facts, seen.Versions).Action == Routed
		})
		// The spec may have moved on from a pending version just after it was registered.
		if isRouted && (v.State() == v1beta1.VersionPending || !known) {
			return v, true
		}
	}
	return last, known
}

// shouldServe reports whether a version is the current one, or the incumbent.
func shouldServe(seen Observed, v Version) bool {
	if seen.deleting() {
		return false
	}
	incumbent, exists := FindIncumbent(seen)
	return v.Name() == seen.Current.Name || (exists && incumbent.Name() == v.Name())
}

// incumbentPlan has an empty Version if no version needs that care. The drain then decides about all.
type incumbentPlan struct{ routingPlan }

func (p incumbentPlan) verdict() Verdict {
	verdict := Verdict{Version: p.Name(), Action: Run, State: p.State()}
	if p.State() != v1beta1.VersionLatest {
		verdict.State = v1beta1.VersionDraining
	}
	return verdict.heldBy(meta.HeldByRouting, servesMeanwhile)
}

func decideIncumbent(seen Observed, current currentPlan) incumbentPlan {
	v, exists := FindIncumbent(seen)
	if !exists {
		return incumbentPlan{}
	}
	t, placed := incumbentTarget(seen, v)
	if !placed {
		return incumbentPlan{}
	}

	routing := Route(seen.Deployment, t.facts, seen.Versions)
	switch {
	case routing.Action == Routed:
		return incumbentPlan{confirmRouted(seen, t, routing)}
	case routing.Action == Foreign, routesToDesired(seen, t.facts):
		return incumbentPlan{}
	case !driverFor(v).hasReadyPod(v), current.takesOver(seen):
		return incumbentPlan{routingPlan{Version: v}}
	}

	if open := OpenAnalysis(seen, v); open != nil && open.StartedAt != nil {
		t.Version = t.withRecord(func(record *v1alpha1.RestateVersion) {
			record.Status.Analysis = afterLoss(open)
		})
	}
	plan := decideRegistration(seen, t, routing, ForUpkeep)
	if plan.result.Failed() {
		plan.warnings = []warning{{plan.result.Reason, plan.result.Message}}
		plan.result = plan.result.RequeueAfter(warningRetry)
	}
	return incumbentPlan{plan}
}

// incumbentTarget says where the incumbent is to serve: in the Restate that has last routed to a version.
// It reports false while that Restate has not said where it routes.
func incumbentTarget(seen Observed, v Version) (target, bool) {
	last, _ := lastServing(seen)
	if len(last.Registrations) == 0 {
		return target{}, false
	}
	place := last.Registrations[len(last.Registrations)-1]
	if at := slices.IndexFunc(last.Registrations, atSpecServer); at >= 0 {
		place = last.Registrations[at]
	}

	at := slices.IndexFunc(v.Registrations, func(r Registration) bool { return r.Server == place.Server })
	if at >= 0 {
		url, facts := v.Record.Spec.Registrations[at].URL, v.Registrations[at].Facts
		return target{Version: v, server: place.Server, url: url, facts: facts}, facts.Fresh && url != ""
	}
	// The version that has failed its analysis was the first in that Restate.
	url, err := driverFor(v).url(seen, v, seen.Servers[place.Server])
	return target{Version: v, server: place.Server, url: url}, place.Fresh && err == nil && url != ""
}

func atSpecServer(r Registration) bool { return r.Server == SpecServer }

// routesToDesired reports whether Restate sends some of the incumbent's services to the version that the
// spec wants, although no record says so yet. That is no reason to take them back.
func routesToDesired(seen Observed, facts restate.Facts) bool {
	name := seen.Current.Name
	if name == "" && seen.Desired.Record != nil {
		name = seen.Desired.Record.Name
	}
	return name != "" && slices.ContainsFunc(facts.Routes, func(route restate.Route) bool {
		return strings.Contains(route.URL, "/"+name+".") || strings.Contains(route.URL, "/"+name+"/")
	})
}

// takesOver reports whether the current version is being registered, with no sign that Restate refuses it.
func (plan currentPlan) takesOver(seen Observed) bool {
	registers := len(plan.registration.Actions) > 0 && !plan.isDryRun
	if !plan.unrouted || plan.result.Class != result.Unchanged || !registers {
		return false
	}
	refusals := []meta.Reason{meta.RegistrationRefused, meta.AdminCallRejected}
	return seen.Current.Facts.ID != "" || !slices.Contains(refusals, seen.storedReason())
}
