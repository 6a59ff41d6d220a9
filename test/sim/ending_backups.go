package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// putOffSchedule keeps a schedule, but with a time that no story reaches, so that the operator can fall silent.
func (c *clusterRepo) putOffSchedule() {
	if c.wanted().Spec.Backups != nil {
		c.commit(setting("spec.backups", `{schedule: "0 0 1 7 *", maxDowntime: 2m}`))
	}
}

// followAdviceOnRestore puts right what commits have changed since a restore was asked for.
func (c *clusterRepo) followAdviceOnRestore() {
	restore, stored := c.wanted().Spec.Restore, c.stored()
	if restore == nil || stored == nil || isGoing(stored) || stored.Status.ObservedGeneration != stored.Generation {
		return
	}
	reason := meta.Reason(conditions.GetReason(stored, meta.ReadyCondition))
	switch from := c.backupNamed(restore.From); {
	case reason == meta.TooFewNodes:
		c.commit(setting("spec.compute.replicas", fmt.Sprint(stored.Spec.Cluster.Replication)))
	case reason != meta.RestoreRefused && reason != meta.BackupNotFound:
	case from == nil:
		c.startAfresh()
	case strings.Contains(c.verdict(), "cannot open RestateBackup"):
		c.commit(setting("spec.cluster.skipVersionCheck", "true"))
	default:
		c.restoreFrom(from)
	}
}

// deleteRefusedBackups spares the ending the wait until each of them fails, which is a write.
func (w *world) deleteRefusedBackups() {
	for _, b := range w.backupsByAge() {
		if conditions.GetReason(b, meta.ReadyCondition) == string(meta.BackupRefused) && !isGoing(b) {
			w.deleteBackup(b, v1.Delete)
		}
	}
}

// unfinishedBackup complains of a backup that has neither completed nor failed.
func (w *world) unfinishedBackup() string {
	for _, b := range w.backupsByAge() {
		if isGoing(b) || (!kube.IsReady(b) && b.Status.Phase != v1alpha1.BackupFailed) {
			return fmt.Sprintf("%s has not ended. %s", b.Name, verdictOf(b))
		}
	}
	return ""
}

// deleteBackups is for a cluster that is gone. Only the snapshots of backups that were deleted under Retain may stay.
func (w *world) deleteBackups() {
	w.cluster.manifest = w.cluster.manifest.merged(setting("spec.restore", "null"))
	all := w.backupsByAge()
	for _, b := range all {
		w.deleteBackup(b, v1.Delete)
	}
	if len(all) == 0 && len(w.storage.stored) == 0 {
		return
	}
	w.await(NoLeaks, func() {}, func() string {
		if left := w.backupsByAge(); len(left) > 0 {
			return fmt.Sprintf("%s is still there. %s", left[0].Name, verdictOf(left[0]))
		}
		for _, handle := range slices.Sorted(maps.Keys(w.storage.stored)) {
			if cut := w.storage.stored[handle]; cut.listedAt.IsZero() || cut.isGivenUp {
				return "the storage still has the snapshot " + handle
			}
		}
		return ""
	})
}
