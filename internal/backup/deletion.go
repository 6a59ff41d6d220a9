package backup

import (
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Deletion returns the plan for a terminating RestateBackup.
func Deletion(seen Observed) Plan {
	b, actions := seen.Backup, append(action.List{action.Confirm{}}, seen.startNodes()...)
	if b.Spec.Contents != nil && b.Spec.DeletionPolicy != v1.Delete {
		kept := action.Normal(meta.DataRetained,
			"Kept the snapshots. kubectl get volumesnapshotcontents -l %s lists them", labels.FormatLabels(ContentLabels(b)))
		return plan(seen, b.Status.Phase, result.Ready(meta.DataRetained, "The snapshots are kept"), append(actions, kept)...)
	}
	if other := sharerOf(seen); other != "" {
		kept := action.Warning(meta.DataRetained, "Kept the snapshots, because RestateBackup %s stands for them too", other)
		return plan(seen, b.Status.Phase, result.Ready(meta.DataRetained, "%s", kept.Note), append(actions, kept)...)
	}
	if cluster := RestoringFrom(b, seen.Clusters); cluster != "" && b.Spec.Contents != nil {
		waiting := result.Wait(meta.Restoring,
			"RestateCluster %s is being restored from this backup. Wait for that, or delete the cluster", cluster)
		return plan(seen, b.Status.Phase, waiting.RequeueAfter(slowPollInterval), actions...)
	}
	// Without Kubernetes' snapshot CRDs there is no snapshot that could be deleted.
	if unread := result.Of(seen.SnapshotsErr); unread.Blocks() && unread.Reason != meta.APINotInstalled {
		return plan(seen, b.Status.Phase, unread, actions...)
	}
	deleted := result.Ready(meta.DataDeleted, "The snapshots are deleted")
	return plan(seen, b.Status.Phase, deleted, append(actions, deleteSnapshots(seen)...)...)
}

// sharerOf names another backup that has one of this one's snapshots, as a copy from Git does, or gives "".
func sharerOf(seen Observed) string {
	for _, other := range seen.Backups {
		isShared := func(content *snapshotv1.VolumeSnapshotContent) bool { return Owns(other, content) }
		stays := other.DeletionTimestamp == nil || other.Spec.DeletionPolicy != v1.Delete
		if other.UID != seen.Backup.UID && stays && slices.ContainsFunc(seen.Contents, isShared) {
			return other.Name
		}
	}
	return ""
}
