package restate

import "time"

// Scan is the unfinished work in a Restate, with the routing as the answering node saw it.
type Scan struct {
	// Known holds the ids of all deployments.
	Known map[string]bool
	// Latest is the deployment id of each service.
	Latest map[string]string
	// Pinned counts invocations by deployment id.
	Pinned map[string]int64
	// Running counts attempts in flight by deployment id. An attempt is not pinned until its first
	// journal entry, so these overlap with both Pinned and Unpinned.
	Running map[string]int64
	// Unpinned counts invocations by service.
	Unpinned map[string]int64
}

// Cohort selects the invocations of a deployment that were created since a given time: those pinned to it, and the
// unpinned ones of its services.
type Cohort struct {
	ID       string
	Services []string
	Since    time.Time
}

// Tally counts the invocations of a cohort. An invocation is failing if it waits to be retried, or has ended in an
// error without being cancelled.
type Tally struct{ Total, Failing int64 }

// Invocation is an invocation that can be moved to another deployment, or has been moved.
type Invocation struct {
	ID, Status, Pin     string
	Journal, Mismatches int64
}

// These are the statuses of an invocation that matter when it is moved to another deployment.
const (
	Suspended = "suspended"
	Paused    = "paused"
	Completed = "completed"
)
