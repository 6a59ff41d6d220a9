package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// The states in which a node takes work.
const (
	readWrite      = "read-write"
	active         = "active"
	metadataMember = "member"
)

// Step is one step of a node's removal, or of its return.
type Step struct {
	// Name is for status, and Doing for its message.
	Name, Doing string
	// Command, if set, is for restatectl. Restate has no RPC for these, and restatectl checks that they are safe.
	Command []string
	// Log is the one that the step is about.
	Log uint64
}

// The steps that are no Command.
const (
	MovePartitions = "MovePartitions"
	ExtendLogs     = "ExtendLogs"
	LeaveMetadata  = "LeaveMetadata"
	TrimLogs       = "TrimLogs"
	Stop           = "Stop"
	DeleteVolume   = "DeleteVolume"
)

const overrideAdvice = "The pods stay. To stop them without draining, which can lose data, set spec.cluster.scaleDown: Immediate"

// CheckShrink objects to a shrink that cannot be done safely. copies is the cluster's replication.
func CheckShrink(replicas, copies int32, hasSnapshots bool) outcome.Outcome {
	switch {
	case replicas < copies:
		return Refuse("The replication of %d needs more nodes than %d. Lower spec.cluster.replication too, or revert spec.compute.replicas", copies, replicas)
	case !hasSnapshots:
		return Refuse("A node's logs can be given up only after a snapshot. Set spec.cluster.snapshots, or revert spec.compute.replicas")
	}
	return outcome.Outcome{}
}

// Refuse stalls a shrink.
func Refuse(format string, args ...any) outcome.Outcome {
	return outcome.Stall(meta.ShrinkRefused, format+". "+overrideAdvice, args...)
}

// Drain returns the next step in taking a node out, up to Stop. It follows from the survey alone, so a crash loses nothing.
func (c Cluster) Drain(m *restate.Member) Step {
	id := m.ID.String()
	switch {
	case m.Storage == readWrite:
		return Step{Name: "StopWrites", Doing: "making its log storage read-only", Command: storageState(id, "read-only")}
	case m.Worker == active:
		return Step{Name: "DrainWorker", Doing: "draining its worker", Command: workerState(id, "draining")}
	case slices.ContainsFunc(c.Survey.Replicas, func(r restate.Replica) bool { return r.Node == m.ID }):
		return Step{Name: MovePartitions, Doing: "waiting for its partitions to move"}
	}
	for _, segment := range c.Survey.Segments {
		if segment.Last && (segment.Sequencer == m.ID || slices.Contains(segment.Nodes, m.ID)) {
			return Step{Name: ExtendLogs, Doing: "moving its logs to the other nodes", Log: segment.Log}
		}
	}
	if m.Metadata == metadataMember {
		return Step{Name: LeaveMetadata, Doing: "taking it out of the metadata cluster"}
	}
	for _, segment := range c.Survey.Segments {
		if slices.Contains(segment.Nodes, m.ID) {
			return Step{Name: TrimLogs, Doing: "snapshotting and trimming the logs that it holds", Log: segment.Log}
		}
	}
	return Step{Name: Stop, Doing: "stopping its pod"}
}

// Forget returns the next step for a drained node whose pod has stopped.
func (c Cluster) Forget(pod string) Step {
	if m := c.Member(pod); m != nil {
		return Step{Name: "RemoveNode", Doing: "removing it from the cluster", Command: []string{"nodes", "remove", "--nodes", m.ID.String()}}
	}
	return Step{Name: DeleteVolume, Doing: "deleting its volume"}
}

// Undrain returns the next step in giving a node its work back. It reports false when none is left.
func Undrain(m *restate.Member) (Step, bool) {
	step, id := Step{Name: "Return", Doing: "giving it its work back"}, m.ID.String()
	switch {
	case m.Storage == "read-only":
		step.Command = storageState(id, readWrite)
	case m.Worker == "draining":
		step.Command = workerState(id, active)
	case m.Metadata == "standby":
		step.Command = []string{"metadata-server", "add-node", id}
	}
	return step, step.Command != nil
}

func storageState(id, state string) []string {
	return []string{"nodes", "set-storage-state", "--nodes", id, "--storage-state", state}
}

func workerState(id, state string) []string {
	return []string{"nodes", "set-worker-state", "--nodes", id, "--worker-state", state}
}
