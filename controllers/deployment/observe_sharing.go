package deployment

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/ownership"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// withSharing adds the rules of each Restate, and who else has a stake in this object's services there. A former
// Restate is looked at too, since the version that still serves there can be registered again.
func (r reader) withSharing(ctx context.Context, seen observation) (_ observation, err error) {
	seen.Servers = slices.Clone(seen.Servers)
	for i := range seen.Servers {
		if seen.Servers[i].Sharing, err = r.sharing(ctx, seen.Observed, rollout.ServerID(i)); err != nil {
			return seen, err
		}
	}
	return seen, nil
}

func (r reader) sharing(
	ctx context.Context, seen rollout.Observed, id rollout.ServerID,
) (_ rollout.Sharing, err error) {
	server, routing := seen.Servers[id], seen.RoutingAt(id)
	sharing := &server.Sharing
	sharing.HasLists = cache.HasAny[v1beta1.RestateDeployment](r.Cache, listIndex)
	if sharing.Rules, err = r.rules(ctx, server, routing); err != nil {
		return *sharing, err
	}
	if seen.Deployment.DeletionTimestamp == nil {
		sharing.Refusal, err = r.admit(ctx, sharing.Rules, r.key.Namespace)
	}
	if err != nil || routing == nil {
		return *sharing, err
	}

	sharing.Services = map[string]ownership.Service{}
	for _, name := range rollout.ServicesAtStake(seen) {
		service, err := r.holders(ctx, seen, routing, name)
		if err == nil {
			service.ByNamespace = sharing.Rules.Ownership == meta.OwnedByNamespace
			service.Claimants, err = r.claimants(ctx, seen, server, service)
		}
		if err != nil {
			return *sharing, err
		}
		sharing.Services[name] = service
	}
	return *sharing, nil
}

// rules finds the RestateCluster or the RestateCloudEnvironment that a server is, however the spec names it.
func (r reader) rules(ctx context.Context, server rollout.Server, routing *restate.Routing) (rollout.Rules, error) {
	switch {
	case server.Cluster != nil:
		return rollout.RulesOfCluster(server.Cluster), nil
	case server.Cloud != nil:
		return rollout.RulesOfEnvironment(server.Cloud.RestateCloudEnvironment), nil
	case server.Err != nil:
		return rollout.Rules{}, nil
	}

	service, namespace := urls.ServiceOf(server.Endpoint)
	if name, isTunnel := strings.CutPrefix(service, "tunnel-"); isTunnel && namespace == r.sources.operatorNamespace {
		// With remoteProxy, the tunnel serves the environment's admin API.
		if err := r.Cache.Watch(ctx, r.sources.environments()); err != nil && !cache.Unavailable(err) {
			return rollout.Rules{}, err
		}
		if environment := cache.Get[v1beta1.RestateCloudEnvironment](r.Cache, "", name); environment != nil {
			return rollout.RulesOfEnvironment(environment), nil
		}
	}

	if err := r.Cache.Watch(ctx, r.sources.clusters()); err != nil && !cache.Unavailable(err) {
		return rollout.Rules{}, err
	}
	if cluster := cache.Get[v1.RestateCluster](r.Cache, "", urls.ClusterOf(server.Endpoint)); cluster != nil {
		return rollout.RulesOfCluster(cluster), nil
	}
	for _, cluster := range cache.Find[v1.RestateCluster](r.Cache, "", "") {
		if rules := rollout.RulesOfCluster(cluster); rules.Restrict() && routing != nil {
			if isIt, err := r.answersFrom(ctx, cluster.Name, routing); isIt || err != nil {
				return rules, err
			}
		}
	}
	return rollout.Rules{}, nil
}

// answersFrom reports whether an answer comes from a RestateCluster. An address or an alias does not say so. But a
// node tells its own address, and the ids of deployments are unique.
func (r reader) answersFrom(ctx context.Context, cluster string, routing *restate.Routing) (bool, error) {
	for _, record := range cache.Find[v1alpha1.RestateVersion](r.Cache, serverIndex, "cluster/"+cluster) {
		for _, entry := range record.Spec.Registrations {
			if _, isKnown := routing.Deployments[entry.DeploymentID]; isKnown && urls.ClusterOf(entry.Endpoint) == cluster {
				return true, nil
			}
		}
	}
	pods, err := r.Pods(ctx, cluster, v1.SelectorLabels(cluster))
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return diagnose.IsReady(pod) && routing.IngressHost != "" && pod.Status.PodIP == routing.IngressHost
	}), err
}

// admit blocks for a namespace that may not register. One that is gone has no labels.
func (r reader) admit(ctx context.Context, rules rollout.Rules, name string) (result.Result, error) {
	var namespace corev1.Namespace
	if rules.Selector != nil {
		if err := r.API.Get(ctx, client.ObjectKey{Name: name}, &namespace); client.IgnoreNotFound(err) != nil {
			return result.Result{}, err
		}
	}
	return rules.Admit(name, namespace.Labels), nil
}

// holders finds who serves one service, and who has served it before.
func (r reader) holders(
	ctx context.Context, seen rollout.Observed, routing *restate.Routing, name string,
) (service ownership.Service, err error) {
	service.Route = routing.RouteTo(name, routing.Latest[name])
	service.Previous = r.cachedHolder(seen, routing.RouteTo(name, routing.Previous[name]))
	service.Holder = r.cachedHolder(seen, service.Route)
	if !service.Holder.Exists() && service.Route.ID != "" && isOffered(seen, name) {
		// A registration cannot be undone, so a cache that does not show a holder is no proof that there is none.
		records, err := r.liveRecords(ctx)
		if err != nil {
			return service, err
		}
		if key, _ := rollout.Holder(service.Route, records, nil); key.Name != "" {
			return service, result.Outdated(key.Name)
		}
	}
	return service, nil
}

func isOffered(seen rollout.Observed, service string) bool {
	for _, offer := range seen.Offers {
		if slices.Contains(offer.Services, service) {
			return true
		}
	}
	return false
}

func (r reader) cachedHolder(seen rollout.Observed, route restate.Route) ownership.Holder {
	if route.ID == "" {
		return ownership.Holder{}
	}
	key, version := r.cachedVersionAt(route)
	holder, d := ownership.Holder{Key: key}, r.neighbour(seen, key)
	if d != nil {
		holder.UID = d.UID
	}
	holder.Keeps = rollout.Keeps(d, cache.Get[v1alpha1.RestateVersion](r.Cache, key.Namespace, version), route.Service)
	return holder
}

func (r reader) cachedVersionAt(route restate.Route) (deployment client.ObjectKey, version string) {
	records := slices.Concat(
		cache.Find[v1alpha1.RestateVersion](r.Cache, routeIndex, route.ID),
		cache.Find[v1alpha1.RestateVersion](r.Cache, routeIndex, route.URL))
	return rollout.Holder(route, records, cache.Find[v1beta1.RestateDeployment](r.Cache, routeIndex, route.ID))
}

// neighbour returns a RestateDeployment, or nil. The reconciled one is as this reconcile sees it.
func (r reader) neighbour(seen rollout.Observed, key client.ObjectKey) *v1beta1.RestateDeployment {
	if key == r.key {
		return seen.Deployment
	}
	return cache.Get[v1beta1.RestateDeployment](r.Cache, key.Namespace, key.Name)
}

func (r reader) claimants(
	ctx context.Context, seen rollout.Observed, server rollout.Server, service ownership.Service,
) ([]ownership.Claimant, error) {
	name, rules := service.Route.Service, server.Sharing.Rules
	var claimants []ownership.Claimant
	for _, key := range r.sources.stakeholders([]string{name}, r.key) {
		d := r.neighbour(seen, key)
		if d == nil || d.DeletionTimestamp != nil {
			continue
		}
		claimant := ownership.Claimant{Key: key, Created: d.CreationTimestamp.Time}
		if entry, isListed := d.Spec.ListedService(name); isListed {
			claimant.Entry = &entry
		} else if !slices.ContainsFunc(recordsOf(r.Cache, key), awaits(name)) {
			continue
		}

		// The holder's claim stands wherever it registers now, and also if its namespace is no longer admitted.
		counts := key == service.Holder.Key
		register := d.Spec.Restate.Register
		isSameRestate := urls.SameRestate(register, server.Endpoint) ||
			(rules.Source != v1beta1.Endpoint{} && urls.SameRestate(register, rules.Source))
		if !counts && isSameRestate {
			refusal, err := r.admit(ctx, rules, key.Namespace)
			if err != nil {
				return nil, err
			}
			counts = !refusal.Blocks() && mayUse(server.Cloud, key.Namespace)
		}
		if counts {
			claimants = append(claimants, claimant)
		}
	}
	return claimants, nil
}

func awaits(service string) func(*v1alpha1.RestateVersion) bool {
	return func(record *v1alpha1.RestateVersion) bool {
		return record.Status.State == v1beta1.VersionPending && slices.Contains(record.Status.AwaitedServices, service)
	}
}

// mayUse is true for any Restate that is not in Restate Cloud.
func mayUse(cloud *urls.Cloud, namespace string) bool {
	return cloud == nil || cloud.Spec.Allows(namespace)
}
