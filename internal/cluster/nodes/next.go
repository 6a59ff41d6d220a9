package nodes

import (
	"slices"
	"time"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// State is all that decides what happens next to a cluster's nodes.
type State struct {
	Cluster
	Spec v1.Cluster
	// Wanted is the spec's count of nodes, and Live the StatefulSet's.
	Wanted, Live int32
	Volumes      []Volume
	// Provisioned is true if status, a volume or a node says that the cluster exists.
	Provisioned  bool
	HasSnapshots bool
	Roller       Roller
	// RevisionKnown is true once Kubernetes has acted on the StatefulSet. Only then is Pod.Outdated right.
	RevisionKnown bool
	// Steady is how long Progress has stayed the same.
	Steady time.Duration
	// PortTimedOut is true once the nodes have been unreachable for so long that no roll should wait for them.
	PortTimedOut bool
	// HasControlJob is true while a Job of restatectl exists.
	HasControlJob bool
	// IsRestoring is true until a restored cluster has served.
	IsRestoring bool
	// Discarded is the member whose volume was last deleted on request. The request itself went with that volume.
	Discarded restate.NodeID
	// Known names the nodes that status lists as members.
	Known []string
}

// Roller says who replaces outdated pods.
type Roller int

// The values of Roller.
const (
	// RolledByKubernetes is the StatefulSet's own RollingUpdate.
	RolledByKubernetes Roller = iota
	// RolledByOperator lasts for one roll.
	RolledByOperator
	// RolledByHand means that a person has set OnDelete, or a partition.
	RolledByHand
)

// Action is the next thing to do about the nodes. The zero value means that nothing is left to do.
type Action struct {
	Kind Kind
	// Pod names the node that it is about.
	Pod string
	// Each of these belongs to some kinds only.
	ID      restate.NodeID
	Logs    []uint64
	Command []string
	// FirstCommand, if set, runs right before Command. Through names the node that they call, if not the first.
	FirstCommand []string
	Through      string
	// Mark, if set, is noted on the node's volume before anything else is done.
	Mark Membership
	// Succession, if set, is noted first too. An empty one removes the note.
	Succession *Succession
	// Step is for status, and empty if the action is no part of a shrink or a replacement.
	Step          string
	IsReplacement bool
	// Report is what status says meanwhile.
	Report result.Result
}

// Kind is what an Action does.
type Kind string

// The values of Kind.
const (
	// Nothing does no more than note the action's Mark.
	Nothing Kind = ""
	// Restart deletes a pod.
	Restart Kind = "Restart"
	// EndRoll gives the StatefulSet its update strategy back.
	EndRoll   Kind = "EndRoll"
	Provision Kind = "Provision"
	// SetReplication tells Restate the spec's replication.
	SetReplication Kind = "SetReplication"
	// ExtendLogs starts a new segment of each of Logs, and TrimLogs drops what a snapshot covers.
	ExtendLogs Kind = "ExtendLogs"
	TrimLogs   Kind = "TrimLogs"
	// Snapshot writes a snapshot of the partition of each of Logs.
	Snapshot Kind = "Snapshot"
	// RunCommand runs Command with restatectl, which checks that it is safe. Restate has no RPC for these.
	RunCommand Kind = "RunCommand"
	// LeaveMetadata takes the node ID out of the metadata cluster.
	LeaveMetadata Kind = "LeaveMetadata"
	DeleteVolume  Kind = "DeleteVolume"
	// Discard deletes a node's volume and its pod, which the StatefulSet then makes anew.
	Discard Kind = "Discard"
	// ResetMetadata removes what a node that is no metadata member keeps of the metadata, and restarts it.
	ResetMetadata Kind = "ResetMetadata"
	// EndReplacement announces that the member ID has taken a node's place.
	EndReplacement Kind = "EndReplacement"
)

// Next returns the one thing to do about the nodes now: that of the first step which acts or waits.
//
// A step that waits holds up all later ones. So each comes before those whose wait it can end:
//   - every other step waits for a node that has lost its data, and no restart brings that back;
//   - a restart can repair what any later step waits for, and a roll waits only for a cluster that exists;
//   - nothing else can be done to a cluster before it is provisioned;
//   - a restored partition can get a further copy only from a snapshot;
//   - a removed node's volume must go before a new node can start in its place;
//   - a node must have its work back before it counts for the replication;
//   - the replication must be lowered before the nodes that it needs can go;
//   - a replacement must have ended before another node is drained.
//
// A backup begins only when there is nothing to do.
func Next(s State) Action {
	steps := []func(State) Action{roll, provision, seed, forget, undrain, replicate, awaitSuccessor, drain}
	replacement := replace(s)
	if replacement.Report.Class == result.Stalled {
		// Any step that acts may be what the replacement lacks.
		for _, step := range steps {
			if next := step(s); next.Kind != Nothing || next.Mark == Member {
				next.Report = replacement.Report
				return next
			}
		}
	}
	if replacement.Report.Blocks() {
		return replacement
	}
	for _, step := range steps {
		if next := step(s); next.Kind != Nothing || next.Report.Blocks() {
			return next
		}
	}
	return Action{}
}

func wait(report result.Result) Action { return Action{Report: report} }

func anyPod(pods []Pod, holds func(Pod) bool) bool { return slices.ContainsFunc(pods, holds) }
