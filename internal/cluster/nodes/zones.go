package nodes

import (
	"fmt"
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

// ZoneRisk says why the loss of some zone would stop writes, or gives "". It needs a survey.
func (c Cluster) ZoneRisk() string {
	const move = "To move a node to another zone, run kubectl restate replace-node"
	copies := c.liveReplication()
	for _, m := range c.Survey.Members {
		if m.Zone == "" {
			return fmt.Sprintf("Restate does not know the zone of %s. It learns that when the pod restarts", m.Name)
		}
	}
	for _, m := range c.Survey.Members {
		others := c.membersWhere(func(other restate.Member) bool { return other.Zone != m.Zone })
		left, inZone := spread(others), len(c.Survey.Members)-len(others)
		loss := "The loss of zone " + m.Zone + " would stop writes, because "
		switch {
		case !c.hasQuorumAmong(others):
			return fmt.Sprintf("%sit has %d of the %d nodes, and the rest are no quorum. Use three zones. %s",
				loss, inZone, len(c.Survey.Members), move)
		case !left.Covers(copies):
			return fmt.Sprintf("%sthe other zones cannot keep the copies of %s. Add a zone, or lower the replication",
				loss, copies)
		case copies.Zones == 0 && inZone >= int(copies.Nodes):
			return loss + "all copies of a record can be in it. Set spec.cluster.zones.replication to 2"
		}
	}
	return ""
}
