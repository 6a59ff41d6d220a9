package rollout

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/ownership"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// These are the ways out for an object that has lost a service: to another RestateDeployment, and to anyone else.
const (
	AdviceOnClash = "Agree with its owners on who renames their service. " +
		"To take it back and keep it, list it in spec.services"
	AdviceOnStranger = "Find out who has registered that. Rolling out a new version takes the service back"
)

// routeOwned is Route for a version that also takes back the services which its object owns.
func routeOwned(seen Observed, facts restate.Facts) Routing {
	routing := Route(seen.Deployment, facts, seen.Versions)
	if slices.ContainsFunc(routing.Foreign, seen.takesBack) {
		routing.Action = Promote
	}
	return routing
}

// takesBack is false of a route that leads to no RestateDeployment. It may lead to one that another operator runs,
// and the two would take the service from each other for ever.
func (o Observed) takesBack(route restate.Route) bool {
	service := o.stakes(SpecServer, route.Service)
	return service.IsOwnedBy(o.key()) && service.Holder.Exists()
}

// explainForeign stalls a version that has lost services which it needs.
func explainForeign(seen Observed, routes []restate.Route) result.Result {
	for _, route := range routes {
		service := seen.stakes(SpecServer, route.Service)
		if objection, objected := service.ObjectionTo(seen.key()); objected {
			return explainObjection(seen.Servers[SpecServer], seen.Current.Name, route.Service, objection)
		}
	}
	advice := AdviceOnClash
	if !seen.stakes(SpecServer, routes[0].Service).Holder.Exists() {
		advice = AdviceOnStranger
	}
	stalled := result.Stall(meta.ForeignDeployment, "Restate routes %s. %s", describeForeign(seen, routes), advice)
	return stalled.RequeueAfter(blockedRecheck)
}

func explainObjection(server Server, version, service string, objection ownership.Objection) result.Result {
	cause, handOver := "which lists it in spec.services", "drop that entry"
	if !objection.IsListed {
		cause, handOver = "because each service there belongs to the namespace that serves it", "stop offering it"
	}
	return result.Stall(meta.ServiceClaimed,
		"%s cannot have the service %s in %s. That belongs to RestateDeployment %s, %s. "+
			"Give your service another name. If it is to move here, ask its owners to %s",
		version, service, server, objection.From, cause, handOver).RequeueAfter(blockedRecheck)
}

// checkRouted stalls a version that Restate routes to, if it does not serve all that the spec asks of it.
func checkRouted(seen Observed, t target, routing Routing) result.Result {
	if seen.Current.Rejected != "" {
		// The spec is that of the version which has failed.
		return result.Result{}
	}
	lost := slices.DeleteFunc(slices.Clone(routing.Foreign), func(route restate.Route) bool {
		_, isListed := seen.Deployment.Spec.ListedService(route.Service)
		return !isListed
	})
	if len(lost) > 0 {
		return explainForeign(seen, lost)
	}
	if len(seen.Deployment.Spec.Services) == 0 {
		return result.Result{}
	}
	handlers := map[string][]string{}
	for _, route := range t.facts.Routes {
		handlers[route.Service] = t.facts.Routing.Services[route.Service].Handlers
	}
	return checkListed(seen, t.Name(), handlers)
}

// announceTaking tells of the services that a version has just taken from other RestateDeployments. One that has
// lost a service against its will says so itself.
func announceTaking(seen Observed, t target) action.List {
	if t.Stored.Status.State == v1beta1.VersionLatest {
		return nil
	}
	var events action.List
	for _, service := range t.facts.Serves() {
		switch previous := seen.stakes(t.server, service).Previous; {
		case !previous.Exists(), previous.Key == seen.key():
		case previous.Keeps:
			events = append(events, action.Warning(meta.ServiceTaken,
				"%s has taken the service %s from RestateDeployment %s, which offers it too. "+
					"Unless that is meant, give your service another name", t.Name(), service, previous.Key))
		default:
			handedOver := action.Normal(meta.ServiceHandedOver,
				"The service %s has passed from RestateDeployment %s to RestateDeployment %s", service, previous.Key, seen.key())
			toPrevious := handedOver
			toPrevious.About = &v1beta1.RestateDeployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: previous.Key.Namespace, Name: previous.Key.Name, UID: previous.UID},
			}
			events = append(events, handedOver, toPrevious)
		}
	}
	return events
}

// lostRoutes returns the services that the version which has last served has lost to someone else.
func lostRoutes(seen Observed) []restate.Route {
	v, _ := lastRouted(seen)
	at := slices.IndexFunc(v.Registrations, atSpecServer)
	if at < 0 {
		return nil
	}
	return Route(seen.Deployment, v.Registrations[at].Facts, seen.Versions).Foreign
}

// announceLosses leaves out what status has already, so that a restart does not repeat it.
func announceLosses(seen Observed) action.List {
	var events action.List
	for _, route := range lostRoutes(seen) {
		isKnown := slices.ContainsFunc(seen.Deployment.Status.Services, func(stored v1beta1.ServiceStatus) bool {
			return stored.Name == route.Service && stored.TakenBy == takerOf(seen, route)
		})
		if !isKnown {
			events = append(events, action.Warning(meta.ServiceTaken,
				"This object has lost the service %s. Restate routes it to %s", route.Service, describeHolder(seen, route)))
		}
	}
	return events
}
