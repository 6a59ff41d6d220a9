package backup

import (
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// stopTimeout is how long the stop may follow the attempt. They are two writes of one reconcile.
	stopTimeout = 15 * time.Second
)

// take waits for the nodes to stop, has their snapshots cut, and notes what the backup holds.
func take(seen Observed) Plan {
	b := seen.Backup
	if broken := checkAttempt(seen); broken != "" {
		return fail(seen, "%s", broken)
	}
	next := stoppedPollInterval
	if !b.Spec.Attempt.StopsNodes() {
		next = time.Second
	}
	if seen.SnapshotsErr != nil {
		return plan(seen, b.Status.Phase, result.Of(seen.SnapshotsErr).RequeueAfter(next))
	}
	if b.Spec.Attempt.StopsNodes() && !haveStopped(seen) {
		stopping := result.Wait(meta.BackingUp, "Waiting for the nodes of RestateCluster %s to stop", b.Spec.Cluster)
		return plan(seen, v1alpha1.BackupStopping, stopping.RequeueAfter(next))
	}

	var actions action.List
	for _, content := range seen.Contents {
		actions = append(actions, retain(b, content)...)
	}
	if contents := ContentsOf(seen); contents != nil {
		contents.Versions = versionsIn(b, seen.Records)
		// The nodes start only once this is stored. Until then, their being stopped is what vouches for the snapshots.
		actions = append(actions, action.Edit(b, func(b *v1alpha1.RestateBackup) { b.Spec.Contents = contents })...)
		return plan(seen, v1alpha1.BackupCutting, result.KeepStatus().Requeue(), append(actions, seen.startNodes()...)...)
	}
	for _, wanted := range VolumeSnapshots(b) {
		if seen.snapshot(wanted.Name) == nil {
			actions = append(actions, action.Create{Object: wanted})
		}
	}
	cutting := result.Wait(meta.BackingUp, "Waiting for the storage to cut the snapshots")
	return plan(seen, v1alpha1.BackupCutting, cutting.RequeueAfter(next), actions...)
}

func haveStopped(seen Observed) bool {
	set := seen.StatefulSet
	return seen.stop() != nil && set.Status.ObservedGeneration == set.Generation && len(seen.Pods) == 0
}

// checkAttempt says why an attempt can no longer give a good backup, or gives "".
func checkAttempt(seen Observed) string {
	for _, snapshot := range seen.Snapshots {
		if snapshot.Status != nil && errorIn(snapshot.Status.Error) != "" {
			return fmt.Sprintf("%s has failed: %s", kube.Describe(snapshot), errorIn(snapshot.Status.Error))
		}
	}
	attempt, set := seen.Backup.Spec.Attempt, seen.StatefulSet
	switch {
	case set == nil:
		return "The cluster's StatefulSet was deleted before the snapshots were cut"
	case attempt.StopsNodes():
		return checkStop(seen)
	case *set.Spec.Replicas > 1:
		return "The cluster grew before the snapshot of its one node was cut"
	case seen.Now.Sub(attempt.StartedAt.Time) >= cutTimeout:
		return fmt.Sprintf("The snapshot was not cut within %s. %s", cutTimeout, adviseOnDriver)
	}
	return ""
}

const adviseOnDriver = "Check that the snapshot controller and the CSI driver run"

func checkStop(seen Observed) string {
	b, stop := seen.Backup, seen.stop()
	// Now is from before the reads, so the cluster's controller may have ended the stop at its deadline since.
	isOverdue := stop != nil &&
		(!seen.Now.Before(stop.Until.Time) || (stop.EndedAt != nil && !stop.EndedAt.Before(&stop.Until)))
	switch {
	case stop == nil && seen.Now.Sub(b.Spec.Attempt.StartedAt.Time) < stopTimeout:
		return ""
	case stop == nil:
		return "The operator was interrupted, and the nodes are not stopped for this backup"
	case isOverdue && len(seen.Snapshots) == 0:
		return fmt.Sprintf("No snapshot was begun within the maxDowntime of %s, because the nodes had not stopped or the "+
			"operator was down. The nodes were started again. Raise maxDowntime", b.Spec.MaxDowntime)
	case isOverdue:
		return fmt.Sprintf("The snapshots were not seen to be cut within the maxDowntime of %s. "+
			"The nodes were started again. %s, or raise maxDowntime", b.Spec.MaxDowntime, adviseOnDriver)
	case stop.EndedAt != nil || seen.StatefulSet.Generation != stop.Generation:
		return "The StatefulSet was changed before the snapshots were cut, so a node may have run"
	}
	// A node writes its partitions to its volume as it stops, which is why a backup needs no trimmed log record. Only a
	// stop that is seen to end within the grace period shows that no node was killed before it could.
	grace := time.Duration(ptr.Deref(seen.StatefulSet.Spec.Template.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	isLate := len(seen.Snapshots) == 0 && seen.Now.Sub(b.Spec.Attempt.StartedAt.Time) >= grace
	if isLate && b.Spec.Attempt.Source.SnapshotDestination != "" {
		return "The nodes were not seen to stop within their grace period, so a volume may lack data that is only in the " +
			"snapshot store. Raise spec.compute.terminationGracePeriodSeconds"
	}
	return ""
}

func (o Observed) snapshot(name string) *snapshotv1.VolumeSnapshot {
	at := slices.IndexFunc(o.Snapshots, func(snapshot *snapshotv1.VolumeSnapshot) bool { return snapshot.Name == name })
	if at < 0 {
		return nil
	}
	return o.Snapshots[at]
}

// ContentsOf returns what a backup that is being taken holds, except for its versions. It is nil until each snapshot
// is cut.
func ContentsOf(seen Observed) *v1alpha1.BackupContents {
	if !IsBeingTaken(seen.Backup) || seen.StatefulSet == nil {
		return nil
	}
	contents := &v1alpha1.BackupContents{Source: seen.Backup.Spec.Attempt.Source}
	// A single node may have been upgraded meanwhile.
	running := nodes.VersionOf(build.ImageOf(seen.StatefulSet.Spec.Template.Spec))
	contents.Source.RestateVersion = nodes.Newer(contents.Source.RestateVersion, running)
	for _, snapshot := range VolumeSnapshots(seen.Backup) {
		at := slices.IndexFunc(seen.Contents, func(content *snapshotv1.VolumeSnapshotContent) bool {
			return content.Spec.VolumeSnapshotRef.Name == snapshot.Name
		})
		if at < 0 {
			return nil
		}
		content := seen.Contents[at]
		status := statusOf(content)
		if status.CreationTime == nil || handleOf(content) == "" {
			return nil
		}
		if cut := time.Unix(0, *status.CreationTime); cut.After(contents.TakenAt.Time) {
			contents.TakenAt = metav1.NewTime(cut)
		}
		contents.Volumes = append(contents.Volumes, v1alpha1.BackupVolume{
			Driver: content.Spec.Driver, SnapshotHandle: handleOf(content), SizeBytes: ptr.Deref(status.RestoreSize, 0),
		})
	}
	return contents
}
