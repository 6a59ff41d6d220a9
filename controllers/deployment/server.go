package deployment

import (
	"context"
	"net/url"
	"reflect"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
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
	"github.com/restate-gitops/restate-operator/internal/endpoint"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/rollout"
	"github.com/restate-gitops/restate-operator/internal/scheme"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// server is one Restate, as an endpoint names it.
type server struct {
	endpoint v1beta1.Endpoint
	// client is usable if err is nil.
	client restate.Client
	err    error
	// cluster and cloud are set if the endpoint names one that exists.
	cluster *v1.RestateCluster
	cloud   *endpoint.Cloud
	// fate is looked up at most once per pass.
	fate *rollout.Server
}

func (s *server) String() string { return endpoint.Describe(s.endpoint) }

// clusterGate objects while the server is a RestateCluster that is not ready.
func (s *server) clusterGate() outcome.Outcome {
	if s.cluster != nil && !conditions.IsReady(s.cluster) {
		return outcome.Wait(meta.ClusterNotReady, "%s is not ready", s)
	}
	return outcome.Outcome{}
}

// home returns the Restate that the spec names.
func (p *pass) home(ctx context.Context) *server {
	return p.server(ctx, p.Object.Spec.Restate.Register)
}

func (p *pass) server(ctx context.Context, named v1beta1.Endpoint) *server {
	for _, s := range p.servers {
		if reflect.DeepEqual(s.endpoint, named) {
			return s
		}
	}
	s := &server{endpoint: named}
	s.err = p.connect(ctx, s)
	p.servers = append(p.servers, s)
	return s
}

func (p *pass) connect(ctx context.Context, s *server) error {
	var (
		admin *url.URL
		token string
		err   error
	)
	if s.endpoint.Cloud != "" {
		admin, token, err = p.cloudAccess(ctx, s)
	} else if admin, err = endpoint.Admin(s.endpoint, p.clusterDNS); err == nil && s.endpoint.Cluster != "" {
		s.cluster, err = lookup[v1.RestateCluster](ctx, p, p.clusters(), s.endpoint.Cluster, meta.ClusterNotFound)
	}
	if err != nil {
		return err
	}
	s.client, err = p.dialer.Client(admin, token)
	return err
}

func (p *pass) cloudAccess(ctx context.Context, s *server) (admin *url.URL, token string, err error) {
	environment, err := lookup[v1beta1.RestateCloudEnvironment](ctx, p, p.environments(), s.endpoint.Cloud, meta.CloudEnvironmentNotFound)
	if err != nil {
		return nil, "", err
	}
	if allowed := environment.Spec.AllowedNamespaces; len(allowed) > 0 && !slices.Contains(allowed, p.Key.Namespace) {
		return nil, "", outcome.Stall(meta.NamespaceNotAllowed, "%s does not list %s in spec.allowedNamespaces", s, p.Key.Namespace).Err()
	}
	if s.cloud, err = endpoint.NewCloud(environment); err != nil {
		return nil, "", err
	}
	name := types.NamespacedName{Namespace: p.process.Namespace, Name: environment.Spec.Authentication.Secret.Name}
	p.secretsRead = append(p.secretsRead, name)
	secret, err := p.secrets.Get(ctx, p.Key, name)
	if err != nil {
		return nil, "", err
	}
	if token, err = s.cloud.Token(secret, name.Namespace); err != nil {
		return nil, "", err
	}
	admin, err = s.cloud.Admin()
	return admin, token, err
}

// lookup returns a cluster-scoped object. A missing one is waited for, since a GitOps tool may
// apply things in any order.
func lookup[T any, P watch.Object[T]](ctx context.Context, p *pass, source watch.Source, name string, missing meta.Reason) (P, error) {
	if err := p.Cache.Watch(ctx, source); watch.Unavailable(err) {
		return nil, outcome.Wait(missing, "%v", err).Within(watch.RecheckInterval).Err()
	} else if err != nil {
		return nil, err
	}
	found := watch.Get[T, P](p.Cache, "", name)
	if found == nil {
		return nil, outcome.Wait(missing, "%s %s does not exist", scheme.KindOf(source.Object).Kind, name).Err()
	}
	return found, nil
}

// namespaceOf returns the namespace in which an endpoint's Restate runs, if it says.
func namespaceOf(named v1beta1.Endpoint) string {
	if named.Service != nil {
		return named.Service.Namespace
	}
	return named.Cluster
}

// fateOf asks the API server what became of a Restate that cannot be reached.
func (p *pass) fateOf(ctx context.Context, s *server) (rollout.Server, error) {
	if s.fate == nil {
		fate, err := p.lookUpFate(ctx, s.endpoint)
		if err != nil {
			return rollout.ServerPresent, err
		}
		s.fate = &fate
	}
	return *s.fate, nil
}

func (p *pass) lookUpFate(ctx context.Context, named v1beta1.Endpoint) (rollout.Server, error) {
	namespace, byService := namespaceOf(named), named.Service != nil
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return rollout.ServerPresent, nil
	}
	if going, err := p.namespaceIsGoing(ctx, namespace); err != nil || going {
		return rollout.ServerLost, err
	}
	if byService && named.Service.Name != v1.ChildName {
		return rollout.ServerPresent, nil
	}
	signsOfLife := []client.Object{&v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}}}
	if byService {
		signsOfLife = append(signsOfLife, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1.ChildName}})
	}
	for _, sign := range signsOfLife {
		if err := p.API.Get(ctx, client.ObjectKeyFromObject(sign), sign); err == nil || apierrors.IsForbidden(err) {
			return rollout.ServerPresent, nil
		} else if !apierrors.IsNotFound(err) && !apimeta.IsNoMatchError(err) {
			return rollout.ServerPresent, err
		}
	}

	var claims corev1.PersistentVolumeClaimList
	err := p.API.List(ctx, &claims, client.InNamespace(namespace), client.MatchingLabels(v1.SelectorLabels(namespace)))
	switch {
	case apierrors.IsForbidden(err),
		slices.ContainsFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp == nil }):
		return rollout.ServerRetained, nil
	case byService:
		// That Service may never have been a RestateCluster's, and its data may be anywhere.
		return rollout.ServerPresent, err
	}
	return rollout.ServerLost, err
}
