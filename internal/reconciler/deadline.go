package reconciler

import (
	"fmt"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Deadline is how long an object may wait without progress.
type Deadline struct {
	Limit time.Duration
	// Attempt identifies what the object is to reach. The wait starts again when that changes.
	Attempt string
}

// Deadliner is a Controller whose objects have a progress deadline of their own.
type Deadliner[T Object] interface {
	Deadline(object T) Deadline
}

// applyDeadline marks a result as overdue if the object has waited too long. Otherwise it also returns how much
// time is left, if the result is one that has a deadline.
func (r *Reconciler[T]) applyDeadline(request *Request[T], res result.Result) (result.Result, time.Duration) {
	clock := &request.memory.clock
	if !res.Blocks() || res.Expected {
		*clock = waitClock{hasRun: true}
		return res, 0
	}
	deadline := Deadline{Limit: meta.DefaultProgressDeadline, Attempt: fmt.Sprint(request.Object.GetGeneration())}
	if deadliner, ok := r.controller.(Deadliner[T]); ok {
		deadline = deadliner.Deadline(request.Object)
	}
	if !clock.hasRun {
		*clock = resumeClock(request.Stored, deadline)
	}
	return clock.check(res, deadline, request.Now)
}

// waitClock measures how long an object has been Reconciling without progress.
//
// It is kept in memory, so a restart of the operator gives an object more time. One that is Stalled already stays so.
type waitClock struct {
	// hasRun is false until the first reconcile of this process has ended.
	hasRun  bool
	attempt string
	// since is zero while the object is not waiting.
	since time.Time
	// steps are those that it has waited at in this attempt. Returning to one of them is no progress.
	steps sets.Set[string]
	// resumed is the reason of the stall that an earlier process has written, until this one has seen the same.
	resumed meta.Reason
}

// longAgo is the start of a wait that is known to be overdue.
var longAgo = time.Unix(0, 0)

// resumeClock takes over a stall from status, if an earlier process has written that for the present spec.
func resumeClock(stored Object, deadline Deadline) waitClock {
	clock := waitClock{hasRun: true, attempt: deadline.Attempt, steps: sets.New[string]()}
	stalled := conditions.Get(stored, meta.StalledCondition)
	if stalled != nil && stalled.ObservedGeneration == stored.GetGeneration() && result.IsOverdue(stalled.Message) {
		clock.since, clock.resumed = longAgo, meta.Reason(stalled.Reason)
	}
	return clock
}

// check is for results that block, and that the spec does not ask for.
func (c *waitClock) check(res result.Result, deadline Deadline, now time.Time) (result.Result, time.Duration) {
	if c.steps == nil || c.attempt != deadline.Attempt {
		*c = waitClock{hasRun: true, attempt: deadline.Attempt, steps: sets.New[string]()}
	}
	if res.Progressed {
		c.since = time.Time{}
	}
	if res.Overdue {
		c.since = longAgo
	}
	if res.Class == result.Unchanged || res.Class == result.Stalled {
		// The clock runs on, or a fault that comes and goes would never be overdue.
		return res, 0
	}

	if c.enter(res) || c.since.IsZero() {
		c.since = now
	}
	if waited := now.Sub(c.since); waited < deadline.Limit {
		return res, deadline.Limit - waited
	}
	return res.OverdueAfter(deadline.Limit), 0
}

// enter notes the step that a result waits at, and reports whether that is a further one.
func (c *waitClock) enter(res result.Result) bool {
	step := res.Step
	// A fault is no step of its own, or one failed request would end a stall.
	if step == "" && res.Class == result.Waiting {
		step = string(res.Reason)
	}
	isFurther := step != "" && !c.steps.Has(step) && res.Reason != c.resumed
	c.steps.Insert(step)
	if res.Reason == c.resumed {
		c.resumed = ""
	}
	return isFurther
}
