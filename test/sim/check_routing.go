package sim

import (
	"fmt"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// trial is a version that began to serve while the spec asked for an analysis.
type trial struct {
	version, previous version
	server            *restatemodel.Server
	id                string
	start, end        time.Time
	// failingSince is zero while its invocations do well. visibleSince is when the operator could begin to see that they do not.
	failingSince, visibleSince time.Time
	// failed is true once the operator has had ample time to see them fail.
	failed bool
}

// Registering implements restatemodel.World.
func (w *world) Registering(server *restatemodel.Server, deployment restatemodel.Deployment, forced bool) {
	v := w.versionAt(deployment.URL)
	delete(w.ledger.writtenOff, deployment.ID)
	w.checkOwnership(server, deployment)
	if forced {
		w.checkForce(server, deployment)
		w.expectSettings(server, deployment)
	}
	v.app.beginTrial(v, server, deployment.ID)
}

func (w *world) checkForce(server *restatemodel.Server, forced restatemodel.Deployment) {
	v := w.versionAt(forced.URL)
	for service := range server.Schema.ByID(forced.ID).Services {
		holder := server.Schema.Latest(service)
		other := w.versionAt(holder.URL).app
		d := other.stored()
		// An admin node may not show a registration that has only just been made.
		isKnown := time.Since(holder.RegisteredAt) > 3*time.Second && !w.ledger.writtenOff[holder.ID]
		mayTakeItBack := lists(v.app.stored(), service) || recently(w.ledger.sharing.changedAt)
		if other != v.app && !mayTakeItBack && isKnown && d != nil && !isGoing(d) && !recently(d.CreationTimestamp.Time) {
			w.failf(KeepsToItself, "the rollback to %s took %s from %s", v, service, other.name)
		}
	}
}

func (a *app) beginTrial(v version, server *restatemodel.Server, id string) {
	h, d := &a.history, a.stored()
	if h.trial != nil && h.trial.version == v {
		return
	}
	analysed := d != nil && d.Spec.Rollout.Analysis != nil && !recently(h.rolloutChangedAt) && !h.changesInPlace
	if !analysed || h.trusted[v.name] || h.served.app == nil || h.served == v || h.servedBy != server {
		h.trusted[v.name] = true
		return
	}
	h.trial = &trial{
		version: v, previous: h.served, server: server, id: id,
		start: time.Now(), end: time.Now().Add(d.Spec.Rollout.Analysis.Window.Value()),
	}
}

// noteRolloutChange ends a trial on each commit after which the version may be tried anew.
func (a *app) noteRolloutChange(before, after *v1beta1.RestateDeployment) {
	retried := before.Annotations[meta.RetryAnnotation] != after.Annotations[meta.RetryAnnotation]
	if retried || !same(before.Spec.Rollout, after.Spec.Rollout) || !same(before.Spec.Restate.Register, after.Spec.Restate.Register) {
		a.history.rolloutChangedAt = time.Now()
		a.endTrial()
	}
	if !same(before.Spec.Template, after.Spec.Template) || !same(before.Spec.Restate, after.Spec.Restate) {
		a.noteTemplateChanged()
	}
}

// noteTemplateChanged ends the trial of a version that the spec may have returned to.
func (a *app) noteTemplateChanged() {
	t, d := a.history.trial, a.stored()
	if t != nil && d != nil && imageOf(d) == t.version.image() {
		a.endTrial()
	}
}

func (a *app) endTrial() {
	if t := a.history.trial; t != nil {
		a.history.trusted[t.version.name], a.history.trial = true, nil
	}
}

// followTrial counts as an analysis does, but with wide margins, so that only a clear failure is one.
func (a *app) followTrial() {
	const (
		leastInvocations = 5
		// noticeTime covers two counts. recoveryTime covers the back-off that a fault can leave behind.
		noticeTime, recoveryTime = 15 * time.Second, 80 * time.Second
	)
	t, d := a.history.trial, a.stored()
	if d == nil || isGoing(d) {
		a.endTrial()
		a.history.served = version{}
		return
	}
	if t == nil {
		return
	}
	serves := t.server.Schema.Serves(t.id)
	total, failing := t.server.Tally(t.id, serves, t.start)
	if len(serves) == 0 || total < leastInvocations || 2*failing < total {
		t.failingSince, t.visibleSince = time.Time{}, time.Time{}
		return
	}
	if t.failingSince.IsZero() {
		t.failingSince = time.Now()
	}
	hindered := a.active() == nil || !a.answers(t.server) || time.Since(a.lastFault()) < recoveryTime
	if t.visibleSince.IsZero() || hindered {
		t.visibleSince = time.Now()
	}
	t.failed = t.failed || (time.Since(t.visibleSince) > noticeTime && time.Now().Before(t.end))
}

// noteRejected takes the operator's word for a failure that it has seen sooner than followTrial would.
func (v version) noteRejected() {
	if t := v.app.history.trial; t != nil && t.version == v && time.Since(t.start) > time.Second {
		t.failed = true
	}
}

// checkTrialPassed judges a version that the operator has just called Ready, or passed.
func (a *app) checkTrialPassed(v version) {
	t := a.history.trial
	if t == nil || t.version != v {
		return
	}
	switch {
	case t.failed:
		a.failf(ReadyIsTrue, "%s is Ready, although it has failed its analysis", v)
	case time.Until(t.end) > 2*time.Second:
		a.failf(ReadyIsTrue, "%s is Ready %v before the end of its analysis", v, time.Until(t.end).Round(time.Second))
	case !t.failingSince.IsZero() && t.failingSince.Before(t.end.Add(-5*time.Second)):
		a.failf(ReadyIsTrue, "%s has passed its analysis, although most of its invocations were failing", v)
	}
	a.endTrial()
}

// failedVersionServes complains of a version that has failed its analysis, and still gets the calls.
func (a *app) failedVersionServes() string {
	t, d := a.history.trial, a.active()
	if t == nil || !t.failed || d == nil || !a.canRegister(d) || t.previous.hindered() {
		return ""
	}
	latest := t.server.Schema.Latest(a.service)
	if latest == nil || latest.ID != t.id || a.rollbackIsBlocked(t.server) || a.hasClaimAgainst(d) {
		return ""
	}
	return fmt.Sprintf("Restate still routes to %s, and not to %s. %s", t.version, t.previous, verdictOf(d))
}

// rollbackIsBlocked reports whether another app serves a service that some version of this one offers.
func (a *app) rollbackIsBlocked(server *restatemodel.Server) bool {
	for _, deployment := range server.Schema {
		for service := range deployment.Services {
			if a.versionAt(deployment.URL).app == a && a.versionAt(server.Schema.Latest(service).URL).app != a {
				return true
			}
		}
	}
	return false
}

type settingsKey struct {
	server  *restatemodel.Server
	service string
}

// expectedSettings hold for as long as a revision of a service is the latest.
type expectedSettings struct {
	revision int
	// exact is what a person had changed, over what the code declares. previous is what was in effect
	// before, which is all that the operator can restore without a note of the version's own settings.
	exact, previous restatemodel.Settings
}

func (l *ledger) forgetSettingsNotes() { l.notesMayBeLost = true }

func (a *app) noteSettingsChanged(server *restatemodel.Server) {
	delete(a.ledger.settings, settingsKey{server, a.service})
}

// expectSettings works out what a service must have after a rollback to a deployment.
func (w *world) expectSettings(server *restatemodel.Server, forced restatemodel.Deployment) {
	a := w.versionAt(forced.URL).app
	key, latest := settingsKey{server, a.service}, server.Schema.Latest(a.service)
	revision, offered := forced.Services[a.service]
	if !offered || latest == nil || w.versionAt(latest.URL).app != a {
		return
	}
	before := latest.Services[a.service]
	if pending, exists := w.ledger.settings[key]; exists && pending.revision == before.Number && pending.exact != before.Settings {
		// The last rollback's settings are not restored yet.
		delete(w.ledger.settings, key)
		return
	}

	expected := expectedSettings{revision: revision.Number, exact: revision.Declared, previous: before.Settings}
	expected.exact.Public = before.Settings.Public
	if before.Settings.JournalRetention != before.Declared.JournalRetention {
		expected.exact.JournalRetention = before.Settings.JournalRetention
	}
	w.ledger.settings[key] = expected
}

func (a *app) wrongSettings() string {
	// What Git has set is not restored, and notInForce judges it.
	if d := a.active(); d == nil || isGoing(d) || a.ledger.sharing.isUsed {
		return ""
	}
	for _, server := range a.restates() {
		expected, exists := a.ledger.settings[settingsKey{server, a.service}]
		latest := server.Schema.Latest(a.service)
		if !exists || latest == nil || !a.answers(server) || a.ledger.writtenOff[latest.ID] {
			continue
		}
		now := latest.Services[a.service]
		right := now.Settings == expected.exact || (a.ledger.notesMayBeLost && now.Settings == expected.previous)
		if now.Number == expected.revision && !right {
			return fmt.Sprintf("%s has the settings %+v, and should have %+v", a.service, now.Settings, expected.exact)
		}
	}
	return ""
}
