package rollout

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Restate keeps a service's settings with the deployment that serves it, and each registration resets them to what the
// code declares. So spec.services is applied right after each registration, and again whenever a read shows otherwise.

// settingsPlan makes the settings of the services that the object serves match spec.services.
type settingsPlan struct {
	// seen has the notes in its records.
	seen    Observed
	effects map[string]effects
	// hiding makes services private, and waits for nothing. The other tasks wait for the write of their record.
	hiding, tasks []Task
	// isPending is true if Restate has other settings than it should.
	isPending bool
}

func decideSettings(seen Observed) settingsPlan {
	plan := settingsPlan{seen: seen, effects: map[string]effects{}}
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			if len(r.Serves()) > 0 && !seen.refusal(r.Server).Blocks() {
				plan = plan.announceReset(v.Name(), at).learnDeclared(v.Name(), at).apply(v.Name(), at)
			}
		}
	}
	return plan
}

// result blocks while the settings are not all in force.
func (p settingsPlan) result() result.Result {
	if p.isPending {
		return result.KeepStatus()
	}
	return result.Result{}
}

// withEntry returns the plan with one entry of a record changed.
func (p settingsPlan) withEntry(v Version, at int, change func(*v1alpha1.Registration)) settingsPlan {
	p.seen = p.seen.with(v.withRecord(func(record *v1alpha1.RestateVersion) { change(&record.Spec.Registrations[at]) }))
	return p
}

// apply decides about the services that one registration serves.
func (p settingsPlan) apply(version string, at int) settingsPlan {
	v, _ := p.seen.Find(version)
	r, entry := v.Registrations[at], v.Record.Spec.Registrations[at]
	if len(p.seen.Deployment.Spec.Services) == 0 && len(entry.ManagedSettings) == 0 {
		return p
	}
	managed := entry.ManagedSettings
	hide, change := ChangeSettings{Server: r.Server, IsHiding: true}, ChangeSettings{Server: r.Server}
	var hidden, changed action.List
	for _, service := range r.Serves() {
		inForce, wanted := restate.SettingsOf(r.Routing.Services[service].Settings), wantedSettings(p.seen, service)
		dropped := valuesOf(managed, service).Without(wanted)
		var resets restate.Settings
		if declared, isKnown := declaredAt(p.seen, v, at, service); isKnown && mayReset(p.seen, v, r, service) {
			resets = declared.Only(dropped).Unlike(inForce)
			// A setting stays in the note until Restate shows the code's value again.
			dropped = dropped.Only(resets)
		}
		managed = withValues(managed, service, dropped.With(wanted))

		differing := wanted.Unlike(inForce).With(resets)
		if differing.ArePrivate() {
			hide.Services = append(hide.Services, private(service))
			hidden = append(hidden, announceChange(service, hiddenSetting, inForce))
			differing = differing.Without(hiddenSetting)
		}
		if len(differing) > 0 {
			change.Services = append(change.Services, v1alpha1.SettingValues{Service: service, Values: differing})
			changed = append(changed, announceChange(service, differing, inForce))
		}
	}

	if len(hidden) > 0 {
		p.hiding = append(p.hiding, Task{Purpose: ForCommit, Actions: append(action.List{hide}, hidden...)})
	}
	if len(changed) > 0 {
		actions := slices.Concat(action.List{action.Confirm{}, change}, changed)
		p.tasks = append(p.tasks, Task{Purpose: ForCommit, After: recordGroup(v), Actions: actions})
	}
	p.isPending = p.isPending || len(hidden)+len(changed) > 0
	return p.withEntry(v, at, func(entry *v1alpha1.Registration) { entry.ManagedSettings = managed })
}

var hiddenSetting = restate.Settings{restate.Public: "false"}

func private(service string) v1alpha1.SettingValues {
	return v1alpha1.SettingValues{Service: service, Values: hiddenSetting}
}

func announceChange(service string, values, inForce restate.Settings) action.Action {
	return action.Normal(meta.SettingsChanged, "Gave %s the settings {%s}, in place of {%s}",
		service, values, inForce.Only(values))
}

// mayReset is false while a service is on its way to another version or another object. Its entry may have left the
// spec for that reason alone, and a private service would be public until it has arrived. It is also false if its
// entry may only be mistyped.
func mayReset(seen Observed, v Version, r Registration, service string) bool {
	isLacking := func(listed v1beta1.Service) bool {
		return !slices.ContainsFunc(r.Routes, func(route restate.Route) bool { return route.Service == listed.Name })
	}
	spec := seen.Deployment.Spec
	if _, isListed := spec.ListedService(service); !isListed && slices.ContainsFunc(spec.Services, isLacking) {
		return false
	}
	_, isClaimed := seen.heirOf(seen.stakes(SpecServer, service))
	return v.Name() == seen.Current.Name && !isClaimed
}

// learnDeclared asks what the current version's code declares, if its record lacks that. The Rust operator has
// registered such a version, or Restate's reply was lost.
func (p settingsPlan) learnDeclared(version string, at int) settingsPlan {
	v, _ := p.seen.Find(version)
	r, entry := v.Registrations[at], v.Record.Spec.Registrations[at]
	hasSettings := func(service string) bool { return len(wantedSettings(p.seen, service)) > 0 }
	isNeeded := len(entry.ManagedSettings) > 0 || slices.ContainsFunc(r.Serves(), hasSettings)
	if !isNeeded || declaredSettingsAt(p.seen, v, at) != nil || v.Name() != p.seen.Current.Name || r.Server != SpecServer {
		return p
	}
	if offer, exists := p.seen.Offers[version]; exists {
		return p.withEntry(v, at, func(entry *v1alpha1.Registration) { entry.DeclaredSettings = offer.Declared })
	}
	if driverFor(v).hasReadyPod(v) {
		// Without force, Restate answers for a URL that it knows with the settings that are in force.
		request := restate.Registration{URL: r.URL, Force: true, UseHTTP11: p.seen.Deployment.Spec.Restate.UseHTTP11}
		ask := dryRun(Register{Server: SpecServer, Version: version, Request: request})
		p.tasks = append(p.tasks, Task{Purpose: ForNotes, Version: version, Actions: action.List{ask}})
	}
	return p
}

// announceReset tells of the settings that a person had made, and that a registration has undone.
func (p settingsPlan) announceReset(version string, at int) settingsPlan {
	v, _ := p.seen.Find(version)
	r, replaced := v.Registrations[at], v.Record.Spec.Registrations[at].ReplacedSettings
	if len(replaced) == 0 {
		return p
	}
	var events action.List
	for _, service := range r.Serves() {
		inForce := restate.SettingsOf(r.Routing.Services[service].Settings)
		if lost := valuesOf(replaced, service).Unlike(inForce).Without(wantedSettings(p.seen, service)); len(lost) > 0 {
			events = append(events, action.Warning(meta.SettingsReset,
				"Registering %s has reset the settings of %s from {%s} to {%s}. To keep them, set them in spec.services",
				version, service, lost, inForce.Only(lost)))
		}
	}
	p.effects[version] = effects{afterSave: append(p.effects[version].afterSave, events...)}
	return p.withEntry(v, at, func(entry *v1alpha1.Registration) { entry.ReplacedSettings = nil })
}

// handMadeSettings returns what a person has changed in the services that the object serves in one Restate. Without a
// note of what the code declares, every value may be such a change.
func handMadeSettings(seen Observed, server ServerID) []v1alpha1.SettingValues {
	var all []v1alpha1.SettingValues
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			if r.Server != server {
				continue
			}
			for _, service := range r.Serves() {
				declared, _ := declaredAt(seen, v, at, service)
				changed := restate.SettingsOf(r.Routing.Services[service].Settings).Unlike(declared)
				all = withValues(all, service, changed.Without(settingsFromGit(seen, service)))
			}
		}
	}
	return all
}

// settingsAfterRegistration returns what to send right after a version's registration, with what makes services
// private first. That is sent apart from the rest, since Restate refuses a change whole.
func settingsAfterRegistration(seen Observed, offer Offer) (changes, managed []v1alpha1.SettingValues) {
	var rest []v1alpha1.SettingValues
	for _, service := range offer.Services {
		wanted := wantedSettings(seen, service)
		managed = withValues(managed, service, wanted)
		if wanted.ArePrivate() {
			changes, wanted = append(changes, private(service)), wanted.Without(hiddenSetting)
		}
		rest = withValues(rest, service, wanted)
	}
	return append(changes, rest...), managed
}

func wantedSettings(seen Observed, service string) restate.Settings {
	listed, _ := seen.Deployment.Spec.ListedService(service)
	return restate.SettingsIn(listed)
}

// settingsFromGit returns those that the spec sets, or has set in the version that serves a service.
func settingsFromGit(seen Observed, service string) restate.Settings {
	wanted := wantedSettings(seen, service)
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			managed := v.Record.Spec.Registrations[at].ManagedSettings
			if len(managed) > 0 && slices.Contains(r.Serves(), service) {
				wanted = valuesOf(managed, service).With(wanted)
			}
		}
	}
	return wanted
}

// declaredSettingsAt looks at the receipt too, which the record takes over only at the end of the decision.
func declaredSettingsAt(seen Observed, v Version, at int) []v1alpha1.ServiceSettings {
	entry := v.Record.Spec.Registrations[at]
	if receipt := seen.Receipts[v.Name()]; receipt.ID == entry.DeploymentID && receipt.Declared != nil {
		return receipt.Declared
	}
	return entry.DeclaredSettings
}

// declaredAt returns the settings that a service's code declares, or false if those are not known.
func declaredAt(seen Observed, v Version, at int, service string) (restate.Settings, bool) {
	declared, isKnown := findSettings(declaredSettingsAt(seen, v, at), service)
	if !isKnown {
		return nil, false
	}
	return restate.SettingsOf(declared), true
}

func valuesOf(all []v1alpha1.SettingValues, service string) restate.Settings {
	if at := slices.IndexFunc(all, func(v v1alpha1.SettingValues) bool { return v.Service == service }); at >= 0 {
		return all[at].Values
	}
	return nil
}

// withValues returns a copy in which a service has some values, or is left out if there are none.
func withValues(all []v1alpha1.SettingValues, service string, values restate.Settings) []v1alpha1.SettingValues {
	all = slices.Clone(all)
	at := slices.IndexFunc(all, func(v v1alpha1.SettingValues) bool { return v.Service == service })
	switch {
	case at < 0 && len(values) > 0:
		return append(all, v1alpha1.SettingValues{Service: service, Values: values})
	case at >= 0 && len(values) == 0:
		return slices.Delete(all, at, at+1)
	case at >= 0:
		all[at].Values = values
	}
	return all
}
