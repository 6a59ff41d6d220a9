package deployment

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/observer"
)

// reader observes one RestateDeployment. None of its fields can write to Kubernetes or to Restate.
type reader struct {
	reconciler.Reader
	key        types.NamespacedName
	settings   Settings
	sources    sources
	restate    asker
	secrets    *cache.SecretLease
	configMaps *cache.AllConfigMapsLease
	// earlier is the version that the spec described in a recent reconcile, if that is remembered.
	earlier rollout.Desired
}

// asker is the part of the observers that does not write.
type asker interface {
	Ask(object types.NamespacedName, admin observer.Admin, question observer.Question) []restate.Facts
}

// observation is what a decision gets, with a client for each of its servers.
type observation struct {
	rollout.Observed
	// clients match Servers. One is usable if its server has no error.
	clients []admin.Client
}

func (r reader) observe(ctx context.Context, start rollout.Observed) (observation, error) {
	seen, d := observation{Observed: start}, start.Deployment
	seen.ClusterDNS = r.settings.ClusterDNS
	seen = r.withServer(ctx, seen, d.Spec.Restate.Register)
	if d.DeletionTimestamp != nil {
		return r.observeDeletion(ctx, seen)
	}

	seen, err := r.withChildren(ctx, seen)
	if err != nil {
		return seen, err
	}
	if len(rollout.Vanished(seen.Observed)) > 0 {
		if seen.NamespaceGoing, err = r.namespaceIsGoing(ctx, d.Namespace); err != nil {
			return seen, err
		}
	}
	if len(seen.Versions) > 1 {
		if seen.Backups, err = r.backups(ctx); err != nil {
			return seen, err
		}
	}
	seen = r.withRegistrations(ctx, seen)
	seen.Desired = r.desired(ctx, seen.Observed)
	seen.Observed = rollout.WithRequests(seen.Observed)
	seen.Current = rollout.FindCurrent(seen.Observed)
	seen.SameHash = r.replicaSetsWithSameHash(seen.Observed)
	return r.withFacts(ctx, seen)
}

func (r reader) observeDeletion(ctx context.Context, seen observation) (_ observation, err error) {
	if seen.NamespaceGoing, err = r.namespaceIsGoing(ctx, r.key.Namespace); err != nil {
		return seen, err
	}
	if seen.NamespaceGoing {
		seen.Versions = rollout.VersionsLeft(seen.Observed, recordsOf(r.Cache, r.key))
	} else if seen, err = r.withChildren(ctx, seen); err != nil {
		return seen, err
	}
	seen = r.withRegistrations(ctx, seen)
	if !rollout.DeletionNeedsRestate(seen.Observed) {
		return seen, nil
	}
	return r.withFacts(ctx, seen)
}

func (r reader) withChildren(ctx context.Context, seen observation) (_ observation, err error) {
	d := seen.Deployment
	seen.Jobs = cache.Children[batchv1.Job](r.Cache, d)
	if service := cache.Get[corev1.Service](r.Cache, d.Namespace, d.LatestServiceName()); r.isOurs(service) {
		seen.LatestService = service
	}
	seen.Versions, err = r.versions(ctx, seen.Observed)
	return seen, err
}

// backups returns none if their CRD is not installed, or the operator may not read it. It can then take none either.
func (r reader) backups(ctx context.Context) ([]*v1alpha1.RestateBackup, error) {
	if err := r.Cache.Watch(ctx, r.sources.backups()); err != nil && !cache.Unavailable(err) {
		return nil, err
	}
	return cache.Find[v1alpha1.RestateBackup](r.Cache, "", ""), nil
}

func (r reader) isOurs(service *corev1.Service) bool {
	return service != nil && belongsTo(service, r.key)
}

// namespaceIsGoing reports whether a namespace is terminating or gone. One that the operator may not read
// counts as staying.
func (r reader) namespaceIsGoing(ctx context.Context, name string) (bool, error) {
	var namespace corev1.Namespace
	err := r.API.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return apierrors.IsNotFound(err), nil
	}
	return namespace.DeletionTimestamp != nil, err
}

// releaseUnread ends the interest in the ConfigMaps and Secrets that this reconcile has not read.
func (r reader) releaseUnread() {
	r.secrets.ReleaseUnread()
	r.configMaps.ReleaseUnread()
}
