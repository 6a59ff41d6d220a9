package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Replicating is what it takes for a cluster to keep the copies that its spec asks for.
type Replicating struct {
	// Configure is true if Restate must be told, and Extend holds a log that still writes too few copies.
	Configure bool
	Extend    []uint64
	Report    outcome.Outcome
}

// Replicate needs a survey.
func (c Cluster) Replicate(wanted int32) Replicating {
	if wanted == 0 {
		return Replicating{}
	}
	waiting := func(format string, args ...any) outcome.Outcome {
		return outcome.Wait(meta.Replicating, format, args...)
	}
	able := slices.DeleteFunc(slices.Clone(c.Survey.Members), func(m restate.Member) bool {
		return m.State != alive || m.Storage != readWrite || m.Worker != active
	})
	if spelled := restate.Replication(wanted); c.Survey.PartitionReplication != spelled || c.Survey.LogReplication != spelled {
		if len(able) < int(wanted) {
			return Replicating{Report: waiting("Replication %d waits for its nodes, of which %d are alive", wanted, len(able))}
		}
		return Replicating{Configure: true, Report: waiting("Setting the replication to %d", wanted)}
	}

	copies := map[uint64]int32{}
	for _, replica := range c.Survey.Replicas {
		if replica.Current {
			copies[replica.Partition]++
		}
	}
	for partition := range c.Survey.Partitions {
		if copies[partition] < wanted {
			return Replicating{Report: waiting("Waiting for each partition to have %d copies", wanted)}
		}
	}
	var result Replicating
	for _, segment := range c.Survey.Segments {
		// A segment without nodes is a log's seal, which Restate is about to extend itself.
		if segment.Last && len(segment.Nodes) > 0 && Copies(segment.Replication) < wanted {
			if result.Report = waiting("Waiting for each log to write %d copies", wanted); len(able) >= int(wanted) {
				result.Extend = append(result.Extend, segment.Log)
			}
		}
	}
	if !result.Report.Objects() && c.readsOldRecords(wanted) {
		result.Report = waiting("Waiting for each partition's copies to apply what was logged before the replication was %d", wanted)
	}
	return result
}

// readsOldRecords reports whether a copy of a partition still needs records that are on too few nodes, and would be stuck without those.
func (c Cluster) readsOldRecords(wanted int32) bool {
	segments := c.Survey.Segments
	for i, segment := range segments {
		if !segment.Last && len(segment.Nodes) > 0 && Copies(segment.Replication) < wanted && slices.ContainsFunc(c.Survey.Replicas, func(r restate.Replica) bool {
			return r.Partition == segment.Log && r.Current && r.Applied+1 < segments[i+1].Base
		}) {
			return true
		}
	}
	return false
}

// CheckSizes objects to a spec that the cluster can never match. live is its partitions, or 0 if that is not known.
func CheckSizes(spec v1.Cluster, replicas, live int32) outcome.Outcome {
	switch {
	case replicas > 0 && spec.Replication > replicas:
		return outcome.Stall(meta.TooFewNodes, "spec.cluster.replication is %d, which needs as many nodes, and spec.compute.replicas is %d", spec.Replication, replicas)
	case spec.Partitions > 0 && live > 0 && spec.Partitions != live:
		return outcome.Stall(meta.InvalidSpec, "The cluster has %d partitions, which cannot change. Set spec.cluster.partitions to that", live)
	}
	return outcome.Outcome{}
}
