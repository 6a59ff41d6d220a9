package sim

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// downtimeMargin is enough for a reconcile whose calls to the nodes time out.
const downtimeMargin = 10 * time.Second

// outage lasts from when a backup stops the nodes until their pods exist again.
type outage struct {
	backup   string
	until    time.Time
	template corev1.PodTemplateSpec
}

// checkBackupChange judges each write that stops or starts the nodes for a backup, or that changes what backups hold.
func (w *world) checkBackupChange(change kubemodel.Change) {
	switch before := change.Before.(type) {
	case *appsv1.StatefulSet:
		after, _ := change.After.(*appsv1.StatefulSet)
		w.followOutage(before, after)
	case *v1alpha1.RestateBackup:
		after, _ := change.After.(*v1alpha1.RestateBackup)
		if after != nil && before.Spec.Contents == nil && after.Spec.Contents != nil && !isGoing(after) {
			w.checkContents(after)
		}
		if !isGoing(before) && (after == nil || isGoing(after)) {
			w.checkBackupDeletion(before, change.Actor)
		}
	case *v1alpha1.RestateVersion:
		if change.Actor == kubemodel.Operator && !isGoing(before) && (change.After == nil || isGoing(change.After)) {
			w.checkNoBackupLists(w.versionNamed(before.Name))
		}
	}
}

func (w *world) followOutage(before, after *appsv1.StatefulSet) {
	l := &w.ledger
	switch stop := backup.StopOf(after); {
	case after == nil:
		l.outage = nil
	case stop != nil && stop.EndedAt == nil && *before.Spec.Replicas > 0 && *after.Spec.Replicas == 0:
		// A schedule stops the nodes with no event of the story.
		l.lastEvent = time.Now()
		l.outage = &outage{backup: stop.Backup, until: time.Now(), template: before.Spec.Template}
		if b := w.backupNamed(stop.Backup); b != nil {
			l.outage.until = time.Now().Add(b.Spec.MaxDowntime.Value())
		}
	case l.outage == nil:
	// A webhook can change other parts of the template at any write.
	case !same(after.Spec.Template.Spec.Containers, l.outage.template.Spec.Containers),
		!same(after.Spec.Template.Annotations, l.outage.template.Annotations):
		w.failf(StopsBriefly, "the nodes get another template while %s has them stopped", l.outage.backup)
	case *after.Spec.Replicas > 0 && after.Status.Replicas > 0 && after.Status.ObservedGeneration == after.Generation:
		l.outage, l.lastEvent = nil, time.Now()
	}
}

// checkDowntime allows for no fault but those that keep the operator from the API server.
func (w *world) checkDowntime() {
	stopped, set, f := w.ledger.outage, w.cluster.statefulSet(), &w.faults
	if stopped == nil || w.operator == nil || *set.Spec.Replicas > 0 {
		return
	}
	due := stopped.until
	for _, excuse := range []time.Time{f.operatorStarted, f.callsFail.End(), f.repliesLost.End(), w.api.WatchLag.End()} {
		due = later(due, excuse)
	}
	if time.Since(due) > downtimeMargin {
		w.failf(StopsBriefly, "the nodes are still stopped for %s, %v after its maxDowntime. %s",
			stopped.backup, time.Since(stopped.until), w.cluster.verdict())
	}
}

func (w *world) checkContents(b *v1alpha1.RestateBackup) {
	volumes := b.Spec.Contents.Volumes
	for _, volume := range volumes {
		cut := w.storage.stored[volume.SnapshotHandle]
		switch {
		case cut == nil:
			w.failf(BackupsAreWhole, "%s lists %s, which the storage does not have", b.Name, volume.SnapshotHandle)
			return
		case len(volumes) > 1 && (cut.running != "" || cut.Starts != w.storage.stored[volumes[0].SnapshotHandle].Starts):
			w.failf(BackupsAreWhole, "%s lists %s, at or before whose cut a node ran: %q", b.Name, volume.SnapshotHandle, cut.running)
		}
		cut.listedAt = time.Now()
	}
}

func (w *world) checkBackupDeletion(b *v1alpha1.RestateBackup, actor kubemodel.Actor) {
	if b.Spec.Contents == nil {
		return
	}
	for _, volume := range b.Spec.Contents.Volumes {
		if cut := w.storage.stored[volume.SnapshotHandle]; cut != nil {
			cut.isGivenUp = b.Spec.DeletionPolicy == v1.Delete
		}
	}
	switch {
	case actor != kubemodel.Operator:
		w.ledger.backupDeletedAt = time.Now()
	case isCompleted(b) && w.newestBackup() == nil && !recently(w.ledger.backupDeletedAt):
		w.failf(KeepsBackups, "the operator deletes %s, which is the last completed backup", b.Name)
	}
}

func (w *world) checkNoBackupLists(v version) {
	if deleting, _ := v.app.deletionState(); deleting {
		return
	}
	isIt := func(listed v1alpha1.BackupVersion) bool { return listed.Name == v.name }
	for _, b := range w.backupsByAge() {
		contents := b.Spec.Contents
		if contents != nil && !isGoing(b) && slices.ContainsFunc(contents.Versions, isIt) && !w.api.WatchLag.IsOpen() {
			w.failf(KeepsBackups, "the operator removes %s, which %s lists", v, b.Name)
		}
	}
}
