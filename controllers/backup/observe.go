package backup

import (
	"context"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// reader observes one RestateBackup. None of its fields can write.
type reader struct {
	reconciler.Reader
	watched []string
}

func (r reader) observe(ctx context.Context, b *v1alpha1.RestateBackup, now time.Time) (backup.Observed, error) {
	seen := backup.Observed{Backup: b, Now: now, Clusters: cache.Find[v1.RestateCluster](r.Cache, "", "")}
	seen.Snapshots, seen.Contents, seen.SnapshotsErr = r.snapshots(ctx, b)
	if b.DeletionTimestamp != nil {
		seen.Backups = cache.Find[v1alpha1.RestateBackup](r.Cache, "", "")
	}
	if b.Spec.Attempt == nil {
		if b.Spec.Contents == nil && !backup.HasFailed(b) && seen.SnapshotsErr == nil {
			var classes snapshotv1.VolumeSnapshotClassList
			seen.SnapshotsErr = r.API.List(ctx, &classes)
			seen.Classes = classes.Items
		}
		return seen, nil
	}

	set := &appsv1.StatefulSet{}
	if err := r.API.Get(ctx, client.ObjectKey{Namespace: b.Spec.Cluster, Name: v1.ChildName}, set); err != nil {
		return seen, client.IgnoreNotFound(err)
	}
	seen.StatefulSet = set
	var err error
	if backup.IsBeingTaken(b) && b.Spec.Attempt.StopsNodes() {
		seen.Pods, err = r.Pods(ctx, b.Spec.Cluster, v1.SelectorLabels(b.Spec.Cluster))
	}
	if err == nil && backup.ContentsOf(seen) != nil {
		seen.Records, err = r.records(ctx)
	}
	return seen, err
}

// snapshots finds the contents by their label, and through their VolumeSnapshots while they do not have that yet.
func (r reader) snapshots(
	ctx context.Context, b *v1alpha1.RestateBackup,
) (snapshots []*snapshotv1.VolumeSnapshot, contents []*snapshotv1.VolumeSnapshotContent, err error) {
	own := client.MatchingLabels(backup.ContentLabels(b))
	var labelled snapshotv1.VolumeSnapshotContentList
	if err := r.API.List(ctx, &labelled, own); err != nil {
		return nil, nil, cache.ExplainAbsence(&snapshotv1.VolumeSnapshot{}, err)
	}
	wanted := backup.VolumeSnapshots(b)
	for _, content := range labelled.Items {
		if backup.Owns(b, &content) {
			contents = append(contents, &content)
			if bound := content.Spec.VolumeSnapshotRef; b.Spec.Attempt == nil && bound.UID != "" {
				named := metav1.ObjectMeta{Namespace: bound.Namespace, Name: bound.Name}
				wanted = append(wanted, &snapshotv1.VolumeSnapshot{ObjectMeta: named})
			}
		}
	}
	if b.Spec.Contents != nil && b.DeletionTimestamp == nil {
		return nil, contents, nil
	}

	for _, named := range wanted {
		snapshot := &snapshotv1.VolumeSnapshot{}
		if err := r.API.Get(ctx, client.ObjectKeyFromObject(named), snapshot); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		snapshots = append(snapshots, snapshot)
		if contents, err = r.withContentOf(ctx, snapshot, contents); err != nil {
			return nil, nil, err
		}
	}
	return snapshots, contents, nil
}

func (r reader) withContentOf(
	ctx context.Context, snapshot *snapshotv1.VolumeSnapshot, contents []*snapshotv1.VolumeSnapshotContent,
) ([]*snapshotv1.VolumeSnapshotContent, error) {
	if snapshot.Status == nil || snapshot.Status.BoundVolumeSnapshotContentName == nil {
		return contents, nil
	}
	name := *snapshot.Status.BoundVolumeSnapshotContentName
	if slices.ContainsFunc(contents, func(known *snapshotv1.VolumeSnapshotContent) bool { return known.Name == name }) {
		return contents, nil
	}
	content := &snapshotv1.VolumeSnapshotContent{}
	if err := r.API.Get(ctx, client.ObjectKey{Name: name}, content); err != nil {
		return contents, client.IgnoreNotFound(err)
	}
	return append(contents, content), nil
}

// records lists all RestateVersions. That is needed once for each backup, which is too seldom to cache them here.
func (r reader) records(ctx context.Context) (all []v1alpha1.RestateVersion, err error) {
	namespaces := r.watched
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		var records v1alpha1.RestateVersionList
		if err := r.API.List(ctx, &records, client.InNamespace(namespace)); err != nil && !apimeta.IsNoMatchError(err) {
			return nil, err
		}
		all = append(all, records.Items...)
	}
	return all, nil
}
