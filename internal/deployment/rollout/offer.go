package rollout

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// offerLifetime is short, because a version's pods can start again with other config, and then offer other services.
const offerLifetime = time.Minute

// Offer is what Restate has answered to the dry run of a version's registration.
type Offer struct {
	restate.Registered
	At         time.Time
	Generation int64
}

// FreshOffers returns those that can still be acted on.
func FreshOffers(offers map[string]Offer, d *v1beta1.RestateDeployment, now time.Time) map[string]Offer {
	fresh := maps.Clone(offers)
	maps.DeleteFunc(fresh, func(_ string, offer Offer) bool {
		return offer.Generation != d.Generation || now.Sub(offer.At) > offerLifetime
	})
	return fresh
}

// needsOffer reports whether anything depends on what a version offers. Otherwise it is registered unseen.
func needsOffer(seen Observed, t target) bool {
	sharing := seen.Servers[t.server].Sharing
	return sharing.HasLists || sharing.Rules.Ownership == meta.OwnedByNamespace || len(seen.Deployment.Spec.Services) > 0
}

// dryRun returns the request that asks what a registration would do.
func dryRun(register Register) Register {
	register.Request.DryRun = true
	return register
}

// checkOffer stalls a version that must not be registered. The returned version notes the services that it waits for.
func checkOffer(seen Observed, t target, offer Offer) (Version, result.Result) {
	// The spec says nothing of a version that serves in its place, which must be able to return.
	isDescribed := t.Name() == seen.Current.Name && seen.Current.Rejected == ""
	// A mistake in the list must not keep the version that has served from returning to a Restate that has lost it.
	if isDescribed && !isLastRouted(seen, t.Version) {
		lacking := result.First(checkListed(seen, t.Name(), offer.Handlers), checkSubscribed(seen, t.Name(), offer))
		if lacking.Blocks() {
			return t.Version, lacking.RequeueAfter(offerLifetime)
		}
	}

	var stalled result.Result
	var awaited []string
	for _, name := range offer.Services {
		service := seen.stakes(t.server, name)
		objection, objected := service.ObjectionTo(seen.key())
		if objected && (isDescribed || service.Holder.Key != seen.key()) {
			stalled = result.First(stalled, explainObjection(seen.Servers[t.server], t.Name(), name, objection))
			awaited = append(awaited, name)
		}
	}
	if len(awaited) == 0 {
		// The note stays until Restate routes to the version, since the owner must serve until then.
		return t.Version, stalled
	}
	return t.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.AwaitedServices = awaited }), stalled
}

// checkListed stalls a version that lacks a service or a handler which spec.services names. handlers are by service.
func checkListed(seen Observed, version string, handlers map[string][]string) result.Result {
	for _, listed := range seen.Deployment.Spec.Services {
		offered, isOffered := handlers[listed.Name]
		if !isOffered {
			return result.Stall(meta.ServiceMissing,
				"spec.services lists %s, which %s does not offer. It offers %s. Correct the name, or drop the entry",
				listed.Name, version, strings.Join(slices.Sorted(maps.Keys(handlers)), ", "))
		}
		for _, s := range listed.Subscriptions {
			if !slices.Contains(offered, s.Handler) {
				return result.Stall(meta.HandlerMissing,
					"spec.services subscribes %s/%s to the topic %s, and %s has no such handler. It has %s. "+
						"Keep the handler, or change the subscription",
					listed.Name, s.Handler, s.Topic, version, strings.Join(offered, ", "))
			}
		}
	}
	return result.Result{}
}

// checkSubscribed stalls a version that drops the handler of a subscription which was made by hand. Restate would
// accept the version, and stop reading the topic.
func checkSubscribed(seen Observed, version string, offer Offer) result.Result {
	routing, own := seen.RoutingAt(SpecServer), notesAt(seen, SpecServer)
	// A Restate that refuses to list subscriptions will always do so, and must not hold up every rollout.
	if err := routing.SubscriptionsErr; err != nil && !restate.IsRefusal(err) && len(seen.Deployment.Spec.Services) > 0 {
		return Explain(seen.Servers[SpecServer].String(), err, seen.Now)
	}
	for _, s := range routing.Subscriptions {
		_, isListed := seen.Deployment.Spec.ListedService(s.Service)
		isOwn := subscriptions.Contains(own, s)
		isFed := slices.Contains(routing.Services[s.Service].Handlers, s.Handler)
		if isListed && !isOwn && isFed && !slices.Contains(offer.Handlers[s.Service], s.Handler) {
			return result.Stall(meta.HandlerMissing,
				"%s drops the handler of %s, the subscription of %s, which spec.services does not declare. "+
					"Keep the handler, or end that subscription", version, s.ID, subscriptions.Describe(s))
		}
	}
	return result.Result{}
}

// routesOf returns where Restate routes the services of an offer, as deployment ids by service.
func routesOf(routing *restate.Routing, offer Offer) map[string]string {
	routes := map[string]string{}
	for _, service := range offer.Services {
		routes[service] = routing.Latest[service]
	}
	return routes
}
