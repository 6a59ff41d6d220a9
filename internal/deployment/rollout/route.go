package rollout

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// RouteAction is what it takes for Restate to route to a version.
type RouteAction int

// The values of RouteAction.
const (
	// Routed needs nothing.
	Routed RouteAction = iota
	// RegisterNew makes the version known.
	RegisterNew
	// Promote registers it again by force, because another version of ours has its services.
	Promote
	// Foreign does nothing, because all its services are routed to someone else.
	Foreign
)

// Routing is the decision about a version that is to get new invocations.
type Routing struct {
	Action RouteAction
	// Superseded is the smallest id that a promotion takes services from.
	Superseded string
	// Foreign are the version's services that are routed to someone else.
	Foreign []restate.Route
}

// Route decides from fresh facts about one version. versions are all of the deployment's.
func Route(deployment *v1beta1.RestateDeployment, facts restate.Facts, versions []Version) Routing {
	if facts.ID == "" {
		return Routing{Action: RegisterNew}
	}
	var routing Routing
	for _, route := range facts.Routes {
		switch {
		case route.ID == facts.ID:
		case !isOurs(deployment, route, versions):
			routing.Foreign = append(routing.Foreign, route)
		case routing.Action != Promote || route.ID < routing.Superseded:
			routing.Action, routing.Superseded = Promote, route.ID
		}
	}
	if len(routing.Foreign) > 0 && len(routing.Foreign) == len(facts.Routes) {
		routing.Action = Foreign
	}
	return routing
}

// hashedHost is long enough not to be a word, as the "db" of another Service greeter-db would be.
var hashedHost = regexp.MustCompile(`^[` + hash.Alphabet + `]{6,10}$`)

// isOurs knows a version by its URL too, since its record is lost when a cluster is rebuilt from Git.
func isOurs(deployment *v1beta1.RestateDeployment, route restate.Route, versions []Version) bool {
	for _, v := range versions {
		if slices.ContainsFunc(v.Registrations, func(r Registration) bool { return r.ID != "" && r.ID == route.ID }) {
			return true
		}
	}
	// A URL through a tunnel has the version's host in its path.
	_, rest, named := strings.Cut(route.URL, "/"+deployment.VersionName(""))
	suffix, _, inNamespace := strings.Cut(rest, "."+deployment.Namespace+".svc.")
	return named && inNamespace && hashedHost.MatchString(suffix)
}

// target is a version that is to get new invocations, and where.
type target struct {
	Version
	server ServerID
	url    string
	facts  restate.Facts
}

// entry returns the position of the target's entry in its record, or -1.
func (t target) entry() int { return t.EntryAt(t.server, t.url) }

// withEntry returns the target with what Restate knows of it in its record. An entry is added if Restate
// knows the version, or is about to be told of it.
func (t target) withEntry(seen Observed, registering bool) target {
	at := t.entry()
	if at < 0 && !registering && t.facts.ID == "" {
		return t
	}
	server := seen.Servers[t.server]
	t.Version = t.withRecord(func(record *v1alpha1.RestateVersion) {
		entries := &record.Spec.Registrations
		if at < 0 {
			at, *entries = len(*entries), append(*entries, v1alpha1.Registration{Endpoint: server.Endpoint})
		}
		entry := &(*entries)[at]
		entry.URL, entry.DeploymentID = t.url, cmp.Or(t.facts.ID, entry.DeploymentID)
	})
	if at == len(t.Registrations) {
		added := Registration{Facts: t.facts, Server: t.server, Endpoint: server.String()}
		t.Registrations = append(slices.Clone(t.Registrations), added)
	}
	return t
}

// routingPlan is what is done for Restate to route to a version, or because it does.
type routingPlan struct {
	Version
	// routed is set if Restate routes to it, and unrouted if it is known not to.
	routed   *Routing
	unrouted bool
	// afterSave follows the write of its record.
	afterSave    action.List
	registration Task
	// isDryRun is true if that task only asks what the version offers.
	isDryRun  bool
	questions []Question
	result    result.Result
	warnings  []warning
	podCheck  podCheck
	// evidence is set if its analysis has judged it.
	evidence *v1beta1.Evidence
}

func (p routingPlan) exists() bool { return p.Record != nil }

func (p routingPlan) effects() map[string]effects {
	if !p.exists() {
		return nil
	}
	return map[string]effects{p.Name(): {afterSave: p.afterSave, warnings: p.warnings, podCheck: p.podCheck}}
}

// lastRouted returns the version that Restate was last seen to begin routing to.
func lastRouted(seen Observed) (Version, bool) {
	var last Version
	for _, v := range seen.Versions {
		at := v.Record.Status.RoutedAt
		if at != nil && (last.Record == nil || last.Record.Status.RoutedAt.Before(at)) {
			last = v
		}
	}
	return last, last.Record != nil
}

func isLastRouted(seen Observed, v Version) bool {
	last, exists := lastRouted(seen)
	return exists && last.Name() == v.Name()
}

// confirmRouted notes that Restate routes to a version, and then judges it.
func confirmRouted(seen Observed, t target, routing Routing) routingPlan {
	t = t.withEntry(seen, true)
	v := t.withState(v1beta1.VersionLatest, seen.Now)
	if !isLastRouted(seen, v) {
		v = v.withRecord(func(record *v1alpha1.RestateVersion) {
			record.Status.RoutedAt = new(metav1.NewMicroTime(seen.Now))
		})
	}
	if len(v.Record.Status.AwaitedServices) > 0 {
		v = v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.AwaitedServices = nil })
	}
	plan := analyse(seen, v, t.facts.Tallies)
	plan.routed, plan.afterSave = &routing, append(announceTaking(seen, t), plan.afterSave...)
	if len(v.Record.Spec.Registrations[t.entry()].SavedSettings) > 0 {
		// The write of what is left to restore triggers the next reconcile.
		plan.result = result.KeepStatus()
	}
	plan.result = result.First(plan.result, result.Ready(meta.Deployed, "Restate routes to %s", v.Name()))
	return plan
}
