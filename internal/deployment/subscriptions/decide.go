// Package subscriptions decides which Kafka subscriptions a RestateDeployment creates and ends in one Restate.
//
// Restate cannot change a subscription, and does not say who has made one. So a change is an end and then a new
// subscription in the same group, and the operator keeps a note of each one that it has made or adopted.
package subscriptions

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// State is the input of the decision.
type State struct {
	// Existing are all that Restate has, sorted by id.
	Existing []Subscription
	// Declared are those of the spec. A deletion declares none.
	Declared []Subscription
	// Noted are this object's in this Restate, and NotedElsewhere those in a Restate that it is leaving.
	Noted, NotedElsewhere []Subscription
	// DeclaredByOthers are those of other RestateDeployments that own the service.
	DeclaredByOthers []Subscription
	// Handlers has each service that Restate routes to this object.
	Handlers map[string][]string
	// Seed makes the ids of new subscriptions unlike those of any earlier ones.
	Seed string
}

// Plan is the decision.
type Plan struct {
	// Notes replace those of the state. They must be written before anything is created.
	Notes []Subscription
	// End comes before the write of the notes, and Create after it.
	End, Create []Subscription
	// InForce are the declared ones that Restate has.
	InForce []Subscription
	// Problem is why a declared one cannot be made.
	Problem result.Result
	// Warnings are by service.
	Warnings map[string][]string
}

// Decide returns the next step. Each is safe to repeat after a crash.
func (s State) Decide() Plan {
	plan := Plan{Warnings: map[string][]string{}}
	var wanted []Subscription
	for _, declared := range s.Declared {
		wanted = append(wanted, s.resolve(declared))
	}
	plan.Problem = result.First(CheckGroups(s.Declared), CheckGroups(wanted))
	isValid := !plan.Problem.Blocks()

	// A declared subscription is made if its handler is served. Otherwise the one that it replaces is kept.
	var makeable, kept []Subscription
	for i, want := range wanted {
		prior, isNoted := Predecessor(s.Declared[i], s.Declared, s.Noted)
		rival := s.checkRivals(want)
		switch {
		case isValid && slices.Contains(s.Handlers[want.Service], want.Handler) && !rival.Blocks():
			makeable = append(makeable, want)
		case isNoted:
			// A commit may name a handler that only its pending version has. The old one is fed until that serves.
			kept = append(kept, prior)
		}
		if _, isServed := s.Handlers[want.Service]; isServed {
			plan.Problem = result.First(plan.Problem, rival)
		}
	}

	plan.Notes = slices.Clone(kept)
	for _, want := range makeable {
		plan = s.pursue(plan, want)
	}
	for _, note := range s.Noted {
		switch {
		case Contains(makeable, note), Contains(kept, note):
		case s.mayHaveLeftByMistake(note, wanted, makeable):
			plan.Notes = append(plan.Notes, note)
		default:
			plan = s.release(plan, note)
		}
	}
	// An id that passes to a new subscription is free only once Restate has been seen without it.
	plan.Create = slices.DeleteFunc(plan.Create, func(created Subscription) bool {
		return slices.ContainsFunc(plan.End, func(ended Subscription) bool { return ended.ID == created.ID })
	})
	return plan
}

// resolve gives a declared subscription its group and its id.
func (s State) resolve(declared Subscription) Subscription {
	prior, _ := Predecessor(declared, s.Declared, s.Noted)
	elsewhere, _ := Predecessor(declared, s.Declared, s.NotedElsewhere)
	var byHand Subscription
	if at := slices.IndexFunc(s.Existing, func(e Subscription) bool { return sameFeed(e, declared) }); at >= 0 {
		byHand = s.Existing[at]
	}

	want := declared
	want.Group = cmp.Or(declared.Group, prior.Group, byHand.Group, elsewhere.Group, DefaultGroup(declared))
	// Restate drops a record that it has seen under the same id. Keeping the id through a change so repeats no
	// record, and a new id for a new subscription drops none of a topic that was made anew.
	want.ID = prior.ID
	if prior.Group != want.Group {
		want.ID = newID(s.Seed + Describe(want))
	}
	return want
}

// newID has the form of Restate's own ids: a version, and 22 digits of base 62 that fit 128 bits.
func newID(seed string) string {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(seed)))
	return "sub_10" + digest[:21]
}

// matching returns those of some subscriptions that are the same as one.
func matching(all []Subscription, one Subscription) []Subscription {
	return slices.DeleteFunc(slices.Clone(all), func(other Subscription) bool { return !Same(other, one) })
}

// rivalsOf returns the other subscriptions that would repeat the records of a wanted one, or take some of them.
func (s State) rivalsOf(want Subscription) []Subscription {
	return slices.DeleteFunc(slices.Clone(s.Existing), func(e Subscription) bool {
		return Same(e, want) || (!sameFeed(e, want) && !sameGroup(e, want))
	})
}

// checkRivals stalls a new subscription beside one that is not this object's to end.
func (s State) checkRivals(want Subscription) result.Result {
	if Contains(s.Existing, want) {
		return result.Result{}
	}
	for _, rival := range s.rivalsOf(want) {
		if !Contains(s.Noted, rival) || s.isPassedOn(rival) {
			return result.Stall(meta.SubscriptionRefused, "The subscription of %s is not made. %s",
				Describe(want), explainRival(want, rival))
		}
	}
	return result.Result{}
}

func explainRival(want, rival Subscription) string {
	switch {
	case !sameFeed(want, rival):
		return fmt.Sprintf("%s already reads that topic in the group %s, for %s/%s, and each would miss the records "+
			"that the other gets. Set another group", rival.ID, rival.Group, rival.Service, rival.Handler)
	case rival.Group == "":
		return rival.ID + " already feeds that handler, in the group of its Kafka cluster's property group.id. " +
			"End it, and set group to that value to go on from its offsets"
	}
	return fmt.Sprintf("%s already feeds that handler in the group %s, so each record would be invoked twice. "+
		"Set group to %[2]s to adopt it", rival.ID, rival.Group)
}

// pursue takes one wanted subscription a step further.
func (s State) pursue(plan Plan, want Subscription) Plan {
	existing := matching(s.Existing, want)
	if len(existing) == 0 {
		// A rival here is this object's own, and is ending. Its note stays until then, and passes its group on.
		if len(s.rivalsOf(want)) == 0 {
			plan.Notes, plan.Create = append(plan.Notes, want), append(plan.Create, marked(want))
		}
		return plan
	}

	// Restate before 1.8.1 makes a second one if a request is repeated. They share the group, so neither repeats a record.
	current := existing[0]
	plan.End = append(plan.End, existing[1:]...)
	want.ID = current.ID
	plan.Notes = append(plan.Notes, want)
	if hasOtherOptions(current, want) {
		// One that is not noted yet is adopted first, or its group would be lost with it.
		if Contains(s.Noted, want) {
			plan.End = append(plan.End, current)
		}
		return plan
	}

	plan.InForce = append(plan.InForce, want)
	plan.Warnings[want.Service] = append(plan.Warnings[want.Service], s.warningsOf(want)...)
	return plan
}

// marked returns a subscription to create, with a digest of its options among them. Restate adds options of its own,
// so only that digest shows later whether one has left the spec.
func marked(want Subscription) Subscription {
	digest := sha256.Sum256(fmt.Append(nil, want.Options))
	want.Options = maps.Collect(maps.All(want.Options))
	want.Options[restate.KafkaMark] = fmt.Sprintf("%s-%.8x", meta.Operator, digest)
	return want
}

// hasOtherOptions lets a subscription that was made by hand have more options than are declared.
func hasOtherOptions(current, want Subscription) bool {
	if current.Options[restate.KafkaMark] != "" {
		want = marked(want)
	}
	return !kube.HasAll(current.Options, want.Options)
}

func (s State) warningsOf(inForce Subscription) (warnings []string) {
	for _, rival := range s.rivalsOf(inForce) {
		harm := "each record is invoked twice"
		if !sameFeed(rival, inForce) {
			harm = "each misses the records that the other gets"
		}
		warnings = append(warnings, fmt.Sprintf("%s and %s both read %s/%s, and %s",
			inForce.ID, rival.ID, inForce.Cluster, inForce.Topic, harm))
	}
	hasNoGroup := func(declared Subscription) bool { return sameFeed(declared, inForce) && declared.Group == "" }
	if inForce.Group != DefaultGroup(inForce) && slices.ContainsFunc(s.Declared, hasNoGroup) {
		warnings = append(warnings, fmt.Sprintf("Git lacks the group of the subscription of %s, so a rebuild would lose "+
			"its offsets. Set group to %s", Describe(inForce), inForce.Group))
	}
	return warnings
}

func (s State) isPassedOn(note Subscription) bool {
	return slices.ContainsFunc(s.DeclaredByOthers, func(declared Subscription) bool { return Covers(declared, note) })
}

// mayHaveLeftByMistake is true while the spec has a subscription to the same topic that does not exist. A mistyped
// service or Kafka cluster looks like that, and must not stop the subscription that works.
func (s State) mayHaveLeftByMistake(note Subscription, wanted, makeable []Subscription) bool {
	isInItsWay := func(want Subscription) bool { return Contains(s.rivalsOf(want), note) }
	isMissing := func(want Subscription) bool { return want.Topic == note.Topic && !Contains(s.Existing, want) }
	return Contains(s.Existing, note) && !s.isPassedOn(note) &&
		slices.ContainsFunc(wanted, isMissing) && !slices.ContainsFunc(makeable, isInItsWay)
}

// release ends a subscription that this object no longer declares, unless another one does.
func (s State) release(plan Plan, note Subscription) Plan {
	_, isServed := s.Handlers[note.Service]
	switch existing := matching(s.Existing, note); {
	case s.isPassedOn(note):
		// The other object adopts it once Restate routes to that. It may go away before.
		if isServed {
			plan.Notes = append(plan.Notes, note)
		}
	case len(existing) > 0:
		plan.Notes, plan.End = append(plan.Notes, note), append(plan.End, existing...)
	case len(s.Existing) == 0:
		// A node that has only just started lists none, so that is no proof that this one has ended.
		plan.End = append(plan.End, note)
	}
	return plan
}
