package rollout

import (
	"regexp"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/version"
)

// RouteAction is what it takes for Restate to route to the current version.
type RouteAction int

// The values of RouteAction.
const (
	// Routed needs nothing.
	Routed RouteAction = iota
	// Register makes the version known.
	Register
	// Promote registers it again by force, because another version of ours has its services.
	Promote
	// Foreign does nothing, because all its services are routed to someone else.
	Foreign
)

// Routing is the decision about the current version.
type Routing struct {
	Action RouteAction
	// Superseded is the smallest id that a promotion takes services from.
	Superseded string
	// Foreign are the version's services that are routed to someone else.
	Foreign []observer.Route
}

// Route decides from fresh facts about the current version. versions are all of the deployment's.
func Route(deployment *v1beta1.RestateDeployment, current observer.Facts, versions []Version) Routing {
	if current.ID == "" {
		return Routing{Action: Register}
	}
	var routing Routing
	for _, route := range current.Routes {
		switch {
		case route.ID == current.ID:
		case !isOurs(deployment, route, versions):
			routing.Foreign = append(routing.Foreign, route)
		case routing.Action != Promote || route.ID < routing.Superseded:
			routing.Action, routing.Superseded = Promote, route.ID
		}
	}
	if len(routing.Foreign) > 0 && len(routing.Foreign) == len(current.Routes) {
		routing.Action = Foreign
	}
	return routing
}

// hashedHost is long enough not to be a word, as the "db" of another Service greeter-db would be.
var hashedHost = regexp.MustCompile(`^[` + version.Alphabet + `]{6,10}$`)

// isOurs knows a version by its URL too, since its record is lost when a cluster is rebuilt from Git.
func isOurs(deployment *v1beta1.RestateDeployment, route observer.Route, versions []Version) bool {
	for _, v := range versions {
		if slices.ContainsFunc(v.Registrations, func(r Registration) bool { return r.ID != "" && r.ID == route.ID }) {
			return true
		}
	}
	rest, named := strings.CutPrefix(route.URL, "http://"+deployment.VersionName(""))
	hash, _, inNamespace := strings.Cut(rest, "."+deployment.Namespace+".svc.")
	return named && inNamespace && hashedHost.MatchString(hash)
}
