package cluster

import (
	"context"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// withBackups adds the RestateBackups, and what a restore needs. Their CRD need not be installed.
func (r reader) withBackups(ctx context.Context, seen decide.Observed) (_ decide.Observed, err error) {
	seen.BackupsErr = r.Cache.Watch(ctx, r.sources.backups(r.Cache))
	if seen.BackupsErr != nil && !cache.Unavailable(seen.BackupsErr) {
		return seen, seen.BackupsErr
	}
	seen.Backups = cache.Find[v1alpha1.RestateBackup](r.Cache, "", "")
	seen.Clusters = cache.Find[v1.RestateCluster](r.Cache, "", "")

	if seen.Restore.MissingVersions, err = r.missingVersions(ctx, seen.VersionsToCheck()); err != nil {
		return seen, err
	}
	from := seen.RestoreSource()
	if !seen.IsRestoring() || from == nil || from.Spec.Contents == nil {
		return seen, nil
	}
	if seen.Restore.Objects, err = r.restoreObjects(ctx, seen.Builder(), len(from.Spec.Contents.Volumes)); err != nil {
		return seen, err
	}
	if original := from.Spec.Cluster; seen.StatefulSet == nil && r.sources.watches(original) {
		seen.Restore.OriginalPods, err = r.Pods(ctx, original, v1.SelectorLabels(original))
	}
	return seen, err
}

func (r reader) restoreObjects(ctx context.Context, builder build.Builder, count int) (found []kube.Object, err error) {
	for ordinal := range count {
		key := client.ObjectKey{Namespace: builder.Cluster.Name, Name: builder.RestoreName(int32(ordinal))}
		// The client drops the namespace for the kind that has none.
		for _, object := range []kube.Object{&snapshotv1.VolumeSnapshot{}, &snapshotv1.VolumeSnapshotContent{}} {
			if err := r.API.Get(ctx, key, object); err == nil {
				found = append(found, object)
			} else if !apierrors.IsNotFound(err) {
				return nil, cache.ExplainAbsence(object, err)
			}
		}
	}
	return found, nil
}

// missingVersions leaves out a version that the operator may not read, since that may well exist.
func (r reader) missingVersions(ctx context.Context, names []string) (missing []string, err error) {
	for _, name := range names {
		namespace, rest, _ := strings.Cut(name, "/")
		err := r.API.Get(ctx, client.ObjectKey{Namespace: namespace, Name: rest}, &v1alpha1.RestateVersion{})
		switch {
		case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
			missing = append(missing, name)
		case err != nil && !apierrors.IsForbidden(err):
			return nil, err
		}
	}
	return missing, nil
}
