package decide

import (
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ownBackups returns the backups that were taken of a cluster of this name, or are to be.
func (o Observed) ownBackups() []*v1alpha1.RestateBackup { return backup.Of(o.Cluster.Name, o.Backups) }

// holdForBackup keeps everything else from the StatefulSet while a backup has its nodes stopped. The backup's own
// controller starts them again. This does so too if that is late, so that neither alone can keep them down.
func holdForBackup(seen Observed) step {
	stop := backup.StopOf(seen.StatefulSet)
	if stop == nil {
		return step{}
	}
	at := slices.IndexFunc(seen.Backups, func(b *v1alpha1.RestateBackup) bool { return b.UID == stop.UID })
	starting := result.Wait(meta.BackingUp, "The nodes are starting again after RestateBackup %s", stop.Backup)
	switch {
	case stop.EndedAt == nil && (at < 0 || backup.HasFailed(seen.Backups[at]) || !seen.Now.Before(stop.Until.Time)):
		return blocked(starting, backup.StartNodes(seen.StatefulSet, seen.Now)...)
	case stop.EndedAt == nil:
		stopped := result.Expect(meta.BackingUp, "The nodes are stopped for RestateBackup %s, until %s at the latest",
			stop.Backup, stop.Until.UTC().Format(time.RFC3339))
		return blocked(stopped.RequeueAfter(stop.Until.Sub(seen.Now)))
	case servesAgain(seen.Nodes):
		var actions action.List
		if at >= 0 && seen.Backups[at].Spec.Attempt != nil && seen.Backups[at].Spec.Attempt.ServingAt == nil {
			actions = action.Edit(seen.Backups[at], func(b *v1alpha1.RestateBackup) {
				b.Spec.Attempt.ServingAt = new(metav1.NewTime(seen.Now))
			})
		}
		return blocked(starting, append(actions, action.SetAnnotation(seen.StatefulSet, meta.BackupStopAnnotation, "")...)...)
	case stop.Holds(seen.Now):
		return blocked(starting.RequeueAfter(fastPollInterval))
	}
	return step{}
}

// servesAgain reports whether a call would be answered. That takes a ready pod behind the Service.
func servesAgain(cluster nodes.Cluster) bool {
	partitions := cluster.Partitions()
	isDown := func(p nodes.Pod) bool { return !p.Running }
	isReady := func(p nodes.Pod) bool { return p.Ready }
	return partitions.Total > 0 && partitions.Available == partitions.Total &&
		!slices.ContainsFunc(cluster.Pods, isDown) && slices.ContainsFunc(cluster.Pods, isReady)
}

// beginBackup is for a cluster that is whole, and has nothing else to do. It takes one backup at a time.
func beginBackup(seen Observed, state nodes.State) step {
	own := seen.ownBackups()
	waiting := slices.DeleteFunc(slices.Clone(own), func(b *v1alpha1.RestateBackup) bool {
		return !backup.MayStart(b, state.Live, seen.Now)
	})
	if len(waiting) == 0 || state.Live == 0 || slices.ContainsFunc(own, backup.IsBeingTaken) {
		return step{}
	}
	if state.Live > 1 && (state.Survey == nil || state.Steady < nodes.Settle) {
		// Only Restate can say that several nodes are whole, and a second survey must agree.
		return step{result: result.Result{After: fastPollInterval}}
	}

	source := seen.Builder().Source()
	source.Nodes, source.Partitions = state.Live, state.Partitions().Total
	if state.Survey != nil {
		source.Replication = state.Survey.PartitionReplication
	}
	for _, claim := range seen.volumes() {
		source.RestateVersion = nodes.Newer(source.RestateVersion, newestVersion(seen, claim))
	}
	next := slices.MinFunc(waiting, func(a, b *v1alpha1.RestateBackup) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	actions := append(action.List{action.Confirm{}}, backup.Begin(next, source, seen.StatefulSet, seen.Now)...)
	if state.Live == 1 {
		return do(actions...)
	}
	stopping := action.Normal(meta.BackingUp, "Stopping the nodes for RestateBackup %s", next.Name)
	return blocked(result.Wait(meta.BackingUp, "%s", stopping.Note), append(actions, stopping)...)
}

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
	if due := backup.DueTime(cluster, seen.Now); !due.IsZero() && !isStopped && lastScheduled(seen).Before(due) {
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
		actions = slices.Concat(actions, action.List{action.Confirm{}}, policy, action.List{action.Delete{Object: b}, expired})
	}
	return actions
}

// lastScheduled also goes by status, so that a backup which a person has deleted is not taken again.
func lastScheduled(seen Observed) time.Time {
	if due := backup.DueTime(seen.Cluster, seen.Now); !due.IsZero() {
		name := backup.Scheduled(seen.Cluster, due).Name
		if slices.ContainsFunc(seen.Backups, func(b *v1alpha1.RestateBackup) bool { return b.Name == name }) {
			return due
		}
	}
	if status := seen.Cluster.Status.Backups; status != nil && status.LastScheduledAt != nil {
		return status.LastScheduledAt.Time
	}
	return time.Time{}
}

func reportBackups(draft *v1.RestateCluster, seen Observed) {
	timeOf := func(at time.Time) *metav1.Time {
		if at.IsZero() {
			return nil
		}
		return new(metav1.NewTime(at))
	}
	status := v1.BackupsStatus{
		LastScheduledAt: timeOf(lastScheduled(seen)), NextAt: timeOf(backup.NextTime(seen.Cluster, seen.Now)),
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
		condition.Message = "RestateBackup " + ended[0].Name + " has failed. " + conditions.GetMessage(ended[0], meta.ReadyCondition)
	}
	kube.SetCondition(draft, condition, seen.Now)
}
