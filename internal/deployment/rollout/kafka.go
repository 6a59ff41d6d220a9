package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// unsubscribing is the group of the tasks that end subscriptions. No note of one is dropped unless they succeed,
// and no version is removed, since its record may hold such a note.
const unsubscribing = "unsubscribing"

// NeedsSubscriptions reports whether a decision depends on the Kafka subscriptions that Restate has.
func NeedsSubscriptions(seen Observed) bool {
	hasNotes := func(v Version) bool {
		return slices.ContainsFunc(v.Record.Spec.Registrations, func(entry v1alpha1.Registration) bool {
			return len(entry.Subscriptions) > 0
		})
	}
	return seen.deleting() || len(seen.Deployment.Spec.Services) > 0 || slices.ContainsFunc(seen.Versions, hasNotes)
}

// kafkaPlan keeps exactly one subscription for each that spec.services declares.
type kafkaPlan struct {
	// seen has the notes in its records.
	seen    Observed
	effects map[string]effects
	// ending comes before the write of the records, and creating after it.
	ending, creating []Task
	// atSpecServer is the decision about the spec's Restate.
	atSpecServer subscriptions.Plan
	// isPending is true if that Restate has other subscriptions than it should.
	isPending bool
	// endsListed is false if ending only makes sure of subscriptions that Restate no longer lists.
	endsListed bool
}

// decideKafka leaves the subscriptions in a former Restate alone until the spec's has replaced it.
func decideKafka(seen Observed, isReplaced bool) kafkaPlan {
	plan := kafkaPlan{seen: seen, effects: map[string]effects{}}
	for id := range seen.Servers {
		server := ServerID(id)
		if routing := seen.RoutingAt(server); routing != nil && (server == SpecServer || isReplaced) {
			plan = plan.decideAt(server, routing, subscriptionState(seen, server, routing))
		}
	}
	return plan
}

func (p kafkaPlan) decideAt(server ServerID, routing *restate.Routing, state subscriptions.State) kafkaPlan {
	if p.seen.deleting() {
		p = p.warnOfUndeclared(server, state)
	}
	if len(state.Declared) == 0 && len(state.Noted) == 0 {
		return p
	}
	purpose := ForCommit
	if server != SpecServer && !p.seen.deleting() {
		purpose = ForUpkeep
	}
	if err := routing.SubscriptionsErr; err != nil {
		p.ending = append(p.ending, Task{Purpose: purpose, Group: unsubscribing, Err: &AdminError{Server: server, Err: err}})
		p.endsListed = true
		return p
	}

	decided := state.Decide()
	for _, ended := range decided.End {
		actions := action.List{action.Confirm{}, Unsubscribe{Server: server, ID: ended.ID}}
		if len(state.Existing) > 0 {
			p.endsListed = true
			actions = append(actions,
				action.Normal(meta.Unsubscribed, "Ended %s, the subscription of %s", ended.ID, subscriptions.Describe(ended)))
		}
		p.ending = append(p.ending, Task{Purpose: purpose, Group: unsubscribing, Actions: actions})
	}
	p = p.withNotes(server, decided.Notes)
	for _, wanted := range decided.Create {
		v, _, _ := servingEntry(p.seen, server, wanted.Service)
		announce := action.Normal(meta.Subscribed,
			"Subscribed %s, in the group %s", subscriptions.Describe(wanted), wanted.Group)
		actions := action.List{action.Confirm{}, Subscribe{Server: server, Subscription: wanted}, announce}
		p.creating = append(p.creating, Task{Purpose: purpose, After: recordGroup(v), Actions: actions})
	}
	if server == SpecServer {
		// The way back from a failed analysis may lack a handler for good.
		isLacking := len(decided.InForce) < len(state.Declared) && p.seen.Current.Rejected == ""
		p.atSpecServer, p.isPending = decided, isLacking || len(decided.End)+len(decided.Create) > 0
	}
	return p
}

// result blocks while the spec's subscriptions are not all in force.
func (p kafkaPlan) result() result.Result {
	switch problem := p.atSpecServer.Problem; {
	case problem.Blocks():
		// The observer does not report a change of another service's subscriptions.
		return problem.RequeueAfter(blockedRecheck)
	case p.isPending:
		return result.KeepStatus()
	}
	return result.Result{}
}

func subscriptionState(seen Observed, server ServerID, routing *restate.Routing) subscriptions.State {
	state := subscriptions.State{Existing: routing.Subscriptions, Noted: notesAt(seen, server)}
	if !NeedsSubscriptions(seen) {
		return state
	}
	state.Seed, state.Handlers = fmt.Sprint(seen.Deployment.UID, seen.Now.UnixNano()), map[string][]string{}
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			if r.Server != server {
				state.NotedElsewhere = append(state.NotedElsewhere, v.Record.Spec.Registrations[at].Subscriptions...)
				continue
			}
			for _, service := range r.Serves() {
				state.Handlers[service] = routing.Services[service].Handlers
			}
		}
	}
	for _, service := range seen.Servers[server].Sharing.Services {
		if heir, exists := seen.heirOf(service); exists {
			state.DeclaredByOthers = append(state.DeclaredByOthers, subscriptions.Declared(*heir.Entry)...)
		}
	}
	if server == SpecServer && !seen.deleting() {
		state.Declared = subscriptions.Declared(seen.Deployment.Spec.Services...)
	}
	if seen.refusal(server).Blocks() {
		// Without a handler to feed, each declared subscription stays as it is.
		for service := range state.Handlers {
			state.Handlers[service] = nil
		}
	}
	return state
}

// notesAt returns the object's subscriptions in one Restate. In a deletion that includes those in status, which are
// all that a terminating namespace leaves.
func notesAt(seen Observed, server ServerID) []v1alpha1.Subscription {
	var notes []v1alpha1.Subscription
	add := func(note v1alpha1.Subscription) {
		if !subscriptions.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	for _, v := range seen.Versions {
		for at, r := range v.Registrations {
			for _, note := range v.Record.Spec.Registrations[at].Subscriptions {
				if r.Server == server {
					add(note)
				}
			}
		}
	}
	if seen.NamespaceGoing && server == SpecServer {
		for _, service := range seen.Deployment.Status.Services {
			for _, listed := range service.Subscriptions {
				add(v1alpha1.Subscription{SubscriptionStatus: listed, Service: service.Name})
			}
		}
	}
	return notes
}

// withNotes puts each note into the record of the version that serves its service, since that version goes last.
// The note of a service that no version serves stays where it is.
func (p kafkaPlan) withNotes(server ServerID, notes []v1alpha1.Subscription) kafkaPlan {
	for _, v := range p.seen.Versions {
		for at, r := range v.Registrations {
			if r.Server != server {
				continue
			}
			before := v.Record.Spec.Registrations[at].Subscriptions
			after := slices.DeleteFunc(slices.Clone(notes), func(note v1alpha1.Subscription) bool {
				if serving, servingAt, isServed := servingEntry(p.seen, server, note.Service); isServed {
					return serving.Name() != v.Name() || servingAt != at
				}
				return !subscriptions.Contains(before, note)
			})
			isDropped := func(note v1alpha1.Subscription) bool { return !subscriptions.Contains(notes, note) }
			if slices.ContainsFunc(before, isDropped) {
				own := p.effects[v.Name()]
				own.after = unsubscribing
				p.effects[v.Name()] = own
			}
			v = v.withRecord(func(record *v1alpha1.RestateVersion) { record.Spec.Registrations[at].Subscriptions = after })
			p.seen = p.seen.with(v)
		}
	}
	return p
}

// warnOfUndeclared names the subscriptions that can keep a deletion's drain from ending, and are not its to end.
func (p kafkaPlan) warnOfUndeclared(server ServerID, state subscriptions.State) kafkaPlan {
	for _, s := range state.Existing {
		v, _, isServed := servingEntry(p.seen, server, s.Service)
		isDeclared := slices.ContainsFunc(slices.Concat(state.Noted, state.DeclaredByOthers),
			func(declared v1alpha1.Subscription) bool { return subscriptions.Covers(declared, s) })
		if isServed && !isDeclared && successorOf(p.seen, v) == "" {
			own := p.effects[v.Name()]
			own.warnings = append(own.warnings, warning{meta.SubscriptionsLeft, fmt.Sprintf(
				"%s, the subscription of %s, was made by hand. It stays, and the drain cannot end while it brings records",
				s.ID, subscriptions.Describe(s))})
			p.effects[v.Name()] = own
		}
	}
	return p
}

// unserved is the consequence for subscriptions whose versions have gone.
const unserved = "and nothing runs their invocations"

// warnOfSubscriptions names those that a deletion leaves in Restate.
func warnOfSubscriptions(seen Observed, consequence string) action.List {
	var left []string
	for id := range seen.Servers {
		for _, note := range notesAt(seen, ServerID(id)) {
			left = append(left, fmt.Sprintf("%s (%s)", note.ID, subscriptions.Describe(note)))
		}
	}
	if len(left) == 0 {
		return nil
	}
	warning := action.Warning(meta.SubscriptionsLeft,
		"These Kafka subscriptions stay in Restate, %s: %s", consequence, strings.Join(left, ", "))
	warning.About = eventTarget(seen)
	return action.List{warning}
}
