package observer

import (
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Target is one registration that an object asks about.
type Target struct {
	// Version names it in metrics.
	Version string
	// ID and URL identify it. Either may be empty.
	ID, URL string
	// Drains is true if its unfinished invocations must be counted.
	Drains bool
	// Retired is true if it has no pods. Its work is looked for whenever Restate may have been restored.
	Retired bool
	// Analysis asks for tallies of its invocations, unless it is empty.
	Analysis restate.Criteria
}

// differs reports whether other could lead to another decision or report.
func differs(f, other restate.Facts, exact bool) bool {
	sameErrors := errorText(f.Err) == errorText(other.Err) &&
		errorText(f.ScanErr) == errorText(other.ScanErr) &&
		errorText(f.Tallies.Err) == errorText(other.Tallies.Err)
	sameFreshness := f.Fresh == other.Fresh && f.Lagging == other.Lagging && f.ServerVersion == other.ServerVersion
	sameRouting := f.ID == other.ID && f.Absent == other.Absent && slices.Equal(f.Routes, other.Routes)
	sameScan := f.Counted == other.Counted && f.Idle == other.Idle
	sameWork := f.Work.Magnitude() == other.Work.Magnitude()
	if exact {
		sameWork = f.Work == other.Work
	}
	sameTallies := f.Tallies.At.Equal(other.Tallies.At)
	return !sameErrors || !sameFreshness || !sameRouting || !sameScan || !sameWork || !sameTallies
}

// sameServices compares the settings of the services that a target serves, and their Kafka subscriptions if those are
// asked for. Both facts must have the same routes.
func sameServices(f, other restate.Facts, withKafka bool) bool {
	a, b := f.Routing, other.Routing
	if a == b || a == nil || b == nil {
		return a == b
	}
	if withKafka && errorText(a.SubscriptionsErr) != errorText(b.SubscriptionsErr) {
		return false
	}
	return !slices.ContainsFunc(f.Serves(), func(service string) bool {
		return a.Services[service].Settings != b.Services[service].Settings ||
			(withKafka && !slices.Equal(subscriptionIDs(a, service), subscriptionIDs(b, service)))
	})
}

// subscriptionIDs stand for the subscriptions themselves, since Restate cannot change one.
func subscriptionIDs(routing *restate.Routing, service string) []string {
	var ids []string
	for _, subscription := range routing.Subscriptions {
		if subscription.Service == service {
			ids = append(ids, subscription.ID)
		}
	}
	return ids
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// routing is one answer about the routing.
type routing struct {
	*restate.Routing
	began time.Time
	byURL map[string]string
}

func newRouting(answer *restate.Routing, began time.Time) *routing {
	r := &routing{Routing: answer, began: began, byURL: map[string]string{}}
	for id, deployment := range answer.Deployments {
		r.byURL[deployment.URL] = max(id, r.byURL[deployment.URL])
	}
	return r
}

// find prefers the URL, which is what Restate calls, to an id that may be out of date or miscopied.
func (r *routing) find(target Target) (restate.Deployment, bool) {
	byID, known := r.Deployments[target.ID]
	id, knownByURL := r.byURL[target.URL]
	if knownByURL && target.URL != "" && byID.URL != target.URL {
		return r.Deployments[id], true
	}
	return byID, known
}

// lacksRoutesOf reports whether the answer lists a target, but not where its services are routed. Its two
// halves are then from different moments, or from different admin nodes.
func (r *routing) lacksRoutesOf(target Target) bool {
	deployment, _ := r.find(target)
	return slices.ContainsFunc(deployment.Services, func(service string) bool {
		_, known := r.Deployments[r.Latest[service]]
		return !known
	})
}
