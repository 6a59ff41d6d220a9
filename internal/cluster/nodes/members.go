package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// spread returns the most copies that some members can keep: one on each, in the zones that they are in.
func spread(members []restate.Member) restate.Replication {
	zones := map[string]bool{}
	for _, m := range members {
		if m.Zone != "" {
			zones[m.Zone] = true
		}
	}
	return restate.NewReplication(int32(len(members)), int32(len(zones))) //nolint:gosec // They are counts of nodes.
}

// membersWhere needs a survey.
func (c Cluster) membersWhere(holds func(restate.Member) bool) []restate.Member {
	return slices.DeleteFunc(slices.Clone(c.Survey.Members), func(m restate.Member) bool { return !holds(m) })
}

// hasQuorumAmong reports whether some members are most of the metadata cluster. That holds of any if the
// metadata is in an external store.
func (c Cluster) hasQuorumAmong(members []restate.Member) bool {
	votes := func(members []restate.Member) (count int) {
		for _, m := range members {
			if m.Metadata == metadataMember {
				count++
			}
		}
		return count
	}
	all := votes(c.Survey.Members)
	return all == 0 || 2*votes(members) > all
}

// liveReplication is the most that the partitions or the logs are set to.
func (c Cluster) liveReplication() restate.Replication {
	partitions := restate.ParseReplication(c.Survey.PartitionReplication)
	logs := restate.ParseReplication(c.Survey.LogReplication)
	return restate.NewReplication(max(partitions.Nodes, logs.Nodes), max(partitions.Zones, logs.Zones))
}
