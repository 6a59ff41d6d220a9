package nodes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// WantedReplication is the spec's. It has no nodes if the spec leaves the replication to Restate.
func WantedReplication(spec v1.Cluster) restate.Replication {
	return restate.NewReplication(spec.Replication, cmp.Or(spec.Zones, &v1.Zones{}).Replication)
}

// DescribeCopies puts a replication in the terms of the spec.
func DescribeCopies(copies restate.Replication) string {
	return fmt.Sprint(copies.Nodes) + inZones(copies)
}

func inZones(copies restate.Replication) string {
	if copies.Zones == 0 {
		return ""
	}
	return fmt.Sprintf(" in %d zones", copies.Zones)
}

// replicate brings the live replication to the spec's, once the cluster has the nodes for it.
func replicate(s State) Action {
	wanted := WantedReplication(s.Spec)
	switch {
	case wanted.Nodes == 0, s.IsDrill, CheckSizes(s.Spec, s.Wanted, s.Partitions().Total).Blocks():
		return Action{}
	case s.Survey == nil && s.Unreachable():
		return wait(result.Wait(meta.NodePortUnreachable,
			"spec.cluster.replication cannot be checked, because the operator cannot ask the nodes on port 5122. %s",
			s.AdviseOnPort()))
	case s.Survey == nil:
		return Action{}
	}

	able := spread(s.membersWhere(takesCopies))
	isSet := restate.ParseReplication(s.Survey.PartitionReplication) == wanted &&
		restate.ParseReplication(s.Survey.LogReplication) == wanted
	logs := s.logsWithFewerCopies(wanted)
	switch {
	case !isSet && able.Nodes < wanted.Nodes:
		return replicating(Nothing, "Replication %d needs as many nodes, and %d can take a copy. Waiting for %s",
			wanted.Nodes, able.Nodes,
			cmp.Or(s.Awaited(""), "more nodes that are log servers and workers, and are not being drained"))
	case !isSet && !able.Covers(wanted):
		return replicating(Nothing,
			"spec.cluster.zones.replication needs nodes in %d zones, and they are in %d. Waiting for %s",
			wanted.Zones, max(able.Zones, 1),
			cmp.Or(s.Awaited(""), "a node in another zone. Add one, or move one with kubectl restate replace-node"))
	case !isSet:
		return replicating(SetReplication, "Setting the replication to %s", DescribeCopies(wanted))
	case s.lacksPartitionCopies(wanted):
		return replicating(Nothing, "Waiting for each partition to have %d copies%s", wanted.Nodes, inZones(wanted))
	case len(logs) > 0:
		next := replicating(Nothing, "Waiting for each log to write %d copies%s", wanted.Nodes, inZones(wanted))
		if able.Covers(wanted) {
			next.Kind, next.Logs = ExtendLogs, logs
		}
		return next
	case s.readsOldRecords(wanted):
		return replicating(Nothing,
			"Waiting for each partition's copies to apply what was logged before the replication was %s",
			DescribeCopies(wanted))
	}
	return Action{}
}

func replicating(kind Kind, format string, args ...any) Action {
	return Action{Kind: kind, Report: result.Wait(meta.Replicating, format, args...)}
}

func takesCopies(m restate.Member) bool {
	return m.State == alive && m.Storage == readWrite && m.Worker == active
}

func (c Cluster) lacksPartitionCopies(wanted restate.Replication) bool {
	for partition := range c.Survey.Partitions {
		holders := c.membersWhere(func(m restate.Member) bool {
			return slices.ContainsFunc(c.Survey.Replicas, func(r restate.Replica) bool {
				return r.Partition == partition && r.Node == m.ID && r.Current
			})
		})
		if !spread(holders).Covers(wanted) {
			return true
		}
	}
	return false
}

// hasFewerCopies is false of a segment without nodes. That is a log's seal, which Restate is about to extend itself.
func hasFewerCopies(segment restate.Segment, wanted restate.Replication) bool {
	return len(segment.Nodes) > 0 && !restate.ParseReplication(segment.Replication).Covers(wanted)
}

func (c Cluster) logsWithFewerCopies(wanted restate.Replication) (logs []uint64) {
	for _, segment := range c.Survey.Segments {
		if segment.Last && hasFewerCopies(segment, wanted) {
			logs = append(logs, segment.Log)
		}
	}
	return logs
}

// readsOldRecords reports whether a copy of a partition still needs records that are on too few nodes. It
// would be stuck without those nodes.
func (c Cluster) readsOldRecords(wanted restate.Replication) bool {
	segments := c.Survey.Segments
	for i, segment := range segments {
		if segment.Last || !hasFewerCopies(segment, wanted) {
			continue
		}
		isBehind := func(r restate.Replica) bool {
			return r.Partition == segment.Log && r.Current && r.Applied+1 < segments[i+1].Base
		}
		if slices.ContainsFunc(c.Survey.Replicas, isBehind) {
			return true
		}
	}
	return false
}

// CheckSizes stalls a spec that the cluster can never match. livePartitions is 0 if it is not known.
func CheckSizes(spec v1.Cluster, replicas, livePartitions int32) result.Result {
	switch {
	case replicas > 0 && spec.Replication > replicas:
		return result.Stall(meta.TooFewNodes,
			"spec.cluster.replication is %d, which needs as many nodes, and spec.compute.replicas is %d. "+
				"Raise the one, or lower the other",
			spec.Replication, replicas)
	case spec.Partitions > 0 && livePartitions > 0 && spec.Partitions != livePartitions:
		return result.Stall(meta.InvalidSpec,
			"The cluster has %d partitions, which cannot change. Set spec.cluster.partitions to that", livePartitions)
	}
	return result.Result{}
}

// Copies returns how many nodes a replication such as {zone: 2, node: 3} needs. An empty one needs one.
func Copies(replication string) int32 { return restate.ParseReplication(replication).Nodes }
