//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// syncContent is the CSI driver with its sidecar. It cuts, finds and removes the stored copy of a content.
func (b *Bed) syncContent(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	if content.DeletionTimestamp != nil {
		return b.finalizeContent(ctx, content)
	}
	if err := b.addFinalizers(ctx, content, contentFinalizer); err != nil {
		return err
	}
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	if ptr.Deref(status.ReadyToUse, false) {
		return nil
	}
	isPreProvisioned := content.Spec.Source.SnapshotHandle != nil
	stored, err := b.snapshots.find(snapshotHandle(content))
	if err != nil && !isPreProvisioned {
		stored, err = b.cutContent(ctx, content)
	}
	if errors.Is(err, errSnapshotsHeld) {
		return nil
	}
	// A new snapshot is reported as cut first and as ready in the next round, as with a driver that uploads it.
	status.ReadyToUse = new(err == nil && (isPreProvisioned || status.CreationTime != nil))
	status.Error = snapshotError(status.Error, err)
	if err == nil {
		status.SnapshotHandle, status.CreationTime, status.RestoreSize = new(snapshotHandle(content)), new(stored.cutAt.UnixNano()), &stored.size
	}
	if equality.Semantic.DeepEqual(&status, content.Status) {
		return nil
	}
	content.Status = &status
	return b.Client.Status().Update(ctx, content)
}

// snapshotHandle follows from the spec, so that a lost write of the status neither repeats a cut nor leaks a copy.
func snapshotHandle(content *snapshotv1.VolumeSnapshotContent) string {
	return ptr.Deref(content.Spec.Source.SnapshotHandle, "snap-"+strings.TrimPrefix(content.Name, "snapcontent-"))
}

func (b *Bed) cutContent(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) (storedSnapshot, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := b.Client.List(ctx, &claims, client.InNamespace(content.Spec.VolumeSnapshotRef.Namespace)); err != nil {
		return storedSnapshot{}, err
	}
	volume := *content.Spec.Source.VolumeHandle
	index := slices.IndexFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return string(claim.UID) == volume })
	if index < 0 {
		return storedSnapshot{}, fmt.Errorf("volume %s does not exist", volume)
	}
	return b.cutSnapshot(ctx, snapshotHandle(content), &claims.Items[index])
}

// finalizeContent lets a content go once no VolumeSnapshot needs it.
func (b *Bed) finalizeContent(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	if !controllerutil.ContainsFinalizer(content, contentFinalizer) {
		return nil
	}
	var snapshot snapshotv1.VolumeSnapshot
	ref := content.Spec.VolumeSnapshotRef
	if err := b.Client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &snapshot); client.IgnoreNotFound(err) != nil {
		return err
	}
	isReleased := snapshot.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(&snapshot, snapshotSourceFinalizer)
	if ref.UID != "" && ref.UID == snapshot.UID && !isReleased {
		return nil
	}
	if content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete {
		if err := b.snapshots.remove(snapshotHandle(content)); err != nil {
			return err
		}
	}
	return b.removeFinalizers(ctx, content, contentFinalizer)
}
