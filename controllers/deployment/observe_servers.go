package deployment

import (
	"context"
	"net/url"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// withRegistrations gives each entry of each record its server. What the servers say comes later.
func (r reader) withRegistrations(ctx context.Context, seen observation) observation {
	seen.Versions = slices.Clone(seen.Versions)
	for i, v := range seen.Versions {
		for _, entry := range v.Record.Spec.Registrations {
			seen = r.withServer(ctx, seen, entry.Endpoint)
			id := serverOf(seen, entry.Endpoint)
			v.Registrations = append(v.Registrations, rollout.Registration{Server: id, Endpoint: seen.Servers[id].String()})
		}
		seen.Versions[i] = v
	}
	return seen
}

func serverOf(seen observation, endpoint v1beta1.Endpoint) rollout.ServerID {
	return rollout.ServerID(slices.IndexFunc(seen.Servers, func(server rollout.Server) bool {
		return reflect.DeepEqual(server.Endpoint, endpoint)
	}))
}

// withServer adds the Restate that an endpoint names, unless the observation has it.
func (r reader) withServer(ctx context.Context, seen observation, endpoint v1beta1.Endpoint) observation {
	if serverOf(seen, endpoint) >= 0 {
		return seen
	}
	found := r.locate(ctx, endpoint)
	var adminClient admin.Client
	if found.Err == nil {
		adminClient, found.Err = r.settings.Dialer.Client(found.adminURL, found.token)
	}
	seen.Servers, seen.clients = append(seen.Servers, found.Server), append(seen.clients, adminClient)
	return seen
}

// location is a server with what it takes to call it.
type location struct {
	rollout.Server
	adminURL *url.URL
	token    string
}

func (r reader) locate(ctx context.Context, endpoint v1beta1.Endpoint) location {
	found := location{Server: rollout.Server{Endpoint: endpoint}}
	if endpoint.Cloud != "" {
		return r.locateInCloud(ctx, found)
	}
	found.adminURL, found.Err = urls.Admin(endpoint, r.settings.ClusterDNS)
	if found.Err == nil && endpoint.Cluster != "" {
		source := r.sources.clusters()
		found.Cluster, found.Err = lookUp[v1.RestateCluster](ctx, r.Cache, source, endpoint.Cluster, meta.ClusterNotFound)
	}
	return found
}

func (r reader) locateInCloud(ctx context.Context, found location) location {
	environment, err := r.environment(ctx, found.Endpoint.Cloud)
	if err == nil {
		found.Cloud, err = urls.NewCloud(environment)
	}
	if err == nil {
		found.token, err = r.token(ctx, environment, found.Cloud)
	}
	if err == nil {
		found.adminURL, err = found.Cloud.Admin()
	}
	found.Err = err
	return found
}

func (r reader) environment(ctx context.Context, name string) (*v1beta1.RestateCloudEnvironment, error) {
	source := r.sources.environments()
	environment, err := lookUp[v1beta1.RestateCloudEnvironment](ctx, r.Cache, source, name, meta.CloudEnvironmentNotFound)
	if err != nil {
		return nil, err
	}
	if !environment.Spec.Allows(r.key.Namespace) {
		return nil, result.Invalid(meta.NamespaceNotAllowed,
			"RestateCloudEnvironment %s does not list %s in spec.allowedNamespaces", name, r.key.Namespace)
	}
	return environment, nil
}

func (r reader) token(
	ctx context.Context, environment *v1beta1.RestateCloudEnvironment, cloud *urls.Cloud,
) (string, error) {
	name := types.NamespacedName{Namespace: r.sources.operatorNamespace, Name: environment.Spec.Authentication.Secret.Name}
	secret, err := r.secrets.Get(ctx, name)
	if err != nil {
		return "", err
	}
	return cloud.Token(secret, name.Namespace)
}

// lookUp returns a cluster-scoped object. A missing one is waited for, since a GitOps tool may apply
// objects in any order.
func lookUp[T any, P cache.Object[T]](
	ctx context.Context, objects *cache.Cache, source cache.Source, name string, missing meta.Reason,
) (P, error) {
	err := objects.Watch(ctx, source)
	if cache.Unavailable(err) {
		return nil, result.Missing(missing, "%v", err).RecheckAfter(cache.RecheckInterval)
	}
	if err != nil {
		return nil, err
	}
	found := cache.Get[T, P](objects, "", name)
	if found == nil {
		return nil, result.Missing(missing,
			"%s %s does not exist. Apply it, or correct spec.restate.register", scheme.KindOf(source.Object).Kind, name)
	}
	return found, nil
}

// serverTraces asks the API server what is left of a Restate that cannot be reached.
func (r reader) serverTraces(ctx context.Context, endpoint v1beta1.Endpoint) (traces rollout.ServerTraces, err error) {
	namespace := namespaceOf(endpoint)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return traces, nil
	}
	traces.NamespaceGone, err = r.namespaceIsGoing(ctx, namespace)
	if err != nil {
		return traces, err
	}
	traces.ClusterGone, err = r.isGone(ctx, &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	if err != nil || !traces.ClusterGone {
		return traces, err
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1.ChildName}}
	traces.ServiceGone, err = r.isGone(ctx, service)
	if err != nil {
		return traces, err
	}

	var claims corev1.PersistentVolumeClaimList
	err = r.API.List(ctx, &claims, client.InNamespace(namespace), client.MatchingLabels(v1.SelectorLabels(namespace)))
	if apierrors.IsForbidden(err) {
		return traces, nil
	}
	isKept := func(claim corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp == nil }
	traces.VolumesGone = !slices.ContainsFunc(claims.Items, isKept)
	return traces, err
}

// isGone is false of an object that the operator may not read.
func (r reader) isGone(ctx context.Context, object client.Object) (bool, error) {
	err := r.API.Get(ctx, client.ObjectKeyFromObject(object), object)
	switch {
	case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
		return true, nil
	case apierrors.IsForbidden(err):
		return false, nil
	}
	return false, err
}

// namespaceOf returns the namespace in which an endpoint's Restate runs, if that is certain. A URL is not, and a
// namespace that does not exist would be taken as proof that its Restate is gone.
func namespaceOf(endpoint v1beta1.Endpoint) string {
	if endpoint.Service != nil {
		return endpoint.Service.Namespace
	}
	return endpoint.Cluster
}
