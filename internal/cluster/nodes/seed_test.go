package nodes

import "testing"

func TestSeedingARestoredClustersStore(t *testing.T) {
	restoring := func(s *State) { s.IsRestoring = true }
	checkNext(t, map[string]nextCase{
		"a partition gets a snapshot": {given(restoring), "Snapshot [0]", "Restoring"},
		"one is enough":               {given(restoring, func(s *State) { s.Survey.Replicas[1].Archived = 5 }), "Nothing", ""},
		"a drill has no store":        {given(restoring, func(s *State) { s.HasSnapshots = false }), "Nothing", ""},
	})
}

func TestADrillNeedsOnlyALeaderForEachPartition(t *testing.T) {
	drill := func(s *State) { s.IsDrill, s.Survey.Replicas[1].Active = true, false }
	if awaited := stateWith(drill).Awaited(""); awaited != "" {
		t.Errorf("with a copy that is stuck, it waits for %s", awaited)
	}
	if stateWith(drill, noLeader).Awaited("") == "" {
		t.Error("without a leader, it waits for nothing")
	}
}
