package observer

import (
	"cmp"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// lagTimeout is how long an answer that lacks our write is put down to a lagging admin node.
	// Restate's nodes refresh their metadata at least every 10 s.
	lagTimeout = 15 * time.Second
	// absenceTimeout is how long Restate must keep not knowing a target before that is believed.
	absenceTimeout = 3 * time.Second
	// emptyTimeout replaces it if Restate knows nothing at all, like a node that is still starting.
	emptyTimeout = 30 * time.Second
	// evidenceLifetime is how long after a scan it may still be acted on.
	evidenceLifetime = 10 * time.Second
)

// Question is what one object wants to know of one endpoint.
type Question struct {
	// Epoch changes when older answers no longer count, such as with the object's generation.
	Epoch   string
	Targets []Target
	// Exact enqueues the object on every change of a count.
	Exact bool
	// Kafka asks for Restate's Kafka subscriptions with each read of the routing.
	Kafka bool
	// Backlog asks for the metric of the work that its services have.
	Backlog bool
	// Recheck asks for a scan for the retired targets at the start of this epoch.
	Recheck bool
	// Incarnation, where it is known, changes each time that this Restate has been down.
	Incarnation string
}

// subscription is one object's standing question to one endpoint.
type subscription struct {
	Question
	// reported is what the object has seen or been enqueued for.
	reported []restate.Facts

	// Only answers that began after these times count.
	routingAfter, scansAfter time.Time
	// shows, if set, must hold for an answer to count.
	shows func(*restate.Routing) bool
	// routing is the last answer that counted.
	routing     *routing
	absentSince map[Target]time.Time
	// incompleteSince is when answers began to lack the routes of a target, or zero.
	incompleteSince time.Time

	// scanning is when the object began to wait for scans, or zero.
	scanning time.Time
	needs    restate.Needs
	// rechecking is true until a scan has shown that no retired target has work.
	rechecking bool
	failures   map[string]*failure
}

func (s *subscription) discardAnswersBefore(cutoff time.Time) {
	if cutoff.After(s.routingAfter) {
		s.routingAfter, s.scansAfter = cutoff, cutoff
	}
	s.routing = nil
}

// recheckAfterOutage discards all evidence from before now. A Restate that was down may have come back
// from a backup, in which a retired version has work again.
func (s *subscription) recheckAfterOutage(now time.Time) {
	s.discardAnswersBefore(now)
	// Otherwise the outage would count as time spent absent, and a starting node's first answer would be believed.
	s.absentSince = nil
	s.rechecking = true
}

// accept takes an answer if it counts for this object.
func (s *subscription) accept(answer *routing) {
	if !answer.began.After(s.routingAfter) {
		return
	}
	lacksOurWrite := s.shows != nil && !s.shows(answer.Routing)
	if lacksOurWrite && answer.began.Sub(s.routingAfter) < lagTimeout {
		return
	}
	s.incompleteSince = cmp.Or(s.incompleteSince, answer.began)
	if !slices.ContainsFunc(s.Targets, answer.lacksRoutesOf) {
		s.incompleteSince = time.Time{}
	}
	if s.waitsForCompleteAnswer(answer.began) {
		return
	}
	s.routing, s.shows = answer, nil
	absentSince := map[Target]time.Time{}
	for _, target := range s.Targets {
		if _, known := answer.find(target); !known && target.Drains {
			absentSince[target] = cmp.Or(s.absentSince[target], answer.began)
		}
	}
	s.absentSince = absentSince
}

// waitsForCompleteAnswer reports whether answers that lack a target's routes are still ignored. The wait has
// a timeout, since a server may really list a service that it does not route.
func (s *subscription) waitsForCompleteAnswer(now time.Time) bool {
	return !s.incompleteSince.IsZero() && now.Sub(s.incompleteSince) < emptyTimeout
}

// awaitsRouting reports whether Restate does not know a draining target, but has not said so for long
// enough to be believed.
func (s *subscription) awaitsRouting() bool {
	for i, facts := range s.reported {
		if s.Targets[i].Drains && facts.ID == "" && !facts.Absent {
			return true
		}
	}
	return false
}

func (s *subscription) facts(e *endpoint, now time.Time) []restate.Facts {
	all := make([]restate.Facts, len(s.Targets))
	for i, target := range s.Targets {
		switch {
		case e.routing.broken():
			all[i].Err = e.routing.err
		case s.routing != nil:
			all[i] = s.route(target)
			if target.Drains {
				s.count(e, target, &all[i], now)
			}
			if target.Analysis.Since > 0 {
				all[i].Tallies = s.talliesOf(e, target)
			}
		default:
			all[i].Lagging = s.shows != nil && e.routing.began.Sub(s.routingAfter) > fastInterval
		}
	}
	return all
}

func (s *subscription) route(target Target) restate.Facts {
	answer := s.routing
	deployment, _ := answer.find(target)
	facts := restate.Facts{
		Fresh: true, Routing: answer.Routing, ServerVersion: answer.Version, ID: deployment.ID, URL: deployment.URL,
	}
	for _, service := range deployment.Services {
		facts.Routes = append(facts.Routes, answer.RouteTo(service, answer.Latest[service]))
	}
	if since, absent := s.absentSince[target]; absent {
		timeout := absenceTimeout
		if len(answer.Deployments) == 0 {
			timeout = emptyTimeout
		}
		facts.Absent = answer.began.Sub(since) >= timeout
	}
	return facts
}

func (s *subscription) count(e *endpoint, target Target, facts *restate.Facts, now time.Time) {
	if e.scans.broken() && !s.scanning.IsZero() {
		facts.ScanErr = e.scans.err
	}
	if e.last == nil || !e.last.began.After(s.scansAfter) {
		return
	}
	facts.Work, facts.Counted = e.last.work(target, *facts)
	foundNoWork := facts.Counted && facts.Work.Total() == 0
	isRecent := now.Sub(e.last.ended) <= evidenceLifetime
	if !foundNoWork || !isRecent || s.scanning.IsZero() {
		return
	}
	if e.scansAreConsecutive() && e.previous.began.After(s.scansAfter) && e.previous.began.After(s.scanning) {
		earlier, counted := e.previous.work(target, *facts)
		facts.Idle = counted && earlier.Total() == 0 && (facts.ID != "" || facts.Absent)
	}
}

// refresh reports whether the facts have changed since they were last reported to the object.
func (s *subscription) refresh(e *endpoint, now time.Time) bool {
	facts := s.facts(e, now)
	same := func(a, b restate.Facts) bool { return !differs(a, b, s.Exact) && sameServices(a, b, s.Kafka) }
	changed := !slices.EqualFunc(facts, s.reported, same)
	s.reported = facts
	s.rechecking = s.rechecking && !s.retiredTargetsAreIdle()
	return changed
}

func (s *subscription) retiredTargetsAreIdle() bool {
	for i, facts := range s.reported {
		// A node that has only just started knows no deployment, and so no work.
		isEvidence := facts.Counted && (facts.ID != "" || facts.Absent)
		if s.Targets[i].Retired && (!isEvidence || facts.Work.Total() > 0) {
			return false
		}
	}
	return true
}

// needOf says what the object needs scans of one target for.
func (s *subscription) needOf(target int) restate.Need {
	if !s.Targets[target].Drains {
		return 0
	}
	return s.needs[s.Targets[target].Version]
}
