package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GateResult is how a gate ended for a version.
type GateResult struct {
	// The gate's name.
	Name string `json:"name"`

	// Why the gate failed. Empty if it passed.
	Failure string `json:"failure,omitempty"`

	// A digest of the gate's Job template and of the annotation operator.restate.dev/retry at the time of the
	// failure. The gate runs again when either changes.
	Attempt string `json:"attempt,omitempty"`
}

// Analysis is the state of the analysis that follows a version's promotion. It is written before the version is
// registered.
type Analysis struct {
	// The version to route back to if the analysis fails.
	Previous string `json:"previous"`

	// Only invocations that began after this time are counted.
	Since metav1.Time `json:"since"`

	// When Restate was seen to route to the version, and the window began.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// Why the version failed its analysis. Empty unless it has failed.
	Failure string `json:"failure,omitempty"`

	// True if a person has aborted the version. That counts without spec.rollout.analysis too.
	Aborted bool `json:"aborted,omitempty"`

	// A digest of spec.rollout and of the annotation operator.restate.dev/retry at the time of the rollback. The
	// version is tried again when either changes.
	RejectedFor string `json:"rejectedFor,omitempty"`
}

// Requests are the values of the annotations by which a person decides about a version.
type Requests struct {
	// The value of operator.restate.dev/abort.
	Abort string `json:"abort,omitempty"`

	// The value of operator.restate.dev/promote.
	Promote string `json:"promote,omitempty"`
}

// Move is the progress of moving a version's invocations to a later version.
type Move struct {
	// The invocations that have made no progress since their move. Each is written before it is moved.
	// +listType=atomic
	Invocations []MovedInvocation `json:"invocations,omitempty"`

	// Why the operator has stopped moving invocations.
	Stopped string `json:"stopped,omitempty"`

	// A digest of the target deployment and of the annotation operator.restate.dev/retry at the time of the stop.
	// Invocations are moved again when either changes.
	StoppedFor string `json:"stoppedFor,omitempty"`
}

// MovedInvocation is an invocation as it was before its move.
type MovedInvocation struct {
	// Restate's id of the invocation.
	ID string `json:"id"`

	// The id of the Restate deployment that the invocation is moved from.
	From string `json:"from"`

	// The id of the Restate deployment that the invocation is moved to.
	To string `json:"to"`

	// The length of the invocation's journal before the move. A longer journal shows that it has made progress.
	Journal int64 `json:"journal"`

	// How many journal mismatches the invocation had before the move. A higher count shows that the new version
	// cannot replay it.
	Mismatches int64 `json:"mismatches,omitempty"`

	// True if the operator had to pause the invocation in order to move it.
	Paused bool `json:"paused,omitempty"`

	// True if the invocation is being moved back to the deployment that it came from.
	Returning bool `json:"returning,omitempty"`
}
