package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GateResult is how a gate ended for a version.
type GateResult struct {
	// The gate's name.
	Name string `json:"name"`

	// Why it failed. Empty if it passed.
	Failure string `json:"failure,omitempty"`

	// Identifies the Job template and the retry that a failure stands for.
	Attempt string `json:"attempt,omitempty"`
}

// Analysis is the watch on a version after its promotion. It is written before the version is registered.
type Analysis struct {
	// The version to route back to.
	Previous string `json:"previous"`

	// The invocations that began since then count.
	Since metav1.Time `json:"since"`

	// When Restate was seen to route to the version, and the window began.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// The evidence, if the version failed.
	Failure string `json:"failure,omitempty"`

	// Identifies the spec and the retry for which it is not tried again.
	RejectedFor string `json:"rejectedFor,omitempty"`
}

// Move is the moving of a version's invocations to a later one.
type Move struct {
	// The invocations that have made no progress since their move. Each is written before it is moved.
	// +listType=atomic
	Invocations []MovedInvocation `json:"invocations,omitempty"`

	// Why the moving has stopped.
	Stopped string `json:"stopped,omitempty"`

	// Identifies the target and the retry for which it stays stopped.
	StoppedFor string `json:"stoppedFor,omitempty"`
}

// MovedInvocation is an invocation as it was before its move.
type MovedInvocation struct {
	// Restate's id of it.
	ID string `json:"id"`

	// The deployment that it leaves.
	From string `json:"from"`

	// The deployment that it is moved to.
	To string `json:"to"`

	// The length of its journal.
	Journal int64 `json:"journal"`

	// How often its journal had failed to match.
	Mismatches int64 `json:"mismatches,omitempty"`

	// True if the operator has had to pause it.
	Paused bool `json:"paused,omitempty"`

	// True if it is on its way back.
	Returning bool `json:"returning,omitempty"`
}
