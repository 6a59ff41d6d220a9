package deployment

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

var (
	replicaSetKind = scheme.KindOf(&appsv1.ReplicaSet{})
	serviceKind    = scheme.KindOf(&corev1.Service{})
	configMapKind  = scheme.KindOf(&corev1.ConfigMap{})
	secretKind     = scheme.KindOf(&corev1.Secret{})
	autoscalerKind = scheme.KindOf(&autoscalingv2.HorizontalPodAutoscaler{})
)

// versions finds the deployment's versions by record and by label. That includes those of the Rust
// operator, and those of an earlier RestateDeployment of the same name.
func (r reader) versions(ctx context.Context, seen rollout.Observed) ([]rollout.Version, error) {
	// Both modes are looked at, because the Rust operator let a deployment change its mode.
	if err := r.watchKnative(ctx); err != nil && !cache.Unavailable(err) {
		return nil, err
	}
	workloads := slices.Concat(r.children(replicaSetKind), r.children(build.ConfigurationKind))
	records, workloads, err := r.readUnpaired(ctx, seen.Deployment, recordsOf(r.Cache, r.key), workloads)
	if err != nil {
		return nil, err
	}
	versions, err := rollout.Assemble(seen, records, workloads)
	if err != nil {
		return nil, err
	}

	copies, err := r.configCopies(ctx, seen.Deployment, versions)
	if err != nil {
		return nil, err
	}
	for i, v := range versions {
		versions[i] = r.withOtherChildren(v)
	}
	return rollout.WithCopies(versions, copies), nil
}

// readUnpaired reads each record that has no workload from the API server, and each workload that has no
// record. The missing one is rebuilt from the other, of which the cache holds too little for that.
func (r reader) readUnpaired(
	ctx context.Context, d *v1beta1.RestateDeployment, records []*v1alpha1.RestateVersion, workloads []kube.Object,
) (_ []*v1alpha1.RestateVersion, _ []kube.Object, err error) {
	for i, record := range records {
		hasWorkload := slices.ContainsFunc(workloads, func(workload kube.Object) bool {
			return workload.GetName() == record.Name && rollout.IsLiveVersionOf(d, workload)
		})
		if build.IsTrimmed(record) && !hasWorkload {
			if records[i], err = readWhole(ctx, r.API, record); err != nil {
				return nil, nil, err
			}
		}
	}
	for i, workload := range workloads {
		hasRecord := slices.ContainsFunc(records, func(record *v1alpha1.RestateVersion) bool {
			return record.Name == workload.GetName()
		})
		if build.IsTrimmedWorkload(workload) && !hasRecord && rollout.IsLiveVersionOf(d, workload) {
			if workloads[i], err = readWhole(ctx, r.API, workload.(*appsv1.ReplicaSet)); err != nil {
				return nil, nil, err
			}
		}
	}
	return records, workloads, nil
}

// readWhole fails if the object has been deleted since it was cached.
func readWhole[T any, P cache.Object[T]](ctx context.Context, api client.Reader, cached P) (P, error) {
	whole := P(new(T))
	err := client.IgnoreNotFound(api.Get(ctx, client.ObjectKeyFromObject(cached), whole))
	if err == nil && whole.GetUID() != cached.GetUID() {
		err = result.Outdated(cached.GetName())
	}
	return whole, err
}

func (r reader) withOtherChildren(v rollout.Version) rollout.Version {
	if v.Record.Spec.Mode != v1beta1.KnativeMode {
		v.Frontend, v.Autoscaler = r.child(serviceKind, v.Name()), r.child(autoscalerKind, v.Name())
		return v
	}
	v.Frontend = r.child(build.RouteKind, v.Name())
	revision := rollout.KnativeStatusOf(v.Workload).LatestCreatedRevisionName
	v.Revision = r.Cache.Lookup(build.RevisionKind, types.NamespacedName{Namespace: r.key.Namespace, Name: revision})
	return v
}

// watchKnative fails for as long as Knative is not installed, or the operator may not read its objects.
func (r reader) watchKnative(ctx context.Context) error {
	for _, kind := range []schema.GroupVersionKind{build.ConfigurationKind, build.RouteKind, build.RevisionKind} {
		if err := r.Cache.Watch(ctx, r.sources.children(cache.Unstructured(kind))); err != nil {
			return err
		}
	}
	return nil
}

// configCopies returns the deployment's copies of ConfigMaps and Secrets. Those kinds are watched only
// once a deployment has copies, since a cluster may hold many of them.
func (r reader) configCopies(
	ctx context.Context, d *v1beta1.RestateDeployment, versions []rollout.Version,
) ([]kube.Object, error) {
	hasCopies := func(v rollout.Version) bool { return build.HasCopies(v.Record) }
	if !d.Spec.Rollout.SnapshotConfig && !slices.ContainsFunc(versions, hasCopies) {
		return nil, nil
	}
	// Without the permission, taking the snapshot fails too, and says so.
	if err := r.configMaps.Watch(ctx); err != nil && !cache.Unavailable(err) {
		return nil, err
	}
	if r.settings.SnapshotSecrets {
		if err := r.Cache.Watch(ctx, r.sources.secretCopies()); err != nil && !cache.Unavailable(err) {
			return nil, err
		}
	}
	return slices.Concat(r.children(configMapKind), r.children(secretKind)), nil
}

func (r reader) children(kind schema.GroupVersionKind) []kube.Object {
	return r.Cache.Find(kind, cache.ParentIndex, r.key.String())
}

// child returns one of the deployment's own objects, or nil.
func (r reader) child(kind schema.GroupVersionKind, name string) kube.Object {
	found := r.Cache.Lookup(kind, types.NamespacedName{Namespace: r.key.Namespace, Name: name})
	if found == nil || !belongsTo(found, r.key) {
		return nil
	}
	return found
}

func (r reader) replicaSetsWithSameHash(seen rollout.Observed) []*appsv1.ReplicaSet {
	current, _ := seen.Find(seen.Current.Name)
	if _, isReplicaSet := current.Workload.(*appsv1.ReplicaSet); !isReplicaSet {
		return nil
	}
	return cache.Find[appsv1.ReplicaSet](r.Cache, hashIndex, hashKey(current.Workload))
}
