// Package backup decides how a RestateBackup is taken, kept and deleted. Its functions hold no client.
//
// Two controllers share the work. That of the RestateCluster knows when the cluster is whole and idle. It notes the
// attempt in the backup, and stops the nodes. That of the RestateBackup does the rest, and starts the nodes again.
// A Stop on the StatefulSet is all that passes between them.
package backup

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// startTimeout is how long a backup waits for its cluster. An outage must not come hours after it was asked for.
	startTimeout = 10 * time.Minute
	// cutTimeout is how long the snapshot of a running node may take to be cut.
	cutTimeout = 10 * time.Minute
)

// CheckRequest stalls a backup that cannot be taken of a number of nodes.
func CheckRequest(b *v1alpha1.RestateBackup, nodes int32) result.Result {
	if b.Spec.Contents == nil && nodes > 1 && b.Spec.MaxDowntime.Value() == 0 {
		return result.Stall(meta.BackupRefused, needsDowntime+"spec.maxDowntime, such as 2m", b.Spec.Cluster, nodes)
	}
	return result.Result{}
}

const needsDowntime = "RestateCluster %s has %d nodes, which must be stopped until their snapshots are cut. " +
	"Say how long that may take in "

// keepsMetadataElsewhere explains why a cluster's volumes are no backup of it.
const keepsMetadataElsewhere = "RestateCluster %s keeps its metadata in an external store, so its volumes are no " +
	"backup. Stop the cluster, and back up its volumes and that store together"

// MayStart reports whether a backup waits for nothing but its cluster. Its own controller has then found that it can
// take snapshots, so no node is stopped for a backup that nobody would finish.
func MayStart(b *v1alpha1.RestateBackup, nodes int32, now time.Time) bool {
	isPending := b.Spec.Attempt == nil && b.Spec.Contents == nil && !HasFailed(b) &&
		b.Status.ObservedGeneration == b.Generation &&
		conditions.GetReason(b, meta.ReadyCondition) == string(meta.BackupPending)
	isInTime := b.Status.StartBefore != nil && now.Before(b.Status.StartBefore.Time)
	return isPending && isInTime && b.DeletionTimestamp == nil && !meta.Suspended(b) && !CheckRequest(b, nodes).Blocks()
}

// IsBeingTaken reports whether a backup has begun, and its snapshots are not cut yet.
func IsBeingTaken(b *v1alpha1.RestateBackup) bool {
	return b.Spec.Attempt != nil && b.Spec.Contents == nil && !HasFailed(b) && b.DeletionTimestamp == nil
}

// HasFailed reports whether a backup has ended without snapshots. A new spec revives one that never began.
func HasFailed(b *v1alpha1.RestateBackup) bool {
	if b.Spec.Attempt == nil {
		// This is no matter for status alone. Restored without that, an old request would stop the nodes.
		return b.Spec.Contents == nil && b.Annotations[meta.GivenUpAnnotation] == specDigest(b)
	}
	return b.Spec.Contents == nil && b.Status.Phase == v1alpha1.BackupFailed
}

func specDigest(b *v1alpha1.RestateBackup) string {
	return digest(fmt.Sprint(b.Spec.Cluster, b.Spec.BackupOptions))
}

// IsCompleted reports whether a cluster can be restored from a backup.
func IsCompleted(b *v1alpha1.RestateBackup) bool {
	return b.Spec.Contents != nil && b.Status.Phase == v1alpha1.BackupCompleted && b.DeletionTimestamp == nil
}

// Of returns the backups that name a cluster.
func Of(cluster string, all []*v1alpha1.RestateBackup) []*v1alpha1.RestateBackup {
	return slices.DeleteFunc(slices.Clone(all), func(b *v1alpha1.RestateBackup) bool { return b.Spec.Cluster != cluster })
}

// Newest returns the completed backup that was taken last, or nil.
func Newest(all []*v1alpha1.RestateBackup) (newest *v1alpha1.RestateBackup) {
	for _, b := range all {
		if IsCompleted(b) && (newest == nil || newest.Spec.Contents.TakenAt.Before(&b.Spec.Contents.TakenAt)) {
			newest = b
		}
	}
	return newest
}

// RestoringFrom names a cluster that is still being restored from a backup, or gives "".
func RestoringFrom(b *v1alpha1.RestateBackup, clusters []*v1.RestateCluster) string {
	for _, c := range clusters {
		isDone := c.Status.Restore != nil && c.Status.Restore.Completed
		if c.Spec.Restore != nil && c.Spec.Restore.From == b.Name && !isDone {
			return c.Name
		}
	}
	return ""
}
