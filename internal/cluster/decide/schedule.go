package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// checkSchedule is reported last, since the cluster serves all the same.
func checkSchedule(seen Observed) result.Result {
	if seen.Cluster.Spec.Backups != nil && seen.BackupsErr != nil {
		refusal := result.Stall(meta.ScheduleRefused, "spec.backups takes no backup: %v. "+
			"Apply the CRDs and the roles of this operator's release, or remove the field", seen.BackupsErr)
		return refusal.RequeueAfter(restoreRecheck)
	}
	return backup.CheckSchedule(seen.Cluster)
}

// followSchedule creates the backup that is due, and deletes those that have expired. A backup is created whatever
// the state of the nodes, so that one which cannot be taken fails where it is seen.
func followSchedule(seen Observed) (actions action.List) {
	cluster := seen.Cluster
	if cluster.Spec.Backups == nil || checkSchedule(seen).Blocks() || seen.StatefulSet == nil {
		return nil
	}
	isStopped := ptr.Deref(cluster.Spec.Compute.Replicas, 1) == 0
	if due := dueTime(seen); !due.IsZero() && !isStopped && !isScheduled(seen, due) {
		scheduled := backup.Scheduled(cluster, due)
		actions = action.List{
			action.Create{Object: scheduled}, action.Normal(meta.BackupScheduled, "Created RestateBackup %s", scheduled.Name),
		}
	}
	for _, b := range backup.Expired(cluster, seen.Backups) {
		if backup.RestoringFrom(b, seen.Clusters) != "" {
			continue
		}
		// Until now its policy was Retain, so that nothing but its expiry could take the snapshots.
		policy := action.EditLocked(b, func(b *v1alpha1.RestateBackup) { b.Spec.DeletionPolicy = v1.Delete })
		expired := action.Normal(meta.BackupExpired, "Deleted RestateBackup %s with its snapshots", b.Name)
		actions = slices.Concat(actions, action.List{action.Confirm{}}, policy)
		actions = append(actions, action.Delete{Object: b}, expired)
	}
	return actions
}

// dueTime is zero unless status has announced the time. So no backup is taken for a time before the schedule was
// committed, and one that a person has deleted is not taken again.
func dueTime(seen Observed) time.Time {
	due, status := backup.DueTime(seen.Cluster, seen.Now), seen.Cluster.Status.Backups
	if status == nil || status.NextAt == nil || status.NextAt.After(due) {
		return time.Time{}
	}
	return due
}

func isScheduled(seen Observed, due time.Time) bool {
	name := backup.Scheduled(seen.Cluster, due).Name
	return slices.ContainsFunc(seen.Backups, func(b *v1alpha1.RestateBackup) bool { return b.Name == name })
}

func reportBackups(draft *v1.RestateCluster, seen Observed) {
	status := v1.BackupsStatus{LastScheduledAt: ptr.Deref(draft.Status.Backups, v1.BackupsStatus{}).LastScheduledAt}
	next := backup.NextTime(seen.Cluster, seen.Now)
	if due := dueTime(seen); !due.IsZero() && isScheduled(seen, due) {
		status.LastScheduledAt = new(metav1.NewTime(due))
	} else if !due.IsZero() {
		// It stays the next time until its backup is seen, so that a creation which fails is tried again.
		next = due
	}
	if !next.IsZero() {
		status.NextAt = new(metav1.NewTime(next))
	}
	if newest := backup.Newest(seen.ownBackups()); newest != nil {
		status.LastCompleted, status.LastCompletedAt = newest.Name, &newest.Spec.Contents.TakenAt
	}
	draft.Status.Backups = nil
	if status != (v1.BackupsStatus{}) {
		draft.Status.Backups = &status
	}

	ended := backup.Ended(seen.Cluster, seen.Backups)
	if len(ended) == 0 || seen.Cluster.Spec.Backups == nil {
		conditions.Delete(draft, meta.BackedUpCondition)
		return
	}
	condition := kube.Condition{
		Type: meta.BackedUpCondition, Holds: true, Reason: meta.BackupCompleted,
		Message: "RestateBackup " + ended[0].Name + " has completed",
	}
	if backup.HasFailed(ended[0]) {
		condition.Holds, condition.Reason = false, meta.BackupFailed
		condition.Message = fmt.Sprintf("RestateBackup %s has failed. %s",
			ended[0].Name, conditions.GetMessage(ended[0], meta.ReadyCondition))
	}
	kube.SetCondition(draft, condition, seen.Now)
}
