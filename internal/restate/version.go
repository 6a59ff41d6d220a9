package restate

import "k8s.io/apimachinery/pkg/util/version"

// Version is a release of Restate, such as 1.7.12 or 1.7. It is empty if that is not known.
type Version string

// Each of these is the first release that can do something.
const (
	// BreakingFlag is the field "breaking" of a registration. Before it, only "force" lets a service change that much.
	BreakingFlag Version = "1.6"
	// AttemptEvents are the journal's events for failed attempts, by which an analysis sees them.
	AttemptEvents Version = "1.6"
	// MovingInvocations is pausing an invocation, and resuming it on another deployment.
	MovingInvocations Version = "1.6"
	// SnapshotInterval is taking snapshots by the clock.
	SnapshotInterval Version = "1.6"
	// KafkaClusters and Limits are those resources of the admin API.
	KafkaClusters Version = "1.7"
	Limits        Version = "1.7"
	// VirtualQueues is when those are on by default. Only they enforce limits.
	VirtualQueues Version = "1.8"
	// NodePortTLS is the table [tls].
	NodePortTLS Version = "1.7.3"
)

// Lacks reports whether a server is known to be older than a release. A version without a patch, as in the tag 1.7,
// stands for the newest patch.
func (v Version) Lacks(first Version) bool {
	running, err := version.ParseGeneric(string(v))
	if err != nil {
		return false
	}
	needed := version.MustParseGeneric(string(first))
	if len(running.Components()) < len(needed.Components()) {
		needed = version.MajorMinor(needed.Major(), needed.Minor())
	}
	return running.LessThan(needed)
}
