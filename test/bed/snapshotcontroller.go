//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// syncSnapshot is the snapshot controller. It binds a VolumeSnapshot to a content, and copies that one's status.
func (b *Bed) syncSnapshot(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) error {
	if snapshot.DeletionTimestamp != nil {
		return b.finalizeSnapshot(ctx, snapshot)
	}
	if err := b.addFinalizers(ctx, snapshot, snapshotSourceFinalizer, snapshotBoundFinalizer); err != nil {
		return err
	}
	content, err := b.bindContent(ctx, snapshot)
	if apierrors.IsConflict(err) {
		return err
	}
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	if err != nil {
		status.ReadyToUse, status.Error = new(false), snapshotError(status.Error, err)
	} else {
		status = statusFromContent(content)
	}
	if equality.Semantic.DeepEqual(&status, snapshot.Status) {
		return nil
	}
	snapshot.Status = &status
	return b.Client.Status().Update(ctx, snapshot)
}

func statusFromContent(content *snapshotv1.VolumeSnapshotContent) snapshotv1.VolumeSnapshotStatus {
	from := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	status := snapshotv1.VolumeSnapshotStatus{
		BoundVolumeSnapshotContentName: &content.Name, ReadyToUse: new(ptr.Deref(from.ReadyToUse, false)), Error: from.Error,
	}
	if from.CreationTime != nil {
		status.CreationTime = new(metav1.NewTime(time.Unix(0, *from.CreationTime).Truncate(time.Second)))
	}
	if from.RestoreSize != nil {
		status.RestoreSize = resource.NewQuantity(*from.RestoreSize, resource.BinarySI)
	}
	return status
}

func contentName(snapshot *snapshotv1.VolumeSnapshot) string {
	return ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "snapcontent-"+string(snapshot.UID))
}

// bindContent returns a snapshot's content. Its errors are for the snapshot's status, in the real controller's words.
func (b *Bed) bindContent(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshotContent, error) {
	content := &snapshotv1.VolumeSnapshotContent{}
	err := b.Client.Get(ctx, client.ObjectKey{Name: contentName(snapshot)}, content)
	wasBound := snapshot.Status != nil && snapshot.Status.BoundVolumeSnapshotContentName != nil
	ref := &content.Spec.VolumeSnapshotRef
	switch {
	case apierrors.IsNotFound(err) && snapshot.Spec.Source.PersistentVolumeClaimName != nil && !wasBound:
		return b.createContent(ctx, snapshot)
	case apierrors.IsNotFound(err):
		return nil, errors.New("VolumeSnapshotContent is missing")
	case err != nil:
		return nil, err
	case snapshot.Spec.Source.VolumeSnapshotContentName != nil && content.Spec.Source.SnapshotHandle == nil:
		return nil, errors.New("VolumeSnapshotContent is dynamically provisioned while expecting a pre-provisioned one")
	case ref.Namespace != snapshot.Namespace || ref.Name != snapshot.Name || (ref.UID != "" && ref.UID != snapshot.UID):
		return nil, fmt.Errorf("VolumeSnapshotContent [%s] is bound to a different snapshot", content.Name)
	case ref.UID == "":
		ref.UID = snapshot.UID
		return content, b.Client.Update(ctx, content)
	}
	return content, nil
}

func (b *Bed) createContent(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshotContent, error) {
	class, err := b.snapshotClass(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	var claim corev1.PersistentVolumeClaim
	key := client.ObjectKey{Namespace: snapshot.Namespace, Name: *snapshot.Spec.Source.PersistentVolumeClaimName}
	if err := b.Client.Get(ctx, key, &claim); err != nil {
		return nil, fmt.Errorf("failed to retrieve PVC %s: %w", key.Name, err)
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return nil, fmt.Errorf("the PVC %s is not yet bound to a PV, will not attempt to take a snapshot", key.Name)
	}
	content := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: contentName(snapshot)},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: class.Driver, DeletionPolicy: class.DeletionPolicy, VolumeSnapshotClassName: &class.Name,
			Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new(string(claim.UID))}, SourceVolumeMode: claim.Spec.VolumeMode,
			VolumeSnapshotRef: corev1.ObjectReference{
				APIVersion: snapshotv1.SchemeGroupVersion.String(), Kind: "VolumeSnapshot",
				Namespace: snapshot.Namespace, Name: snapshot.Name, UID: snapshot.UID,
			},
		},
	}
	return content, b.Client.Create(ctx, content)
}

// snapshotClass returns a snapshot's class. As the real controller does, it writes the default one into the spec.
func (b *Bed) snapshotClass(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshotClass, error) {
	if name := snapshot.Spec.VolumeSnapshotClassName; name != nil {
		class := &snapshotv1.VolumeSnapshotClass{}
		if err := b.Client.Get(ctx, client.ObjectKey{Name: *name}, class); err != nil {
			return nil, fmt.Errorf("failed to get snapshot class with error %w", err)
		}
		return class, nil
	}
	var classes snapshotv1.VolumeSnapshotClassList
	if err := b.Client.List(ctx, &classes); err != nil {
		return nil, err
	}
	defaults := slices.DeleteFunc(classes.Items, func(class snapshotv1.VolumeSnapshotClass) bool {
		return class.Driver != SnapshotDriver || class.Annotations[defaultSnapshotClassAnnotation] != "true"
	})
	if len(defaults) != 1 {
		return nil, fmt.Errorf("failed to set default snapshot class with error %d default snapshot classes were found", len(defaults))
	}
	snapshot.Spec.VolumeSnapshotClassName = &defaults[0].Name
	return &defaults[0], b.Client.Update(ctx, snapshot)
}

// finalizeSnapshot lets a snapshot go once no claim waits for its data, and a content with the policy Delete is gone.
func (b *Bed) finalizeSnapshot(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) error {
	var claims corev1.PersistentVolumeClaimList
	if err := b.Client.List(ctx, &claims, client.InNamespace(snapshot.Namespace)); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if sourceSnapshot(&claim) == snapshot.Name && claim.Status.Phase == corev1.ClaimPending {
			return nil
		}
	}
	var content snapshotv1.VolumeSnapshotContent
	if err := b.Client.Get(ctx, client.ObjectKey{Name: contentName(snapshot)}, &content); client.IgnoreNotFound(err) != nil {
		return err
	}
	if content.Spec.VolumeSnapshotRef.UID == snapshot.UID && content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete {
		return errors.Join(
			b.Client.Delete(ctx, &content, client.Preconditions{ResourceVersion: &content.ResourceVersion}),
			b.removeFinalizers(ctx, snapshot, snapshotSourceFinalizer),
		)
	}
	return b.removeFinalizers(ctx, snapshot, snapshotSourceFinalizer, snapshotBoundFinalizer)
}
