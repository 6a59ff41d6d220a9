package decide

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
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
