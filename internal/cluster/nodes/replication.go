package nodes

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// replicate brings the live replication to the spec's, once the cluster has the nodes for it.
func replicate(s State) Action {
	wanted := s.Spec.Replication
	switch {
	case wanted == 0, CheckSizes(s.Spec, s.Wanted, s.Partitions().Total).Blocks():
		return Action{}
	case s.Survey == nil && s.Unreachable():
		return wait(result.Wait(meta.NodePortUnreachable,
			"spec.cluster.replication cannot be checked, because the operator cannot ask the nodes on port 5122. %s",
			s.AdviseOnPort()))
	case s.Survey == nil:
		return Action{}
	}

	spelled, able := restate.Replication(wanted), s.ableNodes()
	isSet := s.Survey.PartitionReplication == spelled && s.Survey.LogReplication == spelled
	logs := s.logsWithFewerCopies(wanted)
	switch {
	case !isSet && able < wanted:
		return replicating(Nothing, "Replication %d needs as many nodes, and %d can take a copy. Waiting for %s",
			wanted, able, cmp.Or(s.Awaited(""), "more nodes that are log servers and workers, and are not being drained"))
	case !isSet:
		return replicating(SetReplication, "Setting the replication to %d", wanted)
	case s.lacksPartitionCopies(wanted):
		return replicating(Nothing, "Waiting for each partition to have %d copies", wanted)
	case len(logs) > 0:
		next := replicating(Nothing, "Waiting for each log to write %d copies", wanted)
		if able >= wanted {
			next.Kind, next.Logs = ExtendLogs, logs
		}
		return next
	case s.readsOldRecords(wanted):
		return replicating(Nothing,
			"Waiting for each partition's copies to apply what was logged before the replication was %d", wanted)
	}
	return Action{}
}

func replicating(kind Kind, format string, args ...any) Action {
	return Action{Kind: kind, Report: result.Wait(meta.Replicating, format, args...)}
}

// ableNodes counts those that can take a copy.
func (c Cluster) ableNodes() (able int32) {
	for _, m := range c.Survey.Members {
		if m.State == alive && m.Storage == readWrite && m.Worker == active {
			able++
		}
	}
	return able
}

func (c Cluster) lacksPartitionCopies(wanted int32) bool {
	copies := map[uint64]int32{}
	for _, replica := range c.Survey.Replicas {
		if replica.Current {
			copies[replica.Partition]++
		}
	}
	for partition := range c.Survey.Partitions {
		if copies[partition] < wanted {
			return true
		}
	}
	return false
}

// hasFewerCopies is false of a segment without nodes. That is a log's seal, which Restate is about to extend itself.
func hasFewerCopies(segment restate.Segment, wanted int32) bool {
	return len(segment.Nodes) > 0 && Copies(segment.Replication) < wanted
}

func (c Cluster) logsWithFewerCopies(wanted int32) (logs []uint64) {
	for _, segment := range c.Survey.Segments {
		if segment.Last && hasFewerCopies(segment, wanted) {
			logs = append(logs, segment.Log)
		}
	}
	return logs
}

// readsOldRecords reports whether a copy of a partition still needs records that are on too few nodes. It
// would be stuck without those nodes.
func (c Cluster) readsOldRecords(wanted int32) bool {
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

var counts = regexp.MustCompile(`\d+`)

// Copies returns how many nodes a replication such as {zone: 2, node: 3} needs. An empty one needs one.
func Copies(replication string) int32 {
	copies := int32(1)
	for _, count := range counts.FindAllString(replication, -1) {
		parsed, _ := strconv.ParseInt(count, 10, 32)
		copies = max(copies, int32(parsed))
	}
	return copies
}
