package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// The states in which a node takes work.
const (
	readWrite      = "read-write"
	active         = "active"
	metadataMember = "member"
)

// The states of a node that is being drained.
const (
	readOnly = "read-only"
	draining = "draining"
)

// provisioning is the state of a role that a node has yet to set up.
const provisioning = "provisioning"

// The steps of a shrink or a replacement that occur in several places.
const (
	stepWait         = "Wait"
	stepStop         = "Stop"
	stepReturn       = "Return"
	stepRemoveNode   = "RemoveNode"
	stepDeleteVolume = "DeleteVolume"
	stepTrimLogs     = "TrimLogs"
	stepSnapshot     = "Snapshot"
	stepRevive       = "Revive"
	stepJoin         = "Join"
)

// drainSteps says what each step of drainStep does.
//
//nolint:gosec // These are no credentials.
var drainSteps = map[string]string{
	"StopWrites":     "making its log storage read-only",
	"DrainWorker":    "draining its worker",
	"MovePartitions": "waiting for its partitions to move",
	"ExtendLogs":     "moving its logs to the other nodes",
	"LeaveMetadata":  "taking it out of the metadata cluster",
	stepSnapshot:     "waiting until each partition and a snapshot of it are past the records that it held",
	stepRevive:       "letting it start empty under its old id",
	stepTrimLogs:     "snapshotting and trimming the logs that it holds",
	stepStop:         "stopping its pod",
}

// CheckShrink stalls a shrink that cannot be done safely. copies is the cluster's replication.
func CheckShrink(replicas, copies int32, hasSnapshots bool) result.Result {
	switch {
	case replicas < copies:
		return refuse("The replication of %d needs more nodes than %d. "+
			"Lower spec.cluster.replication too, or revert spec.compute.replicas", copies, replicas)
	case !hasSnapshots:
		return refuse("A node's logs can be given up only after a snapshot. " +
			"Set spec.cluster.snapshots, or revert spec.compute.replicas")
	}
	return result.Result{}
}

func refuse(format string, args ...any) result.Result {
	const advice = "The pods stay. " +
		"To stop them without draining, which can lose data, set spec.cluster.scaleDown: Immediate"
	return result.Stall(meta.ShrinkRefused, format+". "+advice, args...)
}

// shrinking completes an action as a step of a shrink.
func shrinking(pod, step, doing string, next Action) Action {
	next.Pod, next.Step, next.Report = pod, step, result.Wait(meta.Shrinking, "Node %s: %s", pod, doing)
	return next
}

func command(words ...string) Action { return Action{Kind: RunCommand, Command: words} }

// awaitControlJob asks for no command, so the Job that exists is left to end, and is then deleted.
var awaitControlJob = command()

// drain takes the next step in emptying the last node, if the spec has fewer.
func drain(s State) Action {
	if len(s.Pods) == 0 || s.Wanted == 0 || s.Wanted >= s.Live {
		return Action{}
	}
	copies := s.Spec.Replication
	if s.Survey != nil {
		copies = max(copies, Copies(s.Survey.PartitionReplication), Copies(s.Survey.LogReplication))
	}
	if refusal := CheckShrink(s.Wanted, copies, s.HasSnapshots); refusal.Blocks() {
		return wait(refusal)
	}

	last := s.Live - 1
	pod := Name(last)
	member, awaited := s.Member(pod), s.Awaited(pod)
	isBeingReplaced := func(p Pod) bool { return p.Name != pod && (p.ToReplace || s.isLost(p)) && s.isBeingDrained(p) }
	switch {
	case anyPod(s.Pods, isBeingReplaced):
		return shrinking(pod, stepWait, "waiting for the replacement of another node", Action{})
	case s.Unreachable():
		return wait(refuse("The operator cannot ask the nodes on port 5122, and so cannot drain %s", pod))
	case s.Survey != nil && (member == nil || !s.volume(last).Exists):
		return wait(refuse("%s is no member of the cluster of the other nodes, and may have data of its own", pod))
	case awaited != "":
		return shrinking(pod, stepWait, "waiting for "+awaited, Action{})
	case s.leavesTooFewZones(member):
		return wait(refuse("Without %s, the nodes are in too few zones for the replication %s. "+
			"Lower spec.cluster.zones.replication too, or revert spec.compute.replicas", pod, s.liveReplication()))
	}
	next := s.drainStep(member)
	next = shrinking(pod, next.Step, drainSteps[next.Step], next)
	next.Mark = Draining
	// A volume is deleted on this, so a second survey must agree.
	if next.Step == stepStop && s.Steady >= Settle {
		next.Mark = Retired
	}
	return next
}

// leavesTooFewZones reports whether the copies need the zone of a member, which no other is in.
func (c Cluster) leavesTooFewZones(leaving *restate.Member) bool {
	others := c.membersWhere(func(m restate.Member) bool { return m.ID != leaving.ID })
	return spread(others).Zones < c.liveReplication().Zones
}

// drainStep follows from the survey alone, so a crash loses nothing.
func (c Cluster) drainStep(m *restate.Member) Action {
	as := func(step string, next Action) Action {
		next.Step = step
		return next
	}
	switch {
	case m.Storage == readWrite:
		return as("StopWrites", setStorageState(m, readOnly))
	case m.Worker == active:
		return as("DrainWorker", setWorkerState(m, draining))
	case slices.ContainsFunc(c.Survey.Replicas, func(r restate.Replica) bool { return r.Node == m.ID }):
		return Action{Step: "MovePartitions"}
	}
	for _, segment := range c.Survey.Segments {
		if segment.Last && (segment.Sequencer == m.ID || slices.Contains(segment.Nodes, m.ID)) {
			return Action{Step: "ExtendLogs", Kind: ExtendLogs, Logs: []uint64{segment.Log}}
		}
	}
	if m.Metadata == metadataMember {
		return Action{Step: "LeaveMetadata", Kind: LeaveMetadata, ID: m.ID}
	}
	for _, segment := range c.Survey.Segments {
		if slices.Contains(segment.Nodes, m.ID) {
			return Action{Step: stepTrimLogs, Kind: TrimLogs, Logs: []uint64{segment.Log}}
		}
	}
	return Action{Step: stepStop}
}

// forget removes what is left of a drained node. Its volume would join as a new node, and fail.
func forget(s State) Action {
	at := slices.IndexFunc(s.Volumes, func(v Volume) bool { return v.Membership == Retired && !v.Terminating })
	if at < 0 || len(s.Pods) == 0 {
		return Action{}
	}
	pod := Name(s.Volumes[at].Ordinal)
	member := s.Member(pod)
	switch {
	case s.Volumes[at].Ordinal < s.Live, slices.Contains(s.Stopping, pod):
		return shrinking(pod, stepStop, drainSteps[stepStop], Action{})
	case s.Survey == nil:
		return shrinking(pod, stepStop, "waiting for "+s.Awaited(""), Action{})
	case member != nil:
		remove := command("nodes", "remove", "--nodes", member.ID.String())
		return shrinking(pod, stepRemoveNode, "removing it from the cluster", remove)
	}
	return shrinking(pod, stepDeleteVolume, "deleting its volume", Action{Kind: DeleteVolume})
}

// undrain gives a node its work back, if the spec wants it again.
func undrain(s State) Action {
	at := slices.IndexFunc(s.Volumes, func(v Volume) bool {
		// A shrink drains only the last node, so any other works until its turn comes.
		stays := v.Ordinal < min(max(s.Wanted, s.Live-1), s.Live)
		isWanted := stays && int(v.Ordinal) < len(s.Pods) && !s.Pods[v.Ordinal].ToReplace
		return v.Membership == Draining && !v.Terminating && isWanted && !s.isLost(s.Pods[v.Ordinal])
	})
	if at < 0 {
		return Action{}
	}
	pod := Name(s.Volumes[at].Ordinal)
	member := s.Member(pod)
	if member == nil {
		return shrinking(pod, stepWait, "waiting for "+s.Awaited(""), Action{})
	}

	next := Action{Mark: Member}
	switch {
	case member.Storage == readOnly:
		next = setStorageState(member, readWrite)
	case member.Worker == draining:
		next = setWorkerState(member, active)
	case member.Metadata == "standby":
		next = command("metadata-server", "add-node", member.ID.String())
	case s.HasControlJob:
		// A Job that still runs could drain it after all, and one that has just ended may not show in the survey.
		next = awaitControlJob
	}
	next.Through = s.otherThan(Pod{Name: pod})
	if s.Volumes[at].Succession.Of != 0 {
		return replacing(pod, stepJoin, "giving it its work back", next)
	}
	return shrinking(pod, stepReturn, "giving it its work back", next)
}

func setStorageState(m *restate.Member, state string) Action {
	return command("nodes", "set-storage-state", "--nodes", m.ID.String(), "--storage-state", state)
}

func setWorkerState(m *restate.Member, state string) Action {
	return command("nodes", "set-worker-state", "--nodes", m.ID.String(), "--worker-state", state)
}
