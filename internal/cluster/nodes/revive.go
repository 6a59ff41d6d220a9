package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Restate trims a segment only if as many of its nodes answer as it keeps copies, and removes no member that a segment
// names. A segment that was written while a third node was away has no node to spare. If one of its nodes then loses
// its disk, that member can never be removed. It is revived instead: it starts empty under its old id, once no reader
// can need the records that it had.

// isTrimmable reports whether enough nodes of each of a log's segments are alive.
func (c Cluster) isTrimmable(log uint64) bool {
	for _, segment := range c.Survey.Segments {
		answering := c.membersWhere(func(m restate.Member) bool { return hasData(m) && slices.Contains(segment.Nodes, m.ID) })
		if segment.Log == log && len(segment.Nodes) > 0 && len(answering) < int(Copies(segment.Replication)) {
			return false
		}
	}
	return true
}

// releaseLogs is the next step for a member that only sealed segments name. Its step is stepRevive once some of those
// are left that cannot be trimmed, and nothing needs them.
func (c Cluster) releaseLogs(member restate.NodeID) Action {
	for i, segment := range c.Survey.Segments {
		if !slices.Contains(segment.Nodes, member) {
			continue
		}
		logs, end := []uint64{segment.Log}, c.Survey.Segments[i+1].Base
		isCovered := func(r restate.Replica) bool {
			return r.Partition == segment.Log && r.Archived > 0 && r.Archived+1 >= end
		}
		isBehind := func(r restate.Replica) bool { return r.Partition == segment.Log && r.Applied+1 < end }
		switch {
		case c.isTrimmable(segment.Log):
			return Action{Step: stepTrimLogs, Kind: TrimLogs, Logs: logs}
		case slices.ContainsFunc(c.Survey.Replicas, isBehind):
			return Action{Step: stepSnapshot}
		case !slices.ContainsFunc(c.Survey.Replicas, isCovered):
			return Action{Step: stepSnapshot, Kind: Snapshot, Logs: logs}
		}
	}
	return Action{Step: stepRevive}
}

// revive lets a member's log server start on its empty volume. The mark Draining then gives it its work back.
func (s State) revive(pod Pod, member *restate.Member) Action {
	next := setStorageState(member, provisioning)
	next.Command, next.Mark = append(next.Command, "--force"), Draining
	return replacing(pod.Name, stepRevive, drainSteps[stepRevive], s.asLastStepOf(pod, member, next))
}
