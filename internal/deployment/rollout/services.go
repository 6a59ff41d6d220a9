package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// listServices returns what status says of the services. It stays as it is while the spec's Restate does not answer.
func listServices(seen Observed, kafka subscriptions.Plan) []v1beta1.ServiceStatus {
	routing := seen.RoutingAt(SpecServer)
	if routing == nil {
		return seen.Deployment.Status.Services
	}
	byName := map[string]v1beta1.ServiceStatus{}
	for _, listed := range seen.Deployment.Spec.Services {
		status := v1beta1.ServiceStatus{Name: listed.Name}
		if v, at, isServed := servingEntry(seen, SpecServer, listed.Name); isServed {
			status = describeService(seen, v, at, listed.Name)
		}
		status.Warnings = append(status.Warnings, kafka.Warnings[listed.Name]...)
		byName[listed.Name] = status
	}
	// A subscription is listed for as long as Restate has it, since a deleted namespace leaves no other note of it.
	for _, note := range notesAt(seen, SpecServer) {
		if !subscriptions.Contains(routing.Subscriptions, note) && routing.SubscriptionsErr == nil {
			continue
		}
		status := byName[note.Service]
		status.Name, status.Subscriptions = note.Service, append(status.Subscriptions, note.SubscriptionStatus)
		byName[note.Service] = status
	}
	for _, route := range lostRoutes(seen) {
		status := byName[route.Service]
		status.Name, status.TakenBy = route.Service, takerOf(seen, route)
		byName[route.Service] = status
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b v1beta1.ServiceStatus) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

func describeService(seen Observed, v Version, at int, name string) v1beta1.ServiceStatus {
	service := v.Registrations[at].Routing.Services[name]
	status := v1beta1.ServiceStatus{Name: name, Version: v.Name(), Settings: restate.SettingsOf(service.Settings)}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}

	wanted := wantedSettings(seen, name)
	declared, isKnown := declaredAt(seen, v, at, name)
	if wanted.ArePrivate() && !declared.ArePrivate() {
		warn("Only spec.services makes %s private, so it is public for a moment at each registration. "+
			"Declare it private in its code too", name)
	}
	if wanted.ArePrivate() && len(service.PublicHandlers) > 0 {
		warn("The ingress still accepts calls to %s, because the code of %s declares them public",
			strings.Join(service.PublicHandlers, ", "), name)
	}
	dropped := valuesOf(v.Record.Spec.Registrations[at].ManagedSettings, name).Without(wanted)
	if len(dropped) > 0 && !isKnown {
		warn("%s keeps {%s} until a pod of %s has said what its code declares", name, dropped, v.Name())
	}
	return status
}

// servingEntry returns the version and the position of the registration that a Restate routes a service to.
func servingEntry(seen Observed, server ServerID, service string) (Version, int, bool) {
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			if r.Server == server && slices.Contains(r.Serves(), service) {
				return v, at, true
			}
		}
	}
	return Version{}, 0, false
}
