// Package observer polls Restate's admin API, which has no watch, and enqueues the objects whose facts change.
//
// There is one observer per admin endpoint. All objects share it, and it runs outside their reconciles.
// It makes five calls. It reads the routing: which deployment serves which service, with which settings and Kafka
// subscriptions. It scans the unfinished invocations, and looks up a few of them between scans. It tallies the
// failures of the versions under analysis. And it counts the backlog of the services that publish theirs.
//
// Admin nodes lag behind each other, so freshness is judged per object: an answer counts only if its
// request began after that object's last write, and if it shows that write.
package observer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Pool holds the observers of all endpoints that some object asks about.
type Pool struct {
	lifetime context.Context //nolint:containedctx // Observers outlive the reconcile that starts them.
	enqueue  func(types.NamespacedName)

	mu        sync.Mutex
	endpoints map[Admin]*endpoint
}

// NewPool returns a pool whose observers end with lifetime. enqueue must not block.
func NewPool(lifetime context.Context, enqueue func(types.NamespacedName)) *Pool {
	return &Pool{lifetime: lifetime, enqueue: enqueue, endpoints: map[Admin]*endpoint{}}
}

// Ask returns what is known about each target, without waiting. The object is enqueued when that changes.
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
	isNew := isFirst || s.Epoch != question.Epoch || (question.Kafka && !s.Kafka)
	// On the first question, Restate may have been restored from a backup while the operator was not running.
	if isFirst || s.Incarnation != question.Incarnation || (isNew && question.Recheck) {
		s.recheckAfterOutage(now)
		isNew = true
	}
	if isNew {
		s.discardAnswersBefore(now)
		e.burst.add(object, now)
		clear(s.failures)
	}
	isNew = isNew || !slices.Equal(s.Targets, question.Targets)
	s.Question = question
	changed := s.refresh(e, now)
	// Rescheduling makes the loops look at every subscription, which is too costly to do on each call.
	if changed || isNew {
		e.reschedule()
	}
	return slices.Clone(s.reported)
}

// Follow unsubscribes an object from every endpoint that is not a key of scans. For the others, the value
// says what the object needs scans for. An observer stops when its last object has unsubscribed.
func (p *Pool) Follow(object types.NamespacedName, scans map[Admin]restate.Needs) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for admin, e := range p.endpoints {
		s := e.subscriptions[object]
		if s == nil {
			continue
		}
		needs, followed := scans[admin]
		switch {
		case !followed:
			delete(e.subscriptions, object)
			e.stopWaiting(object)
		case len(needs) == 0:
			s.scanning, s.needs = time.Time{}, nil
		case !maps.Equal(needs, s.needs):
			s.scanning, s.needs = cmp.Or(s.scanning, time.Now()), needs
			e.reschedule()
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
			e.reschedule()
		}
	}
}

// Reread discards what an object knows of the routing, for when it has learned that this is out of date.
func (p *Pool) Reread(object types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		if s := e.subscriptions[object]; s != nil {
			s.discardAnswersBefore(time.Now())
			s.refresh(e, time.Now())
			e.reschedule()
		}
	}
}

func (p *Pool) start(admin Admin) *endpoint {
	ctx, stop := context.WithCancel(p.lifetime)
	e := &endpoint{pool: p, admin: admin, stop: stop, subscriptions: map[types.NamespacedName]*subscription{}}
	for _, l := range e.loops() {
		l.reschedule = make(chan struct{}, 1)
	}
	p.endpoints[admin] = e
	go e.run(ctx, &e.routing, e.routingDue, e.readRouting)
	go e.run(ctx, &e.scans, e.scanDue, e.scan)
	go e.run(ctx, &e.lookups, e.lookupDue, e.lookUp)
	go e.run(ctx, &e.tallies, e.tallyDue, e.tally)
	go e.run(ctx, &e.backlogs, e.backlogDue, e.countBacklog)
	return e
}

// Collect reports each endpoint's health and the exact counts of the last scans.
func (p *Pool) Collect(gauge metrics.Gauge) {
	type version struct {
		object types.NamespacedName
		name   string
	}
	// One URL can have several tokens, and one version several registrations.
	broken := map[string]bool{}
	counts := map[version]restate.Work{}
	p.mu.Lock()
	for admin, e := range p.endpoints {
		broken[admin.String()] = broken[admin.String()] || e.routing.broken()
		for object, s := range e.subscriptions {
			for i, facts := range s.reported {
				if facts.Counted {
					key := version{object, s.Targets[i].Version}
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
		byState := map[string]int64{"pinned": work.Pinned, "unpinned": work.Unpinned, "running": work.Running}
		for state, count := range byState {
			gauge(metrics.PendingInvocations, float64(count), key.object.Namespace, key.object.Name, key.name, state)
		}
	}
}
