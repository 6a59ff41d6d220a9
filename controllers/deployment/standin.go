package deployment

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

var _ reconciler.StandInController[*v1beta1.RestateDeployment] = (*controller)(nil)

// StandIn returns what is reconciled while the versions of a deleted RestateDeployment drain in the background.
func (c *controller) StandIn(key types.NamespacedName) (*v1beta1.RestateDeployment, bool) {
	standIn := rollout.StandInToReconcile(recordsOf(c.sources.cache, key))
	return standIn, standIn != nil
}

// StandInKeys names the deployments that have a marked record.
func (c *controller) StandInKeys() []types.NamespacedName {
	keys := sets.New[types.NamespacedName]()
	var ordered []types.NamespacedName
	for _, record := range cache.Find[v1alpha1.RestateVersion](c.sources.cache, "", "") {
		if key, _ := deploymentOf(record); rollout.IsMarked(record) && !keys.Has(key) {
			keys.Insert(key)
			ordered = append(ordered, key)
		}
	}
	return ordered
}

// ConfirmStandIn fails if the marks have changed. A RestateDeployment may have cleared them, and be gone again.
func (c *controller) ConfirmStandIn(ctx context.Context, r *request) error {
	var live v1alpha1.RestateVersionList
	own := client.MatchingLabels(build.OwnLabels(r.Object))
	if err := r.API.List(ctx, &live, client.InNamespace(r.Key.Namespace), own); err != nil {
		return err
	}
	cached := recordsOf(r.Cache, r.Key)
	var records []*v1alpha1.RestateVersion
	for i, record := range live.Items {
		records = append(records, &live.Items[i])
		isSeen := slices.ContainsFunc(cached, func(other *v1alpha1.RestateVersion) bool {
			return other.UID == record.UID && rollout.IsMarked(other) == rollout.IsMarked(&record)
		})
		if !isSeen {
			return result.Outdated(record.Name)
		}
	}
	now := rollout.StandInToReconcile(records)
	if now == nil || !equality.Semantic.DeepEqual(now.Spec, r.Object.Spec) {
		return result.Outdated(r.Key.Name)
	}
	return nil
}

// WriteStandInStatus keeps the status in one of the records.
func (c *controller) WriteStandInStatus(ctx context.Context, r *request) error {
	return r.Act(ctx, rollout.SaveStandInStatus(r.Object, recordsOf(r.Cache, r.Key)), nil)
}

func recordsOf(objects *cache.Cache, deployment types.NamespacedName) []*v1alpha1.RestateVersion {
	return cache.Find[v1alpha1.RestateVersion](objects, cache.ParentIndex, deployment.String())
}
