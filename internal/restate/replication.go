package restate

import (
	"fmt"
	"regexp"
	"strconv"
)

// Replication says how many nodes keep a copy, and over how many zones those are spread.
type Replication struct {
	Nodes int32
	// Zones is 0 if the copies may all be in one.
	Zones int32
}

// NewReplication returns the replication for a number of nodes and zones. One zone is the same as any.
func NewReplication(nodes, zones int32) Replication {
	if zones < 2 {
		zones = 0
	}
	return Replication{Nodes: nodes, Zones: zones}
}

var replicationScope = regexp.MustCompile(`(?:(\w+): *)?(\d+)`)

// ParseReplication reads one of Restate's replication properties, such as {zone: 2, node: 3}. An empty one is one copy.
func ParseReplication(property string) Replication {
	nodes, zones := int32(1), int32(0)
	for _, scope := range replicationScope.FindAllStringSubmatch(property, -1) {
		count, _ := strconv.ParseInt(scope[2], 10, 32)
		nodes = max(nodes, int32(count))
		// Copies in several regions are in as many zones.
		if scope[1] == "zone" || scope[1] == "region" {
			zones = max(zones, int32(count))
		}
	}
	return NewReplication(nodes, zones)
}

// String gives the property in Restate's form.
func (r Replication) String() string {
	if r.Zones == 0 {
		return fmt.Sprintf("{node: %d}", r.Nodes)
	}
	return fmt.Sprintf("{zone: %d, node: %d}", r.Zones, r.Nodes)
}

// Covers reports whether it has at least the nodes and the zones of another.
func (r Replication) Covers(other Replication) bool {
	return r.Nodes >= other.Nodes && r.Zones >= other.Zones
}
