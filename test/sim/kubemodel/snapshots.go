package kubemodel

import (
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// filledAnnotation is on a claim whose volume has been made from its snapshot.
const filledAnnotation = "pv.kubernetes.io/bind-completed"

// Storage holds the data that snapshots copy.
type Storage interface {
	// Cut stores a copy of a claim's volume under a handle, and Fill puts that copy on another claim's.
	Cut(handle string, claim *corev1.PersistentVolumeClaim)
	Fill(handle string, claim *corev1.PersistentVolumeClaim)
	Has(handle string) bool
	Remove(handle string)
}

// Snapshotter stands for the snapshot controller and a CSI driver, whose class has the deletion policy Delete.
type Snapshotter struct {
	Server  *Server
	Storage Storage
	// While these last, no snapshot is cut, or each cut fails and is tried again.
	Slow, Fails engine.Window

	// dueAt holds when the driver takes the next step for each content.
	dueAt map[types.UID]time.Time
}

// NewSnapshotter returns a snapshotter over some storage.
func NewSnapshotter(s *Server, storage Storage) *Snapshotter {
	return &Snapshotter{Server: s, Storage: storage, dueAt: map[types.UID]time.Time{}}
}

// Sync binds, cuts and deletes snapshots, and fills the claims that are made from one.
func (s *Snapshotter) Sync() {
	for _, snapshot := range List[snapshotv1.VolumeSnapshot](s.Server, "") {
		s.syncSnapshot(snapshot)
	}
	for _, content := range List[snapshotv1.VolumeSnapshotContent](s.Server, "") {
		s.syncContent(content)
	}
	for _, claim := range List[corev1.PersistentVolumeClaim](s.Server, "") {
		if awaitsSnapshot(claim) {
			s.fill(claim)
		}
	}
}

func awaitsSnapshot(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.DataSource != nil && claim.Annotations[filledAnnotation] == ""
}

func (s *Snapshotter) contentOf(snapshot *snapshotv1.VolumeSnapshot) *snapshotv1.VolumeSnapshotContent {
	name := ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "snapcontent-"+string(snapshot.UID))
	return Get[snapshotv1.VolumeSnapshotContent](s.Server, "", name)
}

func (s *Snapshotter) syncSnapshot(snapshot *snapshotv1.VolumeSnapshot) {
	content := s.contentOf(snapshot)
	switch {
	case snapshot.DeletionTimestamp != nil:
		if content != nil && content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete {
			s.Server.Delete(Kubernetes, content, metav1.DeletePropagationBackground)
		}
		s.Server.dropFinalizer(snapshot, snapshotFinalizer)
	case content != nil:
		Edit(s.Server, snapshot, func(snapshot *snapshotv1.VolumeSnapshot) {
			status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
			snapshot.Status = &snapshotv1.VolumeSnapshotStatus{
				BoundVolumeSnapshotContentName: &content.Name, ReadyToUse: status.ReadyToUse, Error: status.Error,
			}
		})
	case snapshot.Status == nil && snapshot.Spec.Source.PersistentVolumeClaimName != nil:
		s.createContent(snapshot)
	}
}

func (s *Snapshotter) createContent(snapshot *snapshotv1.VolumeSnapshot) {
	claim := Get[corev1.PersistentVolumeClaim](s.Server, snapshot.Namespace, *snapshot.Spec.Source.PersistentVolumeClaimName)
	if claim == nil {
		return
	}
	s.Server.createChild(&snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: "snapcontent-" + string(snapshot.UID)},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: "model", DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
			Source:            snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new(string(claim.UID))},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: snapshot.Namespace, Name: snapshot.Name, UID: snapshot.UID},
		},
	})
}

func (s *Snapshotter) syncContent(content *snapshotv1.VolumeSnapshotContent) {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	handle := ptr.Deref(content.Spec.Source.SnapshotHandle, "handle-"+string(content.UID))
	if content.DeletionTimestamp != nil {
		s.release(content, handle)
		return
	}
	if ptr.Deref(status.ReadyToUse, false) || !s.isDue(content) {
		return
	}

	status.Error = nil
	switch {
	case s.Storage.Has(handle):
		status.SnapshotHandle, status.ReadyToUse = &handle, new(true)
	case s.Fails.IsOpen() || !s.cut(content, handle):
		status.Error = &snapshotv1.VolumeSnapshotError{Message: new("the storage has failed")}
	default:
		status.SnapshotHandle, status.CreationTime = &handle, new(time.Now().UnixNano())
	}
	Edit(s.Server, content, func(content *snapshotv1.VolumeSnapshotContent) { content.Status = &status })
}

// isDue draws how long the driver's next step takes.
func (s *Snapshotter) isDue(content *snapshotv1.VolumeSnapshotContent) bool {
	if _, drawn := s.dueAt[content.UID]; !drawn {
		s.dueAt[content.UID] = time.Now().Add(s.Server.Engine.Between(100*time.Millisecond, 6*time.Second, content.Name))
	}
	if !s.Server.Reached(s.dueAt[content.UID]) || !s.Server.Reached(s.Slow.End()) {
		return false
	}
	delete(s.dueAt, content.UID)
	s.Server.SyncIn(time.Second)
	return true
}

func (s *Snapshotter) cut(content *snapshotv1.VolumeSnapshotContent, handle string) bool {
	claims := List[corev1.PersistentVolumeClaim](s.Server, "")
	at := slices.IndexFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return string(claim.UID) == ptr.Deref(content.Spec.Source.VolumeHandle, "")
	})
	if at >= 0 {
		s.Storage.Cut(handle, claims[at])
	}
	return at >= 0
}

// release lets a content go once its VolumeSnapshot has.
func (s *Snapshotter) release(content *snapshotv1.VolumeSnapshotContent, handle string) {
	bound := content.Spec.VolumeSnapshotRef
	if Get[snapshotv1.VolumeSnapshot](s.Server, bound.Namespace, bound.Name) != nil {
		return
	}
	if content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete && s.Storage.Has(handle) {
		s.Storage.Remove(handle)
	}
	s.Server.dropFinalizer(content, snapshotFinalizer)
}

func (s *Snapshotter) fill(claim *corev1.PersistentVolumeClaim) {
	snapshot := Get[snapshotv1.VolumeSnapshot](s.Server, claim.Namespace, claim.Spec.DataSource.Name)
	if snapshot == nil || snapshot.Status == nil || !ptr.Deref(snapshot.Status.ReadyToUse, false) {
		return
	}
	if content := s.contentOf(snapshot); content != nil && s.Storage.Has(*content.Status.SnapshotHandle) {
		s.Storage.Fill(*content.Status.SnapshotHandle, claim)
		Edit(s.Server, claim, func(claim *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, filledAnnotation, "yes")
		})
	}
}
