package observer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/kube/backoff"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// writeSlots bounds the writes in flight to one endpoint, and so the workers that it can hold up.
	writeSlots = 4
	// slowWrite is how long a write has the endpoint to itself. Restate rewrites its whole schema for
	// each, and starts again when two meet, so they are fastest one at a time.
	slowWrite = time.Second
)

var writeBackoff = backoff.Exponential{First: 500 * time.Millisecond, Max: 2 * time.Minute}

type failure struct {
	restate.WriteError
	count int
}

// Shows tells whether an answer reflects a write.
type Shows func(*restate.Routing) bool

// Write runs a write to an endpoint that the object has asked about. Whatever its result, earlier
// answers stop counting, because a write whose reply was lost may have taken effect. After a failure,
// writes of the same name are held back until the back-off ends or the endpoint is seen to recover.
func (p *Pool) Write(object types.NamespacedName, admin Admin, name string, write func() (Shows, error)) error {
	e, s, err := p.admit(object, admin, name)
	if err != nil {
		return err
	}
	shows, err := write()

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	e.writing--
	e.enqueueNextWriter()
	s.discardAnswersBefore(now)
	e.burst.add(object, now)
	if err != nil && !restate.IsReply(err) {
		// Without a reply there is no way to tell whether an answer shows the write. So ignore all answers
		// for long enough that a lagging admin node catches up.
		s.discardAnswersBefore(now.Add(absenceTimeout))
	}
	s.refresh(e, now)
	e.reschedule()
	if err == nil {
		s.expect(shows)
		delete(s.failures, name)
		return nil
	}

	failed := &failure{count: 1}
	if earlier := s.failures[name]; earlier != nil {
		failed.count += earlier.count
	}
	pause := writeBackoff.Delay(failed.count, object.String())
	if restate.IsRefusal(err) {
		pause = max(pause, writeBackoff.Max)
	}
	pause = max(pause, restate.RetryAfter(err))
	failed.WriteError = restate.WriteError{Cause: err, RetryAt: now.Add(pause)}
	s.failures[name] = failed
	return &failed.WriteError
}

func (e *endpoint) admitsWrite() bool {
	return e.writing == 0 || (e.writing < writeSlots && time.Since(e.lastAdmitted) >= slowWrite)
}

// enqueueNextWriter enqueues the object that has waited longest. That object may no longer want to
// write, so each read of the routing calls this again and the others are not left waiting.
func (e *endpoint) enqueueNextWriter() {
	if len(e.waiting) > 0 && e.admitsWrite() {
		e.pool.enqueue(e.waiting[0])
		e.waiting = e.waiting[1:]
	}
}

func (e *endpoint) stopWaiting(object types.NamespacedName) {
	e.waiting = slices.DeleteFunc(e.waiting, func(waiter types.NamespacedName) bool { return waiter == object })
}

// expect adds to what an answer must show, since one reconcile can write several times.
func (s *subscription) expect(shows Shows) {
	earlier := s.shows
	if earlier != nil && shows != nil {
		s.shows = func(routing *restate.Routing) bool { return earlier(routing) && shows(routing) }
	} else if shows != nil {
		s.shows = shows
	}
}

func (p *Pool) admit(object types.NamespacedName, admin Admin, name string) (*endpoint, *subscription, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.endpoints[admin]
	s := e.subscriptions[object]
	if failed := s.failures[name]; failed != nil && time.Now().Before(failed.RetryAt) {
		return nil, nil, &failed.WriteError
	}
	if !e.admitsWrite() {
		if !slices.Contains(e.waiting, object) {
			e.waiting = append(e.waiting, object)
			e.reschedule()
		}
		return nil, nil, restate.ErrBusy
	}
	e.writing++
	e.lastAdmitted = time.Now()
	e.stopWaiting(object)
	return e, s, nil
}
