//go:build linux

package bed

import (
	"context"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sourceSnapshot returns the name of the VolumeSnapshot that a claim starts from, or is empty.
func sourceSnapshot(claim *corev1.PersistentVolumeClaim) string {
	source := claim.Spec.DataSource
	if source == nil || source.Kind != "VolumeSnapshot" || ptr.Deref(source.APIGroup, "") != snapshotv1.GroupName {
		return ""
	}
	return source.Name
}

// awaitRestore reports false if the claim is deleted first. As with a provisioner, only an event says what it waits for.
func (b *Bed) awaitRestore(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	var said string
	return Await(ctx, time.Hour, func() error {
		err := b.restoreClaim(ctx, claim)
		if err != nil && err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			b.warn(ctx, "PersistentVolumeClaim", claim, "ProvisioningFailed",
				fmt.Sprintf("failed to provision volume with StorageClass %q: %s", *claim.Spec.StorageClassName, said))
		}
		return err
	}) == nil
}

// restoreClaim fills a claim's volume from its snapshot, or refuses in the words of the CSI provisioner.
func (b *Bed) restoreClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	var snapshot snapshotv1.VolumeSnapshot
	name, request := sourceSnapshot(claim), claim.Spec.Resources.Requests.Storage()
	err := b.Client.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: name}, &snapshot)
	switch {
	case err != nil:
		return fmt.Errorf("error getting snapshot %s from api server: %w", name, err)
	case snapshot.DeletionTimestamp != nil:
		return fmt.Errorf("snapshot %s is currently being deleted", name)
	case !isSnapshotReady(&snapshot):
		return fmt.Errorf("snapshot %s is not Ready", name)
	case snapshot.Status.RestoreSize != nil && request.Cmp(*snapshot.Status.RestoreSize) < 0:
		return fmt.Errorf("requested volume size %d is less than the size %d for the source snapshot %s",
			request.Value(), snapshot.Status.RestoreSize.Value(), name)
	}
	var content snapshotv1.VolumeSnapshotContent
	if err := b.Client.Get(ctx, client.ObjectKey{Name: contentName(&snapshot)}, &content); err != nil {
		return fmt.Errorf("error getting snapshotcontent for snapshot %s: %w", name, err)
	}
	return b.snapshots.restore(ctx, snapshotHandle(&content), b.volumeFolder(claim.UID))
}
