package nodes

import (
	"fmt"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// lost gives the last node an empty volume, after its partition has moved to the first.
func lost(s *State) {
	crashing := diagnose.Trouble{Cause: diagnose.Crashing, Symptom: "keeps exiting"}
	s.Pods[2] = Pod{Name: Name(2), Exists: true, Running: true, Trouble: crashing}
	s.Survey.Members[2].State, s.Survey.Members[2].Storage = "dead", dataLoss
	s.Survey.Replicas[1].Node, s.Survey.Replicas[1].Incarnation = 1, "N1:1"
}

func workerDrained(s *State) { s.Survey.Members[2].Worker = draining }

func logExtended(s *State) {
	last := s.Survey.Segments[0]
	last.Index, last.Base, last.Nodes = 1, 10, []restate.NodeID{1, 2}
	s.Survey.Segments[0].Last = false
	s.Survey.Segments = append(s.Survey.Segments, last)
}

func withSpareNode(s *State) { s.Survey.Segments[0].Nodes = []restate.NodeID{1, 2, 3} }

func logTrimmed(s *State) { s.Survey.Segments[0].Nodes = []restate.NodeID{1, 2} }

func asked(ordinal int) trait { return func(s *State) { s.Pods[ordinal].ToReplace = true } }

func succeeds(old restate.NodeID, restarted bool) trait {
	return func(s *State) { s.Volumes[2].Succession = Succession{Of: old, Restarted: restarted} }
}

func blank(ordinal int) trait {
	return func(s *State) {
		s.Pods[ordinal].Ready, s.Pods[ordinal].Health = false, &restate.Health{Metadata: "AwaitingProvisioning"}
		if s.Survey != nil {
			dead(ordinal)(s)
		}
	}
}

func manual(s *State) { s.Spec.NodeReplacement = v1.NodeReplacementManual }

const drainWorker = "RunCommand restate-2 nodes set-worker-state --nodes N3 --worker-state draining"

func TestReplacingALostNode(t *testing.T) {
	const remove = "RunCommand restate-2 nodes remove --nodes N3"
	checkNext(t, map[string]nextCase{
		"1. a second survey must agree": {given(lost, steadyFor(0)), "Nothing restate-2", "checking that the other nodes"},
		"2. its worker is drained":      {given(lost), drainWorker, string(meta.ReplacingNode)},
		"3. its logs move":              {given(lost, workerDrained), "ExtendLogs restate-2 [0]", "moving its logs"},
		"4. they are trimmed":           {given(lost, workerDrained, logExtended, withSpareNode), "TrimLogs restate-2 [0]", "trimming"},
		"5. the member is removed":      {given(lost, workerDrained, logTrimmed), remove, "removing the old member"},
		"6. the pod is restarted":       {given(lost, logTrimmed, forgotten, succeeds(3, false)), "Restart restate-2", "starting it again"},
		"7. but only once":              {given(lost, logTrimmed, forgotten, succeeds(3, true)), "Nothing restate-2", "keeps exiting"},
		"8. it may still go by the old id": {
			given(succeeds(9, true), func(s *State) { s.Pods[2].Health.Metadata = "Standby" }), "ResetMetadata restate-2", "old member's id",
		},
		"9. the new member serves": {given(succeeds(9, true)), "EndReplacement restate-2", "serves as N3"},

		"each partition must have a leader":    {given(lost, noLeader), "Nothing restate-2", "checking"},
		"one that has begun outlasts a commit": {given(lost, workerDrained, rolling(0, 1)), "ExtendLogs restate-2 [0]", "moving its logs"},
		"a shrink that has not begun waits":    {given(lost, wanting(2)), drainWorker, string(meta.ReplacingNode)},
		"an earlier replacement ends first": {
			given(lost, func(s *State) { s.Volumes[0].Succession = Succession{Of: 9, Restarted: true} }), "EndReplacement restate-0", "serves as N1",
		},
	})
}

func TestAMemberWhoseLogCannotBeTrimmedIsRevived(t *testing.T) {
	applied := func(s *State) { s.Survey.Replicas[0].Applied, s.Survey.Replicas[1].Applied = 9, 9 }
	archived := func(s *State) { s.Survey.Replicas[0].Archived = 9 }
	checkNext(t, map[string]nextCase{
		"1. each copy must be past its records": {given(lost, workerDrained, logExtended, archived), "Nothing restate-2", "past the records"},
		"2. and so must a snapshot":             {given(lost, workerDrained, logExtended, applied), "Snapshot restate-2 [0]", "past the records"},
		"3. then it may start empty": {
			given(lost, workerDrained, logExtended, applied, archived),
			"RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state provisioning --force as draining", "old id",
		},
		"4. it gets its work back": {
			given(workerDrained, marked(2, Draining), succeeds(3, true)),
			"RunCommand restate-2 nodes set-worker-state --nodes N3 --worker-state active", "ReplacingNode",
		},
		"on request its volume goes first": {
			given(lost, asked(2), workerDrained, logExtended, applied, archived), "Discard restate-2", "deleting",
		},
	})
}

func TestWhenALostNodeIsNotReplaced(t *testing.T) {
	copies := func(count int32) trait {
		return func(s *State) {
			spelled := restate.Replication{Nodes: count}.String()
			s.Spec.Replication, s.Survey.PartitionReplication, s.Survey.LogReplication = count, spelled, spelled
			s.Survey.Segments[0].Replication = spelled
		}
	}
	firstLost := member(0, func(m *restate.Member) { m.State, m.Storage = "dead", dataLoss })
	settled := steadyFor(2 * Settle)
	checkNext(t, map[string]nextCase{
		"the automatic part is off":  {given(lost, manual, steadyFor(0)), "Nothing", "ReplacementRefused Node restate-2 has lost its data"},
		"also if a person has begun": {given(lost, workerDrained, logTrimmed, manual), "Nothing", "is Manual"},
		"but not after a request": {
			given(lost, workerDrained, logTrimmed, manual, func(s *State) { s.Discarded = 3 }), "RunCommand restate-2 nodes remove --nodes N3", "removing",
		},
		"there is no store":      {given(lost, func(s *State) { s.HasSnapshots = false }), "Nothing", "Set spec.cluster.snapshots"},
		"others provision it":    {given(lost, replication(0)), "Nothing", "that it provisions"},
		"a roll is under way":    {given(lost, rolling(0)), "Nothing", "A roll is under way"},
		"a shrink is under way":  {given(firstLost, wanting(2), marked(2, Draining)), "Nothing", "A shrink is under way"},
		"another node is away":   {given(lost, away(0), dead(0)), "Nothing", "no quorum. Bring back restate-0"},
		"it had the only copy":   {given(lost, copies(1)), "Nothing", "all the data of the partitions [0]"},
		"the others are too few": {given(lost, copies(3)), "Nothing", "cannot keep the copies of {node: 3}"},
		"lowering the replication cures that": {
			given(lost, copies(3), replication(2)), "SetReplication", "cannot keep the copies",
		},
		"old records with one copy that are applied are no loss": {
			given(lost, logExtended, func(s *State) {
				s.Survey.Segments[0].Replication, s.Survey.Replicas[0].Applied = "{node: 1}", 9
			}), drainWorker, string(meta.ReplacingNode),
		},

		"two volumes are empty":                   {given(blank(0), blank(2), settled), "Nothing", "QuorumLost The volumes of 2 of 3 nodes"},
		"one after the other":                     {given(lost, blank(0), settled), "Nothing", "restate-0, restate-2"},
		"also without a survey":                   {given(surveysFail, blank(0), blank(2), settled), "Nothing", "QuorumLost"},
		"nodes that are starting only look empty": {given(blank(0), blank(2)), "Nothing", ""},
		"new nodes have lost nothing": {
			given(surveysFail, blank(1), blank(2), marked(1, ""), marked(2, ""), settled), "Nothing", "",
		},
	})
}

func TestReplacingANodeOnRequest(t *testing.T) {
	const readOnly = "RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state read-only as draining"
	checkNext(t, map[string]nextCase{
		"it is drained first":        {given(asked(2), manual), readOnly, string(meta.ReplacingNode)},
		"then its volume goes":       {given(asked(2), drained), "Discard restate-2", "deleting its pod and its volume"},
		"a second survey must agree": {given(asked(2), drained, steadyFor(0)), "Nothing restate-2", "deleting its pod"},
		"a healthy roll goes first":  {given(asked(2), rolling(0)), "Restart restate-0", "NodesRolling"},
		"but not one that waits for this node": {
			given(away(2), dead(2), asked(2), rolling(0)), readOnly, string(meta.ReplacingNode),
		},
		"the one that is being drained goes first": {given(asked(0), asked(2), drained), "Discard restate-2", "deleting"},
		"the volume stays while another node is away": {
			given(asked(2), drained, away(0), dead(0)), "Nothing", "--cancel",
		},
		"and while there is no survey": {given(asked(2), drained, surveysFail), "Nothing", ""},
		"the only node is not replaced": {
			given(asked(0), replication(1), func(s *State) { s.Pods, s.Wanted, s.Live, s.Survey = s.Pods[:1], 1, 1, nil }),
			"Nothing", "It is the only node",
		},
	})
}

func TestTheCrashesOfALostNodeDoNotUnsettleTheCluster(t *testing.T) {
	crashed, started := stateWith(lost), stateWith(lost)
	started.Pods[2].Trouble, started.Pods[2].Health = diagnose.Trouble{}, &restate.Health{Incarnation: "N3:9"}
	if crashed.Progress() != started.Progress() {
		t.Errorf("the progress is %s, and then %s", crashed.Progress(), started.Progress())
	}
	if stateWith(lost, dead(0)).Progress() == crashed.Progress() {
		t.Error("the death of another node does not show")
	}
}

func TestRestatectlCallsANodeThatHasItsData(t *testing.T) {
	first := func(s *State) {
		s.Survey.Members[0].Storage, s.Survey.Members[0].Worker = dataLoss, draining
	}
	next := Next(stateWith(first))
	if got := fmt.Sprint(next.Through, next.FirstCommand, next.Command); got != "restate-1[metadata-server remove-node N1] [nodes remove --nodes N1]" {
		t.Errorf("runs %s", got)
	}
}
