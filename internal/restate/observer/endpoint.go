package observer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// idleInterval is the pace of routing reads while nobody waits for one.
	idleInterval = 30 * time.Second
	// promptInterval lets one read answer many objects that have just written.
	promptInterval = 25 * time.Millisecond
	// fastInterval is the least time between two scans, and so between the two that prove a version idle.
	fastInterval = time.Second
	// slowInterval is the pace of scans while nothing is about to change, and of retries in an outage.
	slowInterval = 5 * time.Second
	// scanShare keeps scans to a tenth of the time, and readShare routing reads to a third.
	scanShare, readShare = 10, 3
	// pausePerObject spaces out the work of finding when a call is due, which looks at every object. Any object can
	// ask for that work, so it would otherwise grow with the square of their number. A rollout waits for
	// reads of the routing, so those pause less.
	pausePerObject, routingPausePerObject = 100 * time.Microsecond, 20 * time.Microsecond
	// outageAfter is how long reads must fail before it is reported to objects. One lost packet is no outage.
	outageAfter = time.Second
)

// Admin is the part of Restate's admin API that is observed. Equal values are one endpoint.
type Admin interface {
	Routing(ctx context.Context) (*restate.Routing, error)
	Subscriptions(ctx context.Context) ([]v1alpha1.Subscription, error)
	Scan(ctx context.Context) (*restate.Scan, error)
	Pins(ctx context.Context, invocations []string) (map[string]string, error)
	Tally(ctx context.Context, cohorts []restate.Cohort) ([]*restate.Tally, error)
	Backlogs(ctx context.Context) ([]restate.Backlog, error)
	String() string
}

// endpoint observes one admin API. Its fields are guarded by the pool's mutex.
type endpoint struct {
	pool          *Pool
	admin         Admin
	stop          context.CancelFunc
	subscriptions map[types.NamespacedName]*subscription

	// Each call has a loop of its own, so that a scan that hangs does not hold up a rollout.
	routing, scans, lookups, tallies, backlogs loop
	// backlog is by service. It is nil unless the last count has succeeded.
	backlog map[string][]restate.Backlog
	tallied map[analysed]restate.Tallies
	// last and previous are the latest scans, if no failure came after them.
	last, previous *scan

	burst        burst
	writing      int
	lastAdmitted time.Time
	waiting      []types.NamespacedName
}

// loop is the state of one repeated call.
type loop struct {
	// reschedule makes the loop work out again when its next call is due.
	reschedule chan struct{}
	began      time.Time
	// tookBefore is how long the call before the last one took.
	took, tookBefore time.Duration
	// err is the error of the last call. failingFor is how long calls had been failing when it ended.
	err          error
	failingSince time.Time
	failingFor   time.Duration
}

func (l *loop) broken() bool { return l.err != nil && l.failingFor >= outageAfter }

func (l *loop) record(began, ended time.Time, err error) {
	if l.err == nil {
		l.failingSince = began
	}
	l.began = began
	l.took, l.tookBefore = ended.Sub(began), l.took
	l.err = err
	l.failingFor = ended.Sub(l.failingSince)
}

// retryAt backs off, but never far: objects must go on within seconds of the endpoint's return.
func (l *loop) retryAt() time.Time {
	pause := min(max(l.failingFor/2, fastInterval), slowInterval)
	pause = max(pause, restate.RetryAfter(l.err))
	return l.began.Add(l.took + pause)
}

func (e *endpoint) loops() []*loop {
	return []*loop{&e.routing, &e.scans, &e.lookups, &e.tallies, &e.backlogs}
}

func (e *endpoint) reschedule() {
	for _, l := range e.loops() {
		select {
		case l.reschedule <- struct{}{}:
		default:
		}
	}
}

// run calls step whenever due says that it is time.
func (e *endpoint) run(ctx context.Context, l *loop, due func() (time.Time, bool), step func(context.Context)) {
	perObject := pausePerObject
	if l == &e.routing {
		perObject = routingPausePerObject
	}
	for ctx.Err() == nil {
		e.pool.mu.Lock()
		at, wanted := due()
		pause := time.Duration(len(e.subscriptions)) * perObject
		e.pool.mu.Unlock()
		var timer <-chan time.Time
		if wanted {
			if !at.After(time.Now()) {
				step(ctx)
				continue
			}
			timer = time.After(time.Until(at))
		}
		if pause >= 2*time.Millisecond {
			time.Sleep(pause)
		}
		select {
		case <-ctx.Done():
		case <-l.reschedule:
		case <-timer:
		}
	}
}

func (e *endpoint) routingDue() (time.Time, bool) {
	l := &e.routing
	if l.err != nil {
		return l.retryAt(), true
	}
	gap, waiting := idleInterval, len(e.waiting)
	if waiting > 0 {
		gap = fastInterval
	}
	for _, s := range e.subscriptions {
		switch {
		case s.routing == nil:
			// The longer our write fails to show, the less often it is looked for.
			backOff := l.began.Sub(s.routingAfter) / 2
			untilAnswersCount := s.routingAfter.Sub(l.began)
			gap = min(gap, max(promptInterval, backOff, untilAnswersCount))
			waiting++
		case s.awaitsRouting(), s.waitsForCompleteAnswer(l.began), e.contradicts(s):
			gap = min(gap, fastInterval)
		}
	}
	if waiting > 1 {
		gap = max(gap, min(scanShare*l.took, slowInterval))
	}
	return l.began.Add(max(gap, readShare*l.took, e.burstGap(l, fastInterval))), true
}

// contradicts reports whether a scan has seen other routing than the last read did.
func (e *endpoint) contradicts(s *subscription) bool {
	if e.last == nil || !e.last.began.After(s.routing.began) || !e.last.began.After(s.scansAfter) {
		return false
	}
	for i, facts := range s.reported {
		if s.Targets[i].Drains && facts.Fresh && !facts.Counted {
			return true
		}
	}
	return false
}

func (e *endpoint) readRouting(ctx context.Context) {
	e.pool.mu.Lock()
	began, withKafka := time.Now(), false
	for _, s := range e.subscriptions {
		withKafka = withKafka || s.Kafka
	}
	e.pool.mu.Unlock()

	reply, err := e.admin.Routing(ctx)
	if err == nil && withKafka {
		reply.Subscriptions, reply.SubscriptionsErr = e.admin.Subscriptions(ctx)
	}

	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	recovered := err == nil && e.routing.err != nil
	e.routing.record(began, time.Now(), err)
	if err != nil {
		e.last, e.previous = nil, nil
	} else {
		answer := newRouting(reply, began)
		for key, s := range e.subscriptions {
			if recovered {
				// Only answers from before this one are discarded. It is the first after the outage.
				s.recheckAfterOutage(began.Add(-time.Nanosecond))
			}
			s.accept(answer)
			if recovered && len(s.failures) > 0 {
				clear(s.failures)
				e.pool.enqueue(key)
			}
		}
	}
	e.enqueueNextWriter()
	e.enqueueChanged()
}

// enqueueChanged enqueues the objects whose facts have changed.
func (e *endpoint) enqueueChanged() {
	now := time.Now()
	for key, s := range e.subscriptions {
		if s.refresh(e, now) {
			e.pool.enqueue(key)
		}
	}
	e.reschedule()
}
