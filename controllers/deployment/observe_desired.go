package deployment

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// desired works out the version that the spec describes. A failure stays inside the result, because old
// versions must drain all the same.
func (r reader) desired(ctx context.Context, seen rollout.Observed) rollout.Desired {
	d := seen.Deployment
	if d.Spec.Mode() == v1beta1.KnativeMode {
		if err := r.watchKnative(ctx); err != nil {
			return rollout.Desired{Err: err}
		}
	}
	snapshot, err := build.TakeSnapshot(d, r.settings.SnapshotSecrets, func(config build.Config) (kube.Object, error) {
		return r.config(ctx, config)
	})
	if err != nil {
		return rollout.Desired{Err: err}
	}

	seen.Desired = rollout.Desire(seen, snapshot, r.earlier)
	if _, exists := rollout.Described(seen); exists || seen.Desired.Err != nil {
		return seen.Desired
	}
	if seen.Desired.NameTakenBy, err = r.nameTakenBy(ctx, d, seen.Desired.Record); err != nil {
		return rollout.Desired{Err: err}
	}
	return seen.Desired
}

// nameTakenBy returns the record or the workload that has the name of a new version, or nil.
func (r reader) nameTakenBy(
	ctx context.Context, d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion,
) (kube.Object, error) {
	if other := cache.Get[v1alpha1.RestateVersion](r.Cache, record.Namespace, record.Name); other != nil {
		return other, nil
	}
	workload, err := r.Current(ctx, build.EmptyWorkload(record))
	if workload != nil && belongsTo(workload, r.key) && rollout.IsVersionOf(d, workload) {
		// It is on its way into the cache, or out of the cluster.
		return nil, result.Outdated(record.Name)
	}
	return workload, err
}

// config returns a ConfigMap or a Secret, or nil. The deployment is reconciled when it changes.
func (r reader) config(ctx context.Context, config build.Config) (client.Object, error) {
	name := types.NamespacedName{Namespace: r.key.Namespace, Name: config.Name}
	if config.Kind == build.SecretKind {
		return orNil(r.secrets.Get(ctx, name))
	}
	return orNil(r.configMaps.Get(ctx, name))
}

// orNil keeps a nil pointer from becoming an interface that is not nil.
func orNil[T any, P cache.Object[T]](object P, err error) (client.Object, error) {
	if object == nil {
		return nil, err
	}
	return object, err
}
