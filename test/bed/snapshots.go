//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	// DefaultSnapshotClass is the VolumeSnapshotClass that StartSnapshots creates.
	DefaultSnapshotClass = "standard"
	// SnapshotDriver is the CSI driver that the bed stands in for. Contents of any other driver are left alone.
	SnapshotDriver = "bed"
)

// These are the names that the real snapshot controller uses.
const (
	defaultSnapshotClassAnnotation = "snapshot.storage.kubernetes.io/is-default-class"
	snapshotSourceFinalizer        = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"
	snapshotBoundFinalizer         = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"
	contentFinalizer               = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	sourceClaimFinalizer           = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
)

// snapshotRetries is how often that which waits or has failed is tried again.
const snapshotRetries = 500 * time.Millisecond

// SnapshotCRDs is the folder of the real CRDs of volume snapshots, which Bed.StartSnapshots needs.
func SnapshotCRDs() string { return Path(".tools", "crds", "snapshots") }

// StartSnapshots creates a default VolumeSnapshotClass, and stands in for the snapshot controller and a CSI driver
// until ctx ends. The bed must have been started with the CRDs of volume snapshots.
func (b *Bed) StartSnapshots(ctx context.Context) error {
	err := b.Client.Create(ctx, &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: DefaultSnapshotClass, Annotations: map[string]string{defaultSnapshotClassAnnotation: "true"}},
		Driver:     SnapshotDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	})
	if err != nil {
		return fmt.Errorf("creating the default VolumeSnapshotClass: %w", err)
	}
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	handler := toolscache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, after any) { notify(after) }, DeleteFunc: notify}
	for _, kind := range []client.Object{&snapshotv1.VolumeSnapshot{}, &snapshotv1.VolumeSnapshotContent{}} {
		informer, err := b.cache.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-time.After(snapshotRetries):
			}
			b.syncSnapshots(ctx)
		}
	}()
	return nil
}

// syncSnapshots reads from the API server and not from the cache, so that it never acts on an old deletion policy.
func (b *Bed) syncSnapshots(ctx context.Context) {
	var snapshots snapshotv1.VolumeSnapshotList
	var contents snapshotv1.VolumeSnapshotContentList
	if errors.Join(b.Client.List(ctx, &snapshots), b.Client.List(ctx, &contents)) != nil {
		// The API server is away, and the next round tries again.
		return
	}
	reportUnlessOvertaken(b.protectSourceClaims(ctx, snapshots.Items))
	for _, content := range contents.Items {
		if content.Spec.Driver == SnapshotDriver {
			reportUnlessOvertaken(b.syncContent(ctx, &content))
		}
	}
	for _, snapshot := range snapshots.Items {
		reportUnlessOvertaken(b.syncSnapshot(ctx, &snapshot))
	}
}

// reportUnlessOvertaken is silent about a write that lost to another, since the next round repeats it.
func reportUnlessOvertaken(err error) {
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !errors.Is(err, context.Canceled) {
		report(err)
	}
}

// protectSourceClaims keeps a claim from going while a snapshot of it is not ready.
func (b *Bed) protectSourceClaims(ctx context.Context, snapshots []snapshotv1.VolumeSnapshot) error {
	inUse := map[client.ObjectKey]bool{}
	for _, snapshot := range snapshots {
		if name := snapshot.Spec.Source.PersistentVolumeClaimName; name != nil && !isSnapshotReady(&snapshot) {
			inUse[client.ObjectKey{Namespace: snapshot.Namespace, Name: *name}] = true
		}
	}
	var claims corev1.PersistentVolumeClaimList
	err := b.cache.List(ctx, &claims)
	for _, claim := range claims.Items {
		if inUse[client.ObjectKeyFromObject(&claim)] {
			err = errors.Join(err, b.addFinalizers(ctx, &claim, sourceClaimFinalizer))
		} else {
			err = errors.Join(err, b.removeFinalizers(ctx, &claim, sourceClaimFinalizer))
		}
	}
	return err
}

func isSnapshotReady(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

func (b *Bed) addFinalizers(ctx context.Context, object client.Object, finalizers ...string) error {
	// The API server refuses a new finalizer on an object that is being deleted.
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return b.editFinalizers(ctx, object, controllerutil.AddFinalizer, finalizers)
}

func (b *Bed) removeFinalizers(ctx context.Context, object client.Object, finalizers ...string) error {
	return b.editFinalizers(ctx, object, controllerutil.RemoveFinalizer, finalizers)
}

func (b *Bed) editFinalizers(ctx context.Context, object client.Object, edit func(client.Object, string) bool, finalizers []string) error {
	changed := false
	for _, finalizer := range finalizers {
		changed = edit(object, finalizer) || changed
	}
	if !changed {
		return nil
	}
	return b.Client.Update(ctx, object)
}

// snapshotError keeps the time of an error that has not changed, so that a retry writes nothing.
func snapshotError(previous *snapshotv1.VolumeSnapshotError, err error) *snapshotv1.VolumeSnapshotError {
	switch {
	case err == nil:
		return nil
	case previous != nil && ptr.Deref(previous.Message, "") == err.Error():
		return previous
	}
	return &snapshotv1.VolumeSnapshotError{Time: new(metav1.Now()), Message: new(err.Error())}
}
