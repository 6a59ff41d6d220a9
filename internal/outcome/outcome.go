// Package outcome holds the ways in which a pass can end.
package outcome

import (
	"errors"
	"fmt"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// Class decides an outcome's conditions and when the next pass runs.
type Class int

// The classes, of which the zero value means that a step has no objection.
const (
	// Proceed lets the pass go on to its next step.
	Proceed Class = iota
	// Done is Ready, or the end of a deletion.
	Done
	// Undecided leaves status alone, because an answer is moments away.
	Undecided
	// Waiting is Reconciling until an awaited change.
	Waiting
	// Fault is Reconciling, and is retried with back-off.
	Fault
	// Stalled needs a person.
	Stalled
)

// Outcome is how a pass or one of its steps ended, and why.
type Outcome struct {
	Class   Class
	Reason  meta.Reason
	Message string
	// After, if positive, is when to look again even if nothing changes.
	After time.Duration
	// ErrorName, if set, counts the pass in the error metrics.
	ErrorName string
}

// Finish returns a Done outcome.
func Finish(reason meta.Reason, format string, args ...any) Outcome {
	return Outcome{Class: Done, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Defer returns an Undecided outcome.
func Defer() Outcome { return Outcome{Class: Undecided} }

// Wait returns a Waiting outcome.
func Wait(reason meta.Reason, format string, args ...any) Outcome {
	return Outcome{Class: Waiting, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Fail returns a Fault outcome.
func Fail(reason meta.Reason, format string, args ...any) Outcome {
	return Outcome{Class: Fault, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Stall returns a Stalled outcome.
func Stall(reason meta.Reason, format string, args ...any) Outcome {
	return Outcome{Class: Stalled, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Objects reports whether the outcome keeps the object from being ready.
func (o Outcome) Objects() bool { return o.Class != Proceed && o.Class != Done }

// Within asks for another pass no later than after. Zero asks for nothing.
func (o Outcome) Within(after time.Duration) Outcome {
	if after > 0 && (o.After == 0 || after < o.After) {
		o.After = after
	}
	return o
}

// Counted counts the outcome in the error metrics, under its reason.
func (o Outcome) Counted() Outcome {
	o.ErrorName = string(o.Reason)
	return o
}

// Err turns the outcome into an error, for functions whose result it prevents.
func (o Outcome) Err() error { return &outcomeError{o.Counted()} }

// Of returns the outcome that an error from Err carries.
func Of(err error) (Outcome, bool) {
	carrier, ok := errors.AsType[*outcomeError](err)
	if !ok {
		return Outcome{}, false
	}
	return carrier.outcome, true
}

// First returns the first outcome that objects, else the last one.
func First(outcomes ...Outcome) Outcome {
	for _, o := range outcomes {
		if o.Objects() {
			return o
		}
	}
	return outcomes[len(outcomes)-1]
}

type outcomeError struct{ outcome Outcome }

func (e *outcomeError) Error() string { return e.outcome.Message }
