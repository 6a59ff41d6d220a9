package nodes

import (
	"fmt"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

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
