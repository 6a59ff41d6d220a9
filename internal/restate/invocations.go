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

// Cohort is a deployment's own invocations since a time: those pinned to it, and those of its services that are not pinned.
type Cohort struct {
	ID       string
	Services []string
	Since    time.Time
}

// Tally counts a cohort. An invocation is failing if it waits to be retried, or has ended in an error without being cancelled.
type Tally struct{ Total, Failing int64 }

// Invocation is one that can be moved, or has been.
type Invocation struct {
	ID, Status, Pin     string
	Journal, Mismatches int64
}

// The statuses that moving tells apart.
const (
	Suspended = "suspended"
	Paused    = "paused"
	Completed = "completed"
)
