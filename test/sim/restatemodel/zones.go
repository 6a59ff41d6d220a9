package restatemodel

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

func countZones(members []*Member) int32 {
	zones := sets.New[string]()
	for _, member := range members {
		zones.Insert(member.Zone)
	}
	return int32(zones.Delete("").Len())
}

// choose returns the workers for a partition's copies: first one for each zone that it needs, and then any.
func (c *Cluster) choose(partition int, workers []*Member) (chosen []*Member) {
	first := partition % len(workers)
	inTurn := slices.Concat(workers[first:], workers[:first])
	for _, worker := range inTurn {
		if zones := countZones(chosen); zones < c.copies.Zones && countZones(append(chosen, worker)) > zones {
			chosen = append(chosen, worker)
		}
	}
	for _, worker := range inTurn {
		if len(chosen) < int(c.copies.Nodes) && !slices.Contains(chosen, worker) {
			chosen = append(chosen, worker)
		}
	}
	return chosen
}

// FewestZones returns how many zones are sure to have each partition and each new record.
func (c *Cluster) FewestZones() int32 {
	fewest := int32(math.MaxInt32)
	for partition, log := range c.logs {
		var holders []*Member
		for _, r := range c.replicas[partition] {
			if r.current() {
				holders = append(holders, r.node)
			}
		}
		if len(log) == 0 {
			return 0
		}
		fewest = min(fewest, countZones(holders), log[len(log)-1].copies.Zones)
	}
	return max(fewest, 1)
}
