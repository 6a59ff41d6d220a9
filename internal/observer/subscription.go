package observer

import (
	"cmp"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// lagPatience is how long an answer that lacks our write is put down to a lagging admin node.
	// Restate's nodes refresh their metadata at least every 10 s.
	lagPatience = 15 * time.Second
	// absencePatience is how long Restate must keep not knowing a target before that is believed.
	absencePatience = 3 * time.Second
	// emptyPatience replaces it if Restate knows nothing at all, like a node that is still starting.
	emptyPatience = 30 * time.Second
	// evidenceLifetime is how long after a scan it may still be acted on.
	evidenceLifetime = 10 * time.Second
)

// Question is what one object wants to know of one endpoint.
type Question struct {
	// Epoch changes when older answers no longer count, such as with the object's generation.
	Epoch   string
	Targets []Target
	// Exact wakes the object on every change of a count.
	Exact bool
	// ScanOnce asks for a scan at the start of this epoch, even if nothing drains.
	ScanOnce bool
}

// subscription is one object's standing question to one endpoint.
type subscription struct {
	Question
	// told is what the object has seen or been woken for.
	told []Facts

	// Only answers that began after these times count.
	routingAfter, scansAfter time.Time
	// shows, if set, must hold for an answer to count.
	shows func(*restate.Routing) bool
	// routing is the last answer that counted.
	routing     *routing
	absentSince map[Target]time.Time

	// scanning is when the object began to wait for scans, or zero.
	scanning time.Time
	owesScan bool
	failures map[string]*failure
}

func (s *subscription) distrustEarlierAnswers(than time.Time) {
	if than.After(s.routingAfter) {
		s.routingAfter, s.scansAfter = than, than
	}
	s.routing = nil
}

// accept takes an answer if it counts for this object.
func (s *subscription) accept(answer *routing) {
	if !answer.began.After(s.routingAfter) {
		return
	}
	if s.shows != nil && !s.shows(answer.Routing) && answer.began.Sub(s.routingAfter) < lagPatience {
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

// awaitsRouting reports whether only another read can settle something.
func (s *subscription) awaitsRouting() bool {
	for i, facts := range s.told {
		if s.Targets[i].Drains && facts.ID == "" && !facts.Absent {
			return true
		}
	}
	return false
}

func (s *subscription) facts(e *endpoint, now time.Time) []Facts {
	all := make([]Facts, len(s.Targets))
	for i, target := range s.Targets {
		switch {
		case e.routing.broken():
			all[i].Err = e.routing.err
		case s.routing != nil:
			all[i] = s.route(target)
			if target.Drains {
				s.count(e, target, &all[i], now)
			}
			if target.AnalysedSince > 0 {
				all[i].Tallies = s.talliesOf(e, target)
			}
		default:
			all[i].Lagging = s.shows != nil && e.routing.began.Sub(s.routingAfter) > briskGap
		}
	}
	return all
}

func (s *subscription) route(target Target) Facts {
	answer := s.routing
	deployment, _ := answer.find(target)
	facts := Facts{Routed: true, ID: deployment.ID, URL: deployment.URL}
	for _, service := range deployment.Services {
		id := answer.Latest[service]
		facts.Routes = append(facts.Routes, Route{Service: service, ID: id, URL: answer.Deployments[id].URL})
	}
	if since, absent := s.absentSince[target]; absent {
		patience := absencePatience
		if len(answer.Deployments) == 0 {
			patience = emptyPatience
		}
		facts.Absent = answer.began.Sub(since) >= patience
	}
	return facts
}

func (s *subscription) count(e *endpoint, target Target, facts *Facts, now time.Time) {
	if e.scans.broken() && !s.scanning.IsZero() {
		facts.ScanErr = e.scans.err
	}
	if e.last == nil || !e.last.began.After(s.scansAfter) {
		return
	}
	facts.Work, facts.Counted = e.last.work(target, *facts)
	if !facts.Counted || facts.Work.Total() > 0 || s.scanning.IsZero() || now.Sub(e.last.ended) > evidenceLifetime {
		return
	}
	if e.previous != nil && e.previous.began.After(s.scansAfter) && e.previous.began.After(s.scanning) {
		earlier, counted := e.previous.work(target, *facts)
		facts.Idle = counted && earlier.Total() == 0 && (facts.ID != "" || facts.Absent)
	}
}

// refresh reports whether the facts have changed since the object was last told.
func (s *subscription) refresh(e *endpoint, now time.Time) bool {
	facts := s.facts(e, now)
	changed := !slices.EqualFunc(facts, s.told, func(a, b Facts) bool { return !a.differs(b, s.Exact) })
	s.told = facts
	return changed
}

// inAHurry reports whether a prompt scan could settle something: a first count, or a confirmation.
func (s *subscription) inAHurry() bool {
	if s.owesScan {
		return true
	}
	for i, facts := range s.told {
		if !s.scanning.IsZero() && s.Targets[i].Drains && facts.Routed && facts.Work.Total() == 0 && !facts.Idle {
			return true
		}
	}
	return false
}
