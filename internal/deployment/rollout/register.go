package rollout

import (
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// decideRegistration sends a version to Restate, unless what it offers forbids that. The observer then confirms the
// registration, and enqueues the object.
func decideRegistration(seen Observed, t target, routing Routing, purpose Purpose) routingPlan {
	register := newRegister(seen, t, routing)
	// It waits for the record, by which a registration is found again if its reply is lost.
	task := Task{Purpose: purpose, Version: t.Name(), After: recordGroup(t.Version)}
	if purpose == ForRouting {
		// The current version must also match the spec. An incumbent serves as it is, even if admission refuses it.
		task.Group = t.Name()
	}

	t = t.withEntry(seen, false)
	offer, isOffered := seen.Offers[t.Name()]
	var managed []v1alpha1.SettingValues
	switch {
	case seen.refusal(t.server).Blocks():
		return routingPlan{Version: t.Version, result: seen.refusal(t.server)}
	case !needsOffer(seen, t):
	case !isOffered:
		task.Actions = action.List{dryRun(register)}
		return routingPlan{Version: t.Version, registration: task, isDryRun: true, result: result.KeepStatus()}
	default:
		if v, stalled := checkOffer(seen, t, offer); stalled.Blocks() {
			return routingPlan{Version: v, result: stalled}
		}
		// Another object may be about to register the same service, and to decide that from the same routing.
		register.IfRoutedTo = routesOf(seen.RoutingAt(t.server), offer)
		register.Settings, managed = settingsAfterRegistration(seen, offer)
	}

	t = t.withEntry(seen, true)
	t.Version = t.withRecord(func(record *v1alpha1.RestateVersion) {
		entry := &record.Spec.Registrations[t.entry()]
		for _, values := range managed {
			noted := valuesOf(entry.ManagedSettings, values.Service)
			entry.ManagedSettings = withValues(entry.ManagedSettings, values.Service, noted.With(values.Values))
		}
		if routing.Action == RegisterNew {
			entry.ReplacedSettings = handMadeSettings(seen, t.server)
		}
	})
	if routing.Action == Promote {
		return decidePromotion(seen, t, routing, register, task)
	}
	task.Actions = action.List{register}
	return routingPlan{Version: t.Version, registration: task, result: result.KeepStatus()}
}

func newRegister(seen Observed, t target, routing Routing) Register {
	spec := seen.Deployment.Spec.Restate
	request := restate.Registration{URL: t.url, Breaking: spec.AllowBreakingChanges, UseHTTP11: spec.UseHTTP11}
	// Restate 1.5 refuses even a removed handler without force, which is its default. The Rust operator's 2.x releases
	// leave it at that, so those who come from there have always rolled out such changes.
	request.Force = t.facts.ServerVersion.Lacks(restate.BreakingFlag)
	if routing.Action == Promote {
		// Only the very URL that Restate has keeps the id, and with it the pinned invocations.
		request.URL, request.Force = t.facts.URL, true
	}
	return Register{Server: t.server, Version: t.Name(), Superseded: routing.Superseded, Request: request}
}
