package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/ownership"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Sharing is what was observed of the other users of one Restate.
type Sharing struct {
	Rules Rules
	// Refusal blocks if this object's namespace may not register there.
	Refusal result.Result
	// HasLists is true if any RestateDeployment has spec.services.
	HasLists bool
	// Services has those of ServicesAtStake, once the Restate has said where it routes.
	Services map[string]ownership.Service
}

// Rules are those of the RestateCluster or the RestateCloudEnvironment that an endpoint leads to.
type Rules struct {
	// Source names that object. It is empty if there is none.
	Source    v1beta1.Endpoint
	Ownership meta.ServiceOwnership
	// Selector is nil if every namespace may register.
	Selector *metav1.LabelSelector
}

// RulesOfCluster returns a RestateCluster's.
func RulesOfCluster(cluster *v1.RestateCluster) Rules {
	security := cluster.Spec.Security
	return Rules{v1beta1.Endpoint{Cluster: cluster.Name}, security.ServiceOwnership, security.NamespaceSelector}
}

// RulesOfEnvironment returns a RestateCloudEnvironment's.
func RulesOfEnvironment(environment *v1beta1.RestateCloudEnvironment) Rules {
	spec := environment.Spec
	return Rules{v1beta1.Endpoint{Cloud: environment.Name}, spec.ServiceOwnership, spec.NamespaceSelector}
}

// Restrict reports whether the rules keep anyone from anything.
func (r Rules) Restrict() bool { return r.Selector != nil || r.Ownership == meta.OwnedByNamespace }

// Admit stalls a namespace that the selector does not match. The labels of namespaces are not watched.
func (r Rules) Admit(namespace string, namespaceLabels map[string]string) result.Result {
	if r.Selector == nil {
		return result.Result{}
	}
	source := urls.Describe(r.Source)
	selector, err := metav1.LabelSelectorAsSelector(r.Selector)
	if err != nil {
		return result.Stall(meta.NamespaceNotAllowed,
			"No namespace may register with %s, because its namespaceSelector is not valid: %v. Ask its owner to correct it",
			source, err).RequeueAfter(blockedRecheck)
	}
	if selector.Matches(labels.Set(namespaceLabels)) {
		return result.Result{}
	}
	return result.Stall(meta.NamespaceNotAllowed,
		"Namespace %s may not register with %s, whose namespaceSelector is %s. Ask its owner to admit the namespace",
		namespace, source, selector).RequeueAfter(blockedRecheck)
}

// RoutingAt returns the last answer of a Restate, or nil if it has given none that counts.
func (o Observed) RoutingAt(server ServerID) *restate.Routing {
	if server == SpecServer && o.Current.Facts.Fresh {
		return o.Current.Facts.Routing
	}
	for _, v := range o.Versions {
		for _, r := range v.Registrations {
			if r.Server == server && r.Fresh {
				return r.Routing
			}
		}
	}
	return nil
}

// ServicesAtStake returns the services that the object lists, offers or has a subscription for, in order.
func ServicesAtStake(seen Observed) []string {
	names := sets.New[string]()
	addRoutes := func(facts restate.Facts) {
		for _, route := range facts.Routes {
			names.Insert(route.Service)
		}
	}
	addRoutes(seen.Current.Facts)
	for _, listed := range seen.Deployment.Spec.Services {
		names.Insert(listed.Name)
	}
	for _, v := range seen.Versions {
		names.Insert(seen.Offers[v.Name()].Services...)
		for at, r := range v.Registrations {
			addRoutes(r.Facts)
			for _, note := range v.Record.Spec.Registrations[at].Subscriptions {
				names.Insert(note.Service)
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Holder returns the RestateDeployment that a route leads to, and the name of that version. Records are matched by
// their URL too, since one is written before its registration, and gets the id only afterwards.
func Holder(
	route restate.Route, records []*v1alpha1.RestateVersion, deployments []*v1beta1.RestateDeployment,
) (key types.NamespacedName, version string) {
	isRouted := func(entry v1alpha1.Registration) bool {
		return entry.DeploymentID == route.ID || (entry.URL != "" && entry.URL == route.URL)
	}
	for _, record := range records {
		if slices.ContainsFunc(record.Spec.Registrations, isRouted) &&
			!urls.LeadsElsewhere(route.URL, record.Namespace, record.Name) {
			return types.NamespacedName{Namespace: record.Namespace, Name: record.Spec.Deployment}, record.Name
		}
	}
	// A suspended deployment does not write its records again if they are deleted.
	for _, d := range deployments {
		for _, listed := range d.Status.Versions {
			if listed.DeploymentID == route.ID && !urls.LeadsElsewhere(route.URL, d.Namespace, listed.Name) {
				return types.NamespacedName{Namespace: d.Namespace, Name: d.Name}, listed.Name
			}
		}
	}
	return types.NamespacedName{}, ""
}

// Keeps reports whether a RestateDeployment means to go on serving a service that one of its versions has.
// The deployment and that version's record may be nil.
func Keeps(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, service string) bool {
	if d == nil || d.DeletionTimestamp != nil {
		return false
	}
	if _, isListed := d.Spec.ListedService(service); isListed || record == nil {
		return true
	}
	// An old version that is the way back from an analysis, or that is registered again, is not left behind.
	isNeeded := slices.ContainsFunc(d.Status.Versions, func(listed v1beta1.VersionStatus) bool {
		return listed.Name == record.Name && (listed.HeldBy == meta.HeldByAnalysis || listed.HeldBy == meta.HeldByRouting)
	})
	state := record.Status.State
	return isNeeded || (state != v1beta1.VersionDraining && state != v1beta1.VersionRetired)
}

// stakes returns who has a stake in one service of a Restate.
func (o Observed) stakes(server ServerID, service string) ownership.Service {
	return o.Servers[server].Sharing.Services[service]
}

// heirOf returns the other object whose entry in spec.services counts for a service, or is about to.
func (o Observed) heirOf(service ownership.Service) (ownership.Claimant, bool) {
	heir, exists := service.Owner()
	if !exists && service.Holder.Key == o.key() {
		heir, exists = service.Heir()
	}
	return heir, exists && heir.Key != o.key()
}

// refusal blocks if this object's namespace may not register with a Restate.
func (o Observed) refusal(server ServerID) result.Result { return o.Servers[server].Sharing.Refusal }

func (o Observed) key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Deployment.Namespace, Name: o.Deployment.Name}
}

// describeHolder names whom the spec's Restate routes a service to.
func describeHolder(seen Observed, route restate.Route) string {
	if holder := seen.stakes(SpecServer, route.Service).Holder; holder.Exists() {
		return fmt.Sprintf("RestateDeployment %s (%s)", holder.Key, route.ID)
	}
	return route.ID + ", which belongs to no RestateDeployment"
}

func describeForeign(seen Observed, routes []restate.Route) string {
	var described []string
	for _, route := range routes {
		described = append(described, route.Service+" to "+describeHolder(seen, route))
	}
	return strings.Join(described, ", and ")
}

// successorOf says who is about to take over a service that an old version serves, or gives "".
func successorOf(seen Observed, v Version) string {
	for _, r := range v.Registrations {
		for _, service := range r.Serves() {
			successor, waits := seen.stakes(r.Server, service).Successor()
			if waits && successor.Key != seen.key() {
				return fmt.Sprintf("Serves %s until RestateDeployment %s, which claims it, has taken it over",
					service, successor.Key)
			}
		}
	}
	return ""
}

// takerOf returns what status says of whom a route leads to.
func takerOf(seen Observed, route restate.Route) string {
	var key string
	if holder := seen.stakes(SpecServer, route.Service).Holder; holder.Exists() {
		key = holder.Key.String()
	}
	return cmp.Or(key, route.ID)
}
