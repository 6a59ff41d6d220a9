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
	// PinnedWitness names one of the invocations in each count of Pinned, and UnpinnedWitness in each of Unpinned.
	PinnedWitness, UnpinnedWitness map[string]string
	// Rows is how many invocations the scan had to read, completed ones included.
	Rows int64
}

// Need is what a decision needs scans for.
type Need int

// The values of Need. Zero needs no scan.
const (
	// Count is for a version that stays until its own work, or that of others, has ended.
	Count Need = iota + 1
	// Proof is for a version that may lose something once two recent scans have found no work.
	Proof
)

// Needs are by version.
type Needs map[string]Need

// Cohort selects the invocations of a deployment that were created since a given time: those pinned to it, and the
// unpinned ones of its services.
type Cohort struct {
	ID       string
	Services []string
	Criteria
}

// Criteria say which invocations an analysis counts, and which of them as failing. They can be compared.
type Criteria struct {
	// Since is in Unix seconds.
	Since int64
	// StuckAfter is 0 if no invocation counts as stuck.
	StuckAfter time.Duration
	// IgnoredCodes are the codes of errors that are no failure, with | between them.
	IgnoredCodes string
}

// Tally counts the invocations of a cohort.
type Tally struct {
	// Total leaves out those that are delayed, and the Queued ones, which wait for their turn.
	Total, Queued int64
	// Failing are those that wait to be retried, have ended in an error without being cancelled, or are Stuck.
	Failing, Stuck int64
	// Progressed are those that have ended by themselves, are suspended, or have begun a second step.
	Progressed int64
	// Oldest is when the oldest one that Restate still has was created.
	Oldest time.Time
}

// Invocation is an invocation that can be moved to another deployment, or has been moved.
type Invocation struct {
	ID, Status, Pin     string
	Journal, Mismatches int64
}

// Holder is an unfinished invocation, as a person needs to see it.
type Holder struct {
	ID, Target, Service, Handler, Status string
	Created                              time.Time
	Pinned                               bool
	// Error is that of its last failed attempt.
	Error string
}

// Backlog counts the invocations of one service that need a pod now.
type Backlog struct {
	Service string
	// Deployment is the id that they are pinned to, or "".
	Deployment string
	// Due are those that wait for a pod, for their turn or for a retry.
	Running, Due int64
}

// These are the statuses of an invocation.
const (
	Scheduled = "scheduled"
	Queued    = "pending"
	// Ready is also what Restate 1.8 calls an invocation that is backing off.
	Ready      = "ready"
	Running    = "running"
	BackingOff = "backing-off"
	Suspended  = "suspended"
	Paused     = "paused"
	Completed  = "completed"
)
