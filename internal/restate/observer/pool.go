// Package observer watches Restate, which has no watch of its own.
//
// There is one observer per admin endpoint, shared by all objects and outside their passes. Admin
// nodes lag, so freshness is judged per object: an answer counts only if it began after that
// object's last write, and shows it.
package observer

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Pool holds the observers of all endpoints that some object asks about.
type Pool struct {
	lifetime context.Context //nolint:containedctx // Observers outlive the pass that starts them.
	wake     func(types.NamespacedName)

	mu        sync.Mutex
	endpoints map[Admin]*endpoint
}

// NewPool returns a pool whose observers end with lifetime. wake must not block.
func NewPool(lifetime context.Context, wake func(types.NamespacedName)) *Pool {
	return &Pool{lifetime: lifetime, wake: wake, endpoints: map[Admin]*endpoint{}}
}

// Ask returns what is known about each target, without waiting. The object is woken when that changes.
func (p *Pool) Ask(object types.NamespacedName, admin Admin, question Question) []restate.Facts {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	e := p.endpoints[admin]
	if e == nil {
		e = p.start(admin)
	}
	s := e.subscriptions[object]
	if s == nil {
		s = &subscription{failures: map[string]*failure{}}
		e.subscriptions[object] = s
	}
	isFirst := s.routingAfter.IsZero()
	isNew := isFirst || s.Epoch != question.Epoch
	// A new process cannot know what happened to Restate while none was running.
	if isFirst || s.Incarnation != question.Incarnation || (isNew && question.Recheck) {
		s.mayBeRestored(now)
		isNew = true
	}
	if isNew {
		s.distrustEarlierAnswers(now)
		e.burst.add(object, now)
		clear(s.failures)
	}
	isNew = isNew || !slices.Equal(s.Targets, question.Targets)
	s.Question = question
	// Each nudge makes the loops look at every subscription.
	if changed := s.refresh(e, now); changed || isNew {
		e.nudge()
	}
	return slices.Clone(s.told)
}

// Follow ends an object's questions to all endpoints but those in scans, and says which to scan for it.
func (p *Pool) Follow(object types.NamespacedName, scans map[Admin]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for admin, e := range p.endpoints {
		s := e.subscriptions[object]
		if s == nil {
			continue
		}
		switch scan, followed := scans[admin]; {
		case !followed:
			delete(e.subscriptions, object)
			e.stopWaiting(object)
		case !scan:
			s.scanning = time.Time{}
		case s.scanning.IsZero():
			s.scanning = time.Now()
			e.nudge()
		}
		if len(e.subscriptions) == 0 {
			e.stop()
			delete(p.endpoints, admin)
		}
	}
}

// Rescan discards an object's evidence of idleness, so that the next step rests on later scans.
func (p *Pool) Rescan(object types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		if s := e.subscriptions[object]; s != nil && !s.scanning.IsZero() {
			s.scanning = time.Now()
			s.refresh(e, s.scanning)
			e.nudge()
		}
	}
}

// Reread discards what an object knows of the routing, for when it has learned that this is out of date.
func (p *Pool) Reread(object types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		if s := e.subscriptions[object]; s != nil {
			s.distrustEarlierAnswers(time.Now())
			s.refresh(e, time.Now())
			e.nudge()
		}
	}
}

func (p *Pool) start(admin Admin) *endpoint {
	ctx, stop := context.WithCancel(p.lifetime)
	e := &endpoint{pool: p, admin: admin, stop: stop, subscriptions: map[types.NamespacedName]*subscription{}}
	e.routing.nudge, e.scans.nudge, e.tallies.nudge = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	p.endpoints[admin] = e
	go e.run(ctx, &e.routing, e.routingDue, e.readRouting)
	go e.run(ctx, &e.scans, e.scanDue, e.scan)
	go e.run(ctx, &e.tallies, e.tallyDue, e.tally)
	return e
}

// Collect reports each endpoint's health and the exact counts of the last scans.
func (p *Pool) Collect(gauge metrics.Gauge) {
	type version struct {
		object types.NamespacedName
		name   string
	}
	// One URL can have several tokens, and one version several registrations.
	broken, counts := map[string]bool{}, map[version]restate.Work{}
	p.mu.Lock()
	for admin, e := range p.endpoints {
		broken[admin.String()] = broken[admin.String()] || e.routing.broken()
		for object, s := range e.subscriptions {
			for i, facts := range s.told {
				if key := (version{object, s.Targets[i].Version}); facts.Counted {
					counts[key] = counts[key].Plus(facts.Work)
				}
			}
		}
	}
	p.mu.Unlock()

	for admin, down := range broken {
		gauge(metrics.RestateReachable, metrics.Bool(!down), admin)
	}
	for key, work := range counts {
		for state, count := range map[string]int64{"pinned": work.Pinned, "unpinned": work.Unpinned, "running": work.Running} {
			gauge(metrics.PendingInvocations, float64(count), key.object.Namespace, key.object.Name, key.name, state)
		}
	}
}
