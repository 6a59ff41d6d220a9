// Package result holds the one way in which a reconcile, or a step of it, says how it has ended.
package result

import (
	"fmt"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// Class decides a result's conditions, and when the next reconcile runs.
type Class int

// The values of Class.
const (
	// Proceed is the zero value. It lets the reconcile go on to its next step.
	Proceed Class = iota
	// Done sets Ready to true. During a deletion, it lets the finalizer be removed.
	Done
	// Unchanged leaves status as it is, because what the reconcile waits for is expected within moments.
	Unchanged
	// Waiting sets Reconciling, until a watched object changes or After has passed.
	Waiting
	// Fault sets Reconciling, and is retried with back-off.
	Fault
	// Stalled sets Stalled. Retrying does not help until a person has changed something.
	Stalled
)

// Result is how a reconcile or one of its steps has ended, and why.
type Result struct {
	Class   Class
	Reason  meta.Reason
	Message string
	// After, if positive, is when to reconcile again even if nothing changes.
	After time.Duration
	// ErrorName, if set, counts the reconcile in the error metrics.
	ErrorName string
	// LostRace marks a fault that came from a stale read, such as a conflict. Status shows it only if it repeats.
	LostRace bool
	// Expected marks a wait for something that the spec asks for, such as an approval. Any other wait, and any fault,
	// reads as Stalled once it has outlasted the object's progress deadline.
	Expected bool
	// Step names what the object waits at, where the reason does not. Each further step starts that deadline again.
	Step string
	// Progressed starts it again too.
	Progressed bool
	// Overdue is true once the deadline has passed. It changes only what status says.
	Overdue bool
}

// Ready returns a Done result.
func Ready(reason meta.Reason, format string, args ...any) Result {
	return Result{Class: Done, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// KeepStatus returns an Unchanged result.
func KeepStatus() Result { return Result{Class: Unchanged} }

// Wait returns a Waiting result.
func Wait(reason meta.Reason, format string, args ...any) Result {
	return Result{Class: Waiting, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Expect returns a Waiting result that has no deadline, because the spec asks for the wait.
func Expect(reason meta.Reason, format string, args ...any) Result {
	waiting := Wait(reason, format, args...)
	waiting.Expected = true
	return waiting
}

// Retry returns a Fault result.
func Retry(reason meta.Reason, format string, args ...any) Result {
	return Result{Class: Fault, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Stall returns a Stalled result.
func Stall(reason meta.Reason, format string, args ...any) Result {
	return Result{Class: Stalled, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Blocks reports whether the result keeps the object from being ready.
func (r Result) Blocks() bool { return r.Class != Proceed && r.Class != Done }

// Failed reports whether the result is a fault or a stall.
func (r Result) Failed() bool { return r.Class == Fault || r.IsStalled() }

// IsStalled reports whether status is to say that a person must act.
func (r Result) IsStalled() bool { return r.Class == Stalled || r.Overdue }

// RequeueAfter asks for another reconcile no later than after a delay. Zero asks for nothing.
func (r Result) RequeueAfter(delay time.Duration) Result {
	r.After = Sooner(r.After, delay)
	return r
}

// Requeue asks for another reconcile as soon as the caches show the writes of this one.
func (r Result) Requeue() Result { return r.RequeueAfter(time.Millisecond) }

// Sooner returns the shortest of the delays that are positive, or zero.
func Sooner(delays ...time.Duration) time.Duration {
	var shortest time.Duration
	for _, delay := range delays {
		if delay > 0 && (shortest == 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}

// WithErrorMetric counts the result in the error metrics, under its reason.
func (r Result) WithErrorMetric() Result {
	r.ErrorName = string(r.Reason)
	return r
}

// First returns the first result that blocks, or else the last one.
func First(results ...Result) Result {
	for _, r := range results {
		if r.Blocks() {
			return r
		}
	}
	return results[len(results)-1]
}
