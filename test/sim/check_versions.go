package sim

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// evidenceAge is how new work or a new route must be for the operator not to know of it. Restate cannot
// close a deployment to new calls, so what arrives after the last scan is a race that nobody can win.
const evidenceAge = 15 * time.Second

// appHistory is what the checks remember of one app.
type appHistory struct {
	// served is the version that was last Ready, and servedBy the Restate that routed to it.
	served   version
	servedBy *restatemodel.Server
	// trusted are the versions that have served without an analysis, or have passed one.
	trusted map[string]bool
	trial   *trial

	// These are when a commit last changed the rollout, or last allowed something that loses work.
	rolloutChangedAt, scaledToZeroAt, forcingAllowedAt, routesDroppableAt time.Time
	// changesInPlace is true once a Knative tag has let the code of a version change.
	changesInPlace bool
	deletedCopies  map[string]bool
	background     backgroundDeletion
}

func newAppHistory() appHistory {
	return appHistory{trusted: map[string]bool{}, deletedCopies: map[string]bool{}}
}

// noteCommit takes the object before and after a commit. Either may be nil.
func (a *app) noteCommit(before, after *v1beta1.RestateDeployment) {
	h := &a.history
	for _, d := range []*v1beta1.RestateDeployment{before, after} {
		if d == nil {
			continue
		}
		if d.Spec.DesiredReplicas() == 0 {
			h.scaledToZeroAt = time.Now()
		}
		if allowsForcing(d) {
			h.forcingAllowedAt = time.Now()
		}
		if d.Spec.Restate.RemovedServices == v1beta1.DrainRemovedServices {
			h.routesDroppableAt = time.Now()
		}
		h.changesInPlace = h.changesInPlace || (d.Spec.Mode() == v1beta1.KnativeMode && d.Spec.Knative.Tag != "")
	}
	if before == nil || after == nil {
		return
	}
	if !same(before.Spec.Restate.Register, after.Spec.Restate.Register) {
		h.routesDroppableAt, h.served = time.Now(), version{}
	}
	a.noteRolloutChange(before, after)
}

// allowsForcing reports whether the deletePolicy lets a deletion give up unfinished invocations.
func allowsForcing(d *v1beta1.RestateDeployment) bool {
	policy := d.Spec.Restate.DeletePolicy
	return policy == v1beta1.DeleteForce || policy == v1beta1.DeleteAbandon ||
		d.Spec.Restate.Drain.OnTimeout == v1beta1.OnTimeoutForce
}

// checkVersionChange judges each write that takes something from a version.
func (w *world) checkVersionChange(change kubemodel.Change) {
	if change.Before == nil || change.Before.GetNamespace() == clusterName || w.ledger.restoring {
		return
	}
	kind, removed := kindOf(change.Before), change.After == nil
	if kind == "ConfigMap" && removed && change.Actor == kubemodel.User {
		w.noteCopyDeleted(change.Before.GetName())
	}
	if !slices.Contains([]string{recordKind, "ReplicaSet", "Configuration"}, kind) {
		return
	}

	v := w.versionNamed(change.Before.GetName())
	stopped := scalesToZero(change)
	// The operator's finalizer only puts off what someone else has asked for.
	deleted := (removed || isGoing(change.After)) && !isGoing(change.Before)
	if change.Actor == kubemodel.Operator && (deleted || (stopped && !v.app.wantsNoPods())) {
		action := fmt.Sprintf("the operator took the %s or the pods of %s", kind, v)
		v.app.checkMayDrain(action)
		for _, server := range w.restates() {
			w.checkUnneeded(server, v, action)
		}
	}
	if removed && kind == recordKind {
		v.app.noteRecordRemoved(change.Actor == kubemodel.Operator && deleted)
	}
	if _, exists := v.pod(); removed && !exists {
		w.writeOff(v)
	}
}

func (a *app) noteRecordRemoved(isByOperator bool) {
	if !isByOperator {
		a.noteRecordLost()
	} else if a.mayAbandon(a.stored()) {
		a.writeOffSubscriptions()
	}
}

// mayAbandon reports whether a record may go without a call to Restate. d may be nil.
func (a *app) mayAbandon(d *v1beta1.RestateDeployment) bool {
	if d == nil || recently(d.CreationTimestamp.Time) {
		return a.history.background.mayForce
	}
	return isGoing(d) && (d.Spec.Restate.DeletePolicy == v1beta1.DeleteAbandon || recently(a.history.forcingAllowedAt))
}

func (w *world) noteCopyDeleted(name string) {
	for _, a := range w.apps {
		a.history.deletedCopies[name] = true
	}
}

// scalesToZero reports whether a change takes the last pod from a ReplicaSet.
func scalesToZero(change kubemodel.Change) bool {
	after, ok := change.After.(*appsv1.ReplicaSet)
	return ok && *after.Spec.Replicas == 0 && *change.Before.(*appsv1.ReplicaSet).Spec.Replicas > 0
}

func (a *app) wantsNoPods() bool {
	d := a.stored()
	return recently(a.history.scaledToZeroAt) || (d != nil && d.Spec.DesiredReplicas() == 0)
}

// Deregistering implements restatemodel.World.
func (w *world) Deregistering(server *restatemodel.Server, deployment restatemodel.Deployment) {
	v := w.versionAt(deployment.URL)
	w.checkDeploymentUnneeded(server, deployment, "the operator deregistered "+v.name)
	for _, invocation := range server.Unfinished() {
		if invocation.Pin == deployment.ID || invocation.Attempt == deployment.ID {
			w.ledger.writtenOff[invocation.ID] = true
		}
	}
}

func (w *world) checkUnneeded(server *restatemodel.Server, v version, action string) {
	// Versions are parked while their cluster is gone. One that is away may be about to be restored.
	if !w.answers(server) || w.cluster.recentlyDeleted(server) {
		return
	}
	for _, deployment := range server.Schema {
		if w.versionAt(deployment.URL) == v {
			w.checkDeploymentUnneeded(server, deployment, action)
		}
	}
}

// deletionState reports whether the operator may be deleting the app's versions, and whether by force.
func (a *app) deletionState() (deleting, forced bool) {
	d := a.stored()
	deleting = d == nil || isGoing(d)
	mayForce := recently(a.history.forcingAllowedAt) || (d != nil && allowsForcing(d))
	// A stand-in can still be at work in the moment after a new RestateDeployment has been created.
	inBackground := deleting || recently(d.CreationTimestamp.Time)
	forced = (deleting && mayForce) || (inBackground && a.history.background.mayForce)
	return deleting || (inBackground && a.history.background.isAskedFor), forced
}

func (w *world) checkDeploymentUnneeded(server *restatemodel.Server, deployment restatemodel.Deployment, action string) {
	a := w.versionAt(deployment.URL).app
	d := a.stored()
	deleting, forced := a.deletionState()
	if forced || w.ledger.writtenOff[deployment.ID] {
		return
	}

	serves := server.Schema.Serves(deployment.ID)
	for _, i := range server.Unfinished() {
		needs := i.Pin == deployment.ID || i.Attempt == deployment.ID
		if needs && time.Since(i.Since) > evidenceAge && !w.ledger.writtenOff[i.ID] {
			w.failf(KeepsWhatIsNeeded, "%s, although %s in %s is %s on it", action, i.ID, server.Name, i.Status)
		}
	}
	if deleting || len(serves) == 0 || a.home(d) != server || time.Since(server.WrittenAt) < evidenceAge {
		return
	}
	droppable := recently(a.history.routesDroppableAt) || d.Spec.Restate.RemovedServices == v1beta1.DrainRemovedServices
	if !droppable {
		w.failf(KeepsWhatIsNeeded, "%s, although %s routes %v to it", action, server.Name, serves)
	}
}

// writeOff notes that nothing is left of a version. Whatever is pinned to it now, or in a backup, is
// lost. If the operator has removed it, that was checked before.
func (w *world) writeOff(v version) {
	var schemas []restatemodel.Schema
	for _, server := range w.restates() {
		schemas = append(schemas, server.Schema)
	}
	for _, backup := range w.backups {
		schemas = append(schemas, backup.Schema)
	}
	for _, snapshot := range w.storage.stored {
		schemas = append(schemas, snapshot.Schema())
	}
	for _, deployment := range slices.Concat(schemas...) {
		if w.versionAt(deployment.URL) == v {
			w.ledger.writtenOff[deployment.ID] = true
		}
	}

	h := &v.app.history
	if h.served == v {
		h.served = version{}
	}
	if h.trial != nil && (h.trial.version == v || h.trial.previous == v) {
		h.trial = nil
	}
}

// noteRecordLost writes off what only a record knows of: the invocations that are being moved, and the
// settings that a rollback has yet to restore.
func (a *app) noteRecordLost() {
	for _, server := range a.restates() {
		a.writeOffMoves(server)
		a.noteSettingsChanged(server)
	}
	a.ledger.forgetSettingsNotes()
	a.writeOffSubscriptions()
}

func (w *world) writeOffMoves(server *restatemodel.Server) {
	for _, i := range server.Unfinished() {
		if i.Moved || (i.Status == restatemodel.Paused && !i.PausedByUser) {
			w.ledger.writtenOff[i.ID] = true
		}
	}
}

// noteRestateRestored forgets what was known of data that a Restate no longer has.
func (w *world) noteRestateRestored(server *restatemodel.Server) {
	w.writeOffMoves(server)
	w.writeOffSubscriptions()
	for _, a := range w.apps {
		a.noteSettingsChanged(server)
		if t := a.history.trial; t != nil && t.server == server && !t.failed {
			a.history.trial = nil
		}
	}
}

// workWithoutPods complains of an invocation whose version does not answer.
func (a *app) workWithoutPods() string {
	if a.active() == nil && !a.drainsInBackground() {
		return ""
	}
	for _, server := range a.restates() {
		if !a.answers(server) {
			continue
		}
		for _, i := range server.Unfinished() {
			deployment := server.Schema.ByID(i.Pin)
			if deployment == nil || a.ledger.writtenOff[i.Pin] {
				continue
			}
			if v := a.versionAt(deployment.URL); v.app == a && !v.serves() && !v.hindered() {
				return fmt.Sprintf("%s in %s is pinned to %s, which does not answer", i.ID, server.Name, v)
			}
		}
	}
	return ""
}

// serviceWithoutVersion complains of an app that has served, and whose calls now fail.
func (a *app) serviceWithoutVersion() string {
	d, served := a.active(), a.history.served
	if d == nil || isGoing(d) || served.app == nil || served.hindered() || !a.canRegister(d) || a.hasClaimAgainst(d) {
		return ""
	}
	latest := a.home(d).Schema.Latest(a.service)
	if latest == nil {
		return fmt.Sprintf("%s has served, and now Restate does not know %s. %s", served, a.service, verdictOf(d))
	}
	if v := a.versionAt(latest.URL); v.app == a && !v.serves() && (v.image() == "" || !v.hindered()) {
		return fmt.Sprintf("%s has served, and now Restate routes to %s, which does not answer. %s", served, v, verdictOf(d))
	}
	return ""
}

// canRegister reports whether the Restate that a spec names is fit to take a registration.
func (a *app) canRegister(d *v1beta1.RestateDeployment) bool {
	home := a.home(d)
	return a.answers(home) && (home.Name != clusterName || a.cluster.isReady())
}

func (a *app) hasConfig() bool {
	return kubemodel.Get[corev1.ConfigMap](a.api, a.namespace, configName) != nil
}
