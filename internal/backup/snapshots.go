package backup

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// ContentLabels returns the labels by which a backup finds its VolumeSnapshotContents. A name can be too long for a
// label, and a UID would not outlast a restore of the objects.
func ContentLabels(b *v1alpha1.RestateBackup) map[string]string {
	return map[string]string{meta.BackupLabel: digest(b.Name)}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// VolumeSnapshots returns the snapshots that an attempt takes, by node. Their names differ for each attempt, so that
// none from an earlier backup of the same name is mistaken for one of them.
func VolumeSnapshots(b *v1alpha1.RestateBackup) (all []*snapshotv1.VolumeSnapshot) {
	if b.Spec.Attempt == nil {
		return nil
	}
	for ordinal := range b.Spec.Attempt.Source.Nodes {
		snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{
			Namespace: b.Spec.Cluster, Labels: ContentLabels(b),
			Name: fmt.Sprintf("%s-%d-%d", b.Name, b.Spec.Attempt.StartedAt.Unix(), ordinal),
		}}
		snapshot.Spec.Source.PersistentVolumeClaimName = new(build.ClaimName(ordinal))
		snapshot.Spec.VolumeSnapshotClassName = classOf(b)
		all = append(all, snapshot)
	}
	return all
}

func classOf(b *v1alpha1.RestateBackup) *string {
	if b.Spec.VolumeSnapshotClassName == "" {
		return nil
	}
	return new(b.Spec.VolumeSnapshotClassName)
}

// Content returns a VolumeSnapshotContent for a snapshot that exists in the storage. Only the VolumeSnapshot of that
// name in a namespace can bind it. Deleting either leaves the snapshot itself.
func Content(
	b *v1alpha1.RestateBackup, volume v1alpha1.BackupVolume, namespace, name string,
) *snapshotv1.VolumeSnapshotContent {
	return &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: volume.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentRetain, VolumeSnapshotClassName: classOf(b),
			Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: new(volume.SnapshotHandle)},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: namespace, Name: name},
		},
	}
}

// importedContent lets the CSI driver say whether a snapshot exists, and lets the backup delete it later.
func importedContent(b *v1alpha1.RestateBackup, volume v1alpha1.BackupVolume) *snapshotv1.VolumeSnapshotContent {
	content := Content(b, volume, b.Spec.Cluster, b.Name+"-"+digest(volume.Driver+" "+volume.SnapshotHandle))
	content.Labels = ContentLabels(b)
	return content
}

// statusOf returns a status that can be read, also for a content that is new.
func statusOf(content *snapshotv1.VolumeSnapshotContent) snapshotv1.VolumeSnapshotContentStatus {
	if content.Status == nil {
		return snapshotv1.VolumeSnapshotContentStatus{}
	}
	return *content.Status
}

func handleOf(content *snapshotv1.VolumeSnapshotContent) string {
	return ptr.Deref(cmp.Or(content.Spec.Source.SnapshotHandle, statusOf(content).SnapshotHandle), "")
}

// Owns reports whether a content with a backup's labels is really its own. An earlier backup of the same name may have
// left some, and those must not be deleted with this one.
func Owns(b *v1alpha1.RestateBackup, content *snapshotv1.VolumeSnapshotContent) bool {
	if b.Spec.Contents != nil {
		return slices.ContainsFunc(b.Spec.Contents.Volumes, func(volume v1alpha1.BackupVolume) bool {
			return volume.SnapshotHandle == handleOf(content)
		})
	}
	return slices.ContainsFunc(VolumeSnapshots(b), func(snapshot *snapshotv1.VolumeSnapshot) bool {
		return snapshot.Name == content.Spec.VolumeSnapshotRef.Name
	})
}

// errorIn returns the storage's words, or "". The snapshot controller reports its own lost races there too.
func errorIn(failure *snapshotv1.VolumeSnapshotError) string {
	if failure == nil || strings.Contains(ptr.Deref(failure.Message, ""), "the object has been modified") {
		return ""
	}
	return strings.TrimSuffix(ptr.Deref(failure.Message, "it gives no cause"), ".")
}

// ErrorOf returns why the CSI driver cannot use a content's snapshot, or "".
func ErrorOf(content *snapshotv1.VolumeSnapshotContent) string {
	if isReady(content) {
		return ""
	}
	return errorIn(statusOf(content).Error)
}

func isReady(content *snapshotv1.VolumeSnapshotContent) bool {
	return ptr.Deref(statusOf(content).ReadyToUse, false)
}

// retain keeps a snapshot from being deleted with its namespace, whatever its class says.
func retain(b *v1alpha1.RestateBackup, content *snapshotv1.VolumeSnapshotContent) action.List {
	return action.Edit(content, func(content *snapshotv1.VolumeSnapshotContent) {
		content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
		content.Labels = inherit.Merge(content.Labels, ContentLabels(b))
	})
}

// deleteSnapshots removes a backup's snapshots from the storage. The policy comes first, since under Retain the
// objects would go and leave the snapshots behind.
func deleteSnapshots(seen Observed) (actions action.List) {
	for _, content := range seen.Contents {
		actions = append(actions, action.Edit(content, func(content *snapshotv1.VolumeSnapshotContent) {
			content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete
		})...)
	}
	for _, snapshot := range seen.Snapshots {
		actions = append(actions, action.Delete{Object: snapshot})
	}
	for _, content := range seen.Contents {
		actions = append(actions, action.Delete{Object: content})
	}
	return actions
}
