package backup

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// +kubebuilder:rbac:roleName=backup-global,groups=operator.restate.dev,resources=restatebackups,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=backup-global,groups=operator.restate.dev,resources=restatebackups/status,verbs=patch
// +kubebuilder:rbac:roleName=backup-global,groups=restate.dev,resources=restateclusters,verbs=list;watch
// +kubebuilder:rbac:roleName=backup-global,groups=snapshot.storage.k8s.io,resources=volumesnapshotcontents,verbs=get;list;create;patch;delete
// +kubebuilder:rbac:roleName=backup-global,groups=snapshot.storage.k8s.io,resources=volumesnapshotclasses,verbs=list
// +kubebuilder:rbac:roleName=backup,groups=snapshot.storage.k8s.io,resources=volumesnapshots,verbs=get;create;delete
// +kubebuilder:rbac:roleName=backup,groups=apps,resources=statefulsets,verbs=get;patch
// +kubebuilder:rbac:roleName=backup,groups="",resources=pods,verbs=list
// +kubebuilder:rbac:roleName=backup,groups=operator.restate.dev,resources=restateversions,verbs=list

// Start runs the controller until ctx ends.
func Start(ctx context.Context, shared *reconciler.Shared) error {
	r := reconciler.New(ctx, shared, &v1alpha1.RestateBackup{}, v1alpha1.BackupFinalizer)
	isWatched := func(cluster string) bool { return len(shared.Watched) == 0 || slices.Contains(shared.Watched, cluster) }
	r.Ignore = func(b client.Object) bool { return !isWatched(b.(*v1alpha1.RestateBackup).Spec.Cluster) }

	// A backup depends on a cluster while it waits to begin, and while its deletion waits for a restore.
	dependents := func(client.Object) (keys []types.NamespacedName) {
		for _, b := range r.All() {
			if b.Status.Phase == v1alpha1.BackupPending || b.Status.Phase == "" || b.DeletionTimestamp != nil {
				keys = append(keys, client.ObjectKeyFromObject(b))
			}
		}
		return keys
	}
	clusters := cache.Source{Object: &v1.RestateCluster{}, MapFunc: dependents}
	if err := r.Start(ctx, &controller{watched: shared.Watched}, cache.Source{}, clusters); err != nil {
		return err
	}
	metrics.OnScrape(ctx, func(gauge metrics.Gauge) {
		all := cache.Find[v1.RestateCluster](r.Cache, "", "")
		collect(slices.DeleteFunc(all, func(c *v1.RestateCluster) bool { return !isWatched(c.Name) }), r.All(), gauge)
	})
	return nil
}

// collect reports when each cluster was last backed up, and when its schedule wants the next backup.
func collect(clusters []*v1.RestateCluster, all []*v1alpha1.RestateBackup, gauge metrics.Gauge) {
	for _, cluster := range clusters {
		since := cluster.CreationTimestamp.Time
		if newest := backup.Newest(backup.Of(cluster.Name, all)); newest != nil {
			taken := newest.Spec.Contents.TakenAt.Time
			gauge(metrics.BackupLastSuccess, float64(taken.Unix()), cluster.Name)
			if taken.After(since) {
				since = taken
			}
		}
		if due := backup.NextTime(cluster, since); !due.IsZero() {
			gauge(metrics.BackupDue, float64(due.Unix()), cluster.Name)
		}
	}
}
