package nodes

import (
	"strings"
	"testing"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func inZonesOf(zones string) trait {
	return func(s *State) {
		s.Survey.Members = s.Survey.Members[:3]
		for i, zone := range strings.Fields(zones) {
			if i >= len(s.Survey.Members) {
				s.Survey.Members = append(s.Survey.Members, restate.Member{ID: restate.NodeID(i + 1), Metadata: metadataMember})
			}
			s.Survey.Members[i].Zone = zone
		}
	}
}

func setTo(property string) trait {
	return func(s *State) { s.Survey.PartitionReplication, s.Survey.LogReplication = property, property }
}

func TestWhetherWritesOutlastAZone(t *testing.T) {
	for name, test := range map[string]struct{ zones, replication, risk string }{
		"three zones":                  {"a b c", "{zone: 2}", ""},
		"one node in each":             {"a b c", "{node: 2}", ""},
		"two zones":                    {"b b a", "{zone: 2}", "zone b would stop writes, because it has 2 of the 3 nodes"},
		"a copy in every zone":         {"a b c", "{zone: 3}", "cannot keep the copies"},
		"one copy":                     {"a b c", "{node: 1}", "all copies of a record can be in it"},
		"both copies can share a zone": {"a b c a b c", "{node: 2}", "all copies of a record can be in it"},
		"a node has no zone":           {"a b", "{zone: 2}", "does not know the zone of restate-2"},
	} {
		risk := stateWith(inZonesOf(test.zones), setTo(test.replication)).ZoneRisk()
		if !strings.Contains(risk, test.risk) || (risk == "") != (test.risk == "") {
			t.Errorf("%s: the risk is %q, want %q", name, risk, test.risk)
		}
	}
}

func TestReplicatingOverZones(t *testing.T) {
	two := func(s *State) { s.Spec.Zones = &v1.Zones{Replication: 2} }
	set := setTo("{zone: 2}")
	extended := func(s *State) { s.Survey.Segments[0].Replication = "{zone: 2}" }
	checkNext(t, map[string]nextCase{
		"it waits for the zones":         {given(two, inZonesOf("a a a")), "Nothing", "needs nodes in 2 zones, and they are in 1"},
		"it is set":                      {given(two, inZonesOf("a b c")), "SetReplication", "to 2 in 2 zones"},
		"two copies in one zone are few": {given(two, inZonesOf("a b b"), set), "Nothing", "have 2 copies in 2 zones"},
		"the logs follow":                {given(two, inZonesOf("a b c"), set), "ExtendLogs [0]", "write 2 copies in 2 zones"},
		"then it rests":                  {given(two, inZonesOf("a b c"), set, extended), "Nothing", ""},
		"a shrink must leave the zones":  {given(two, inZonesOf("a a b"), set, extended, wanting(2)), "Nothing", "too few zones"},
	})
}
