package rollout

import (
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// blockedRecheck is a timer, because not every change of another RestateDeployment enqueues this one.
	blockedRecheck = 30 * time.Second
	// restoreBatch is how many services get their settings back before the record notes the progress.
	restoreBatch = 5
)

// decidePromotion registers a known version again by force. Force takes every service that the version
// offers, and resets the settings of each, so both are looked at first.
func decidePromotion(seen Observed, t target, routing Routing, register Register, task Task) routingPlan {
	plan := routingPlan{Version: t.Version, result: result.KeepStatus()}
	isRestoring := func(other Version) bool { return other.Name() != t.Name() && dueRestore(seen, other) >= 0 }
	if slices.ContainsFunc(seen.Versions, isRestoring) {
		// An earlier rollback must restore its settings first, or the reset values would be saved.
		return plan
	}
	answer, answered := seen.Answers.Services[t.Name()]
	if !answered {
		plan.questions = []Question{
			AskServices{Version: t.Name(), Server: t.server, Routes: t.facts.Routes, Foreign: routing.Foreign},
		}
		return plan
	}
	if answer.Err != nil {
		plan.result = Explain(seen.Servers[t.server].String(), answer.Err, seen.Now)
		plan.result.After = 0
		return plan
	}
	for i, route := range t.facts.Routes {
		if answer.Services[i].DeploymentID != route.ID {
			// Someone has registered since the routing was read.
			task.Actions = action.List{RereadRouting{}}
			plan.registration = task
			return plan
		}
	}
	if plan.result = checkHolders(seen, t, routing, answer.Holders); plan.result.Blocks() {
		return plan
	}

	at := t.entry()
	saved := SettingsToRestore(withoutTakenBack(seen, routing, answer.Services), seen.Versions,
		t.Record.Spec.Registrations[at].SavedSettings)
	saved = withoutSettingsFromGit(seen, saved)
	plan.Version = t.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Spec.Registrations[at].SavedSettings = saved
	})
	task.Actions = action.List{action.Confirm{}, register}
	// A private service is public from the registration until this, so it does not wait for a later reconcile.
	for _, settings := range saved {
		if !settings.Public {
			task.Actions = append(task.Actions, RestoreSettings{Server: t.server, Settings: settings})
		}
	}
	plan.registration, plan.result = task, result.KeepStatus()
	return plan
}

// checkHolders stalls a rollback that would take a service from another RestateDeployment.
func checkHolders(seen Observed, t target, routing Routing, holders map[string]string) result.Result {
	for _, route := range routing.Foreign {
		holder, isHeld := holders[route.ID]
		if !isHeld || seen.takesBack(route) {
			continue
		}
		d := seen.Deployment
		stalled := result.Stall(meta.RollbackBlocked,
			"RestateDeployment %s/%s cannot roll back to %s, because that would take the service %s from "+
				"RestateDeployment %s. Roll out a new version that does not offer %[4]s. "+
				"If its owners agree that it is yours, list it in spec.services",
			d.Namespace, d.Name, t.Name(), route.Service, holder)
		return stalled.RequeueAfter(blockedRecheck)
	}
	return result.Result{}
}

// withoutTakenBack leaves out the services that a promotion takes from another object, whose settings are that one's.
func withoutTakenBack(seen Observed, routing Routing, services []restate.Service) []restate.Service {
	return slices.DeleteFunc(slices.Clone(services), func(service restate.Service) bool {
		return slices.ContainsFunc(routing.Foreign, func(route restate.Route) bool {
			return route.Service == service.Settings.Service && seen.takesBack(route)
		})
	})
}

// withoutSettingsFromGit leaves out what spec.services has set, or a revert that drops a setting would keep it.
func withoutSettingsFromGit(seen Observed, saved []v1alpha1.ServiceSettings) []v1alpha1.ServiceSettings {
	var kept []v1alpha1.ServiceSettings
	for _, settings := range saved {
		rest := restate.SettingsOf(settings).Without(settingsFromGit(seen, settings.Service)).Typed()
		if rest.Service = settings.Service; rest != (v1alpha1.ServiceSettings{Service: rest.Service, Public: true}) {
			kept = append(kept, rest)
		}
	}
	return kept
}

// SettingsToRestore returns what a person has changed in some services, the private ones first.
//
// Restate shows only the values that are in effect, so a change is what differs from those that were noted
// when the serving version was registered. Without such a note, every value counts as changed. earlier is
// what a previous attempt has saved, which may have reset those settings already.
func SettingsToRestore(
	services []restate.Service, versions []Version, earlier []v1alpha1.ServiceSettings,
) []v1alpha1.ServiceSettings {
	var all []v1alpha1.ServiceSettings
	for _, service := range services {
		changed, name := service.Settings, service.Settings.Service
		if declared, noted := declaredSettings(versions, service); noted {
			changed = differingSettings(changed, declared)
		}
		if saved, exists := findSettings(earlier, name); exists {
			changed = overlaidSettings(changed, saved)
		}
		if changed != (v1alpha1.ServiceSettings{Service: name, Public: true}) {
			all = append(all, changed)
		}
	}
	slices.SortStableFunc(all, func(a, b v1alpha1.ServiceSettings) int {
		switch {
		case a.Public == b.Public:
			return 0
		case a.Public:
			return 1
		}
		return -1
	})
	return all
}

func declaredSettings(versions []Version, service restate.Service) (v1alpha1.ServiceSettings, bool) {
	for _, v := range versions {
		for _, entry := range v.Record.Spec.Registrations {
			if entry.DeploymentID == service.DeploymentID {
				return findSettings(entry.DeclaredSettings, service.Settings.Service)
			}
		}
	}
	return v1alpha1.ServiceSettings{}, false
}

func findSettings(all []v1alpha1.ServiceSettings, service string) (v1alpha1.ServiceSettings, bool) {
	at := slices.IndexFunc(all, func(settings v1alpha1.ServiceSettings) bool { return settings.Service == service })
	if at < 0 {
		return v1alpha1.ServiceSettings{}, false
	}
	return all[at], true
}

// differingSettings empties the settings that are as declared. Public: true means that there is nothing to restore.
func differingSettings(effective, declared v1alpha1.ServiceSettings) v1alpha1.ServiceSettings {
	differing := restate.SettingsOf(effective).Unlike(restate.SettingsOf(declared)).Typed()
	differing.Service = effective.Service
	return differing
}

// overlaidSettings fills what is empty in newer from older.
func overlaidSettings(newer, older v1alpha1.ServiceSettings) v1alpha1.ServiceSettings {
	both := restate.SettingsOf(older).With(restate.SettingsOf(newer)).Typed()
	both.Service, both.Public = newer.Service, newer.Public && older.Public
	return both
}

// dueRestore returns the position of a version's entry whose saved settings are to be restored now, or -1.
// They wait while the version is still to be promoted, since that would reset them again.
func dueRestore(seen Observed, v Version) int {
	for i, entry := range v.Record.Spec.Registrations {
		r := v.Registrations[i]
		if len(entry.SavedSettings) == 0 || !r.Fresh {
			continue
		}
		if !shouldServe(seen, v) || routeOwned(seen, r.Facts).Action != Promote {
			return i
		}
	}
	return -1
}

// restoreSettings gives a few services their settings back. The record drops them afterwards, so a
// failure or a crash repeats only those few.
func restoreSettings(seen Observed, v Version) (Version, action.List) {
	at := dueRestore(seen, v)
	if at < 0 {
		return v, nil
	}
	saved := v.Record.Spec.Registrations[at].SavedSettings
	batch := saved[:min(len(saved), restoreBatch)]
	var actions action.List
	for _, settings := range batch {
		actions = append(actions, RestoreSettings{Server: v.Registrations[at].Server, Settings: settings})
	}
	v = v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Spec.Registrations[at].SavedSettings = saved[len(batch):]
	})
	return v, actions
}
