package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// nextCase expects an action that does something, and a message that says something.
type nextCase struct {
	traits     []trait
	does, says string
}

func given(traits ...trait) []trait { return traits }

func describe(a Action) string {
	words := []string{cmp.Or(string(a.Kind), "Nothing"), a.Pod, strings.Join(a.Command, " ")}
	if len(a.Logs) > 0 {
		words = append(words, fmt.Sprint(a.Logs))
	}
	if a.Mark != "" {
		words = append(words, "as "+string(a.Mark))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func checkNext(t *testing.T, cases map[string]nextCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			next := Next(stateWith(test.traits...))
			says := strings.TrimSpace(string(next.Report.Reason) + " " + next.Report.Message)
			if describe(next) != test.does || !strings.Contains(says, test.says) || (says == "") != (test.says == "") {
				t.Errorf("does %q and says %q, want %q and %q", describe(next), says, test.does, test.says)
			}
		})
	}
}

func TestRolling(t *testing.T) {
	all, halfway := rolling(0, 1, 2), rolling(0, 1)
	lagging := func(s *State) { s.Survey.Replicas[1].Active = false }
	starting := func(s *State) { s.Pods[2].Ready = false }
	checkNext(t, map[string]nextCase{
		"the last goes first":           {given(all), "Restart restate-2", "0 of 3"},
		"the cluster must stay healthy": {given(all, steadyFor(time.Second)), "Nothing", "restate-2 is next"},
		"then the next goes":            {given(halfway), "Restart restate-1", "1 of 3"},
		"the roll ends":                 {given(rolling()), "EndRoll", ""},
		"a stale revision is waited for": {
			given(rolling(), func(s *State) { s.RevisionKnown = false }), "Nothing", "has not acted",
		},
		"a slow node is left alone": {given(halfway, lagging, steadyFor(time.Hour)), "Nothing", "have not caught up"},
		"a survey from before a restart does not count": {
			given(halfway, func(s *State) { s.Pods[2].Health.Incarnation = "N3:2" }), "Nothing", "do not list as alive",
		},
		"a report from before a restart does not count": {
			given(halfway, func(s *State) { s.Survey.Replicas[1].Incarnation = "N3:0" }), "Nothing", "not caught up",
		},
		"a node must vote again": {
			given(halfway, func(s *State) { s.Pods[2].Health.Metadata = "Standby" }), "Nothing", "metadata cluster",
		},
		"a dead node holds the others":   {given(all, dead(0), steadyFor(time.Minute)), "Nothing", "Waiting for restate-0"},
		"a stuck node gets the repair":   {given(all, dead(0), steadyFor(stuckTimeout)), "Restart restate-0", "alive"},
		"an outage gets it sooner":       {given(all, noLeader, steadyFor(outageTimeout)), "Restart restate-2", "Restarting"},
		"a bad image stops the roll":     {given(halfway, broken(2), steadyFor(time.Hour)), "Nothing", "RollStopped"},
		"its revert heals at once":       {given(all, broken(0), steadyFor(0)), "Restart restate-0", "ErrImagePull"},
		"a blocked port is waited for":   {given(all, portBlocked), "Nothing", "answer on port 5122"},
		"until Kubernetes gets the roll": {given(all, portBlocked, func(s *State) { s.PortTimedOut = true }), "EndRoll", ""},

		"failing surveys are no outage": {
			given(all, surveysFail, steadyFor(stuckTimeout-time.Second)), "Nothing", "status queries on port 5122: resource exhausted",
		},
		"without surveys, a node goes only after a long wait": {
			given(all, surveysFail, steadyFor(stuckTimeout)), "Restart restate-2", "Restarting",
		},
		"and never while another is not ready": {
			given(halfway, surveysFail, starting, steadyFor(time.Hour)), "Nothing", "status queries on port 5122",
		},
		"a second node never goes while one is away": {
			given(halfway, surveysFail, away(2), steadyFor(time.Hour)), "Nothing", "restate-2, which has no pod yet",
		},
		"an outage does not hurry the roll while an updated pod starts": {
			given(halfway, noLeader, starting, dead(1), steadyFor(time.Minute)), "Nothing", "Waiting for",
		},

		"Kubernetes' own roll is left alone": {given(outdated(0, 1)), "Nothing", ""},
		"but for a broken pod, which it would never reach": {
			given(outdated(0), broken(0)), "Restart restate-0", "ErrImagePull",
		},
		"a person's roll is left alone altogether": {
			given(outdated(0), broken(0), func(s *State) { s.Roller = RolledByHand }), "Nothing", "",
		},
	})
}

func TestProvisioning(t *testing.T) {
	inherited := func(s *State) { s.Volumes[2].Inherited = true }
	checkNext(t, map[string]nextCase{
		"a new cluster is provisioned":        {given(unprovisioned), "Provision restate-0", "Waiting for the nodes to join"},
		"the first pod must run":              {given(unprovisioned, away(0)), "Nothing", "waits for pod restate-0"},
		"another need not":                    {given(unprovisioned, away(2)), "Provision restate-0", "Provisioned"},
		"unless its volume may have data":     {given(unprovisioned, away(2), inherited), "Nothing", "waits for pod restate-2"},
		"each running node must answer":       {given(unprovisioned, portBlocked), "Nothing", "ProvisioningFailed"},
		"a spec can leave it to the nodes":    {given(unprovisioned, replication(0)), "Nothing", ""},
		"a starting node is not an empty one": {given(emptied), "Nothing", ""},
		"lost data is not provisioned again":  {given(emptied, steadyFor(time.Minute)), "Nothing", "DataLost"},
	})
}

func TestReplicating(t *testing.T) {
	extendedAt := func(base uint64) trait {
		return func(s *State) {
			old := restate.Segment{Replication: restate.Replication{Nodes: 1}.String(), Nodes: []restate.NodeID{1}}
			s.Survey.Segments[0].Base = base
			s.Survey.Segments = slices.Insert(s.Survey.Segments, 0, old)
		}
	}
	checkNext(t, map[string]nextCase{
		"as it is":       {nil, "Nothing", ""},
		"one more":       {given(replication(3)), "SetReplication", "Setting the replication to 3"},
		"a node is dead": {given(replication(3), dead(0)), "Nothing", "2 can take a copy. Waiting for restate-0"},
		"a copy is moving": {
			given(func(s *State) { s.Survey.Replicas[1].Current = false }), "Nothing", "each partition to have 2 copies",
		},
		"a log lags": {
			given(func(s *State) { s.Survey.Segments[0].Replication = "{node: 1}" }), "ExtendLogs [0]", "each log to write 2",
		},
		"a copy needs old records":     {given(extendedAt(2)), "Nothing", "apply what was logged before"},
		"none does":                    {given(extendedAt(1)), "Nothing", ""},
		"a blocked port is reported":   {given(portBlocked), "Nothing", "NodePortUnreachable"},
		"too many copies are not sent": {given(replication(4)), "Nothing", ""},
	})
}

func TestShrinking(t *testing.T) {
	two := wanting(2)
	readOnly := member(2, func(m *restate.Member) { m.Storage = "read-only" })
	noWorker := member(2, func(m *restate.Member) { m.Worker = "draining" })
	voting := member(2, func(m *restate.Member) { m.Metadata = metadataMember })
	writtenTo := func(s *State) { s.Survey.Segments[0].Nodes = []restate.NodeID{2, 3} }
	oldSegment := func(s *State) {
		old := restate.Segment{Replication: restate.Replication{Nodes: 2}.String(), Nodes: []restate.NodeID{2, 3}}
		s.Survey.Segments = slices.Insert(s.Survey.Segments, 0, old)
	}
	checkNext(t, map[string]nextCase{
		"1. its storage turns read-only": {
			given(two), "RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state read-only as draining", "read-only",
		},
		"2. its worker drains": {
			given(two, readOnly), "RunCommand restate-2 nodes set-worker-state --nodes N3 --worker-state draining as draining", "worker",
		},
		"3. its partitions move":    {given(two, readOnly, noWorker), "Nothing restate-2 as draining", "partitions to move"},
		"4. its logs move":          {given(two, drained, writtenTo), "ExtendLogs restate-2 [0] as draining", "moving its logs"},
		"5. it stops voting":        {given(two, drained, voting), "LeaveMetadata restate-2 as draining", "metadata cluster"},
		"6. its old logs go":        {given(two, drained, oldSegment), "TrimLogs restate-2 [0] as draining", "trimming"},
		"7. one survey is no proof": {given(two, drained, steadyFor(0)), "Nothing restate-2 as draining", "stopping its pod"},
		"8. its volume retires":     {given(two, drained), "Nothing restate-2 as retired", "stopping its pod"},
		"9. its pod stops": {
			given(two, stopped, func(s *State) { s.Stopping = []string{"restate-2"} }), "Nothing restate-2", "stopping its pod",
		},
		"10. it is removed":   {given(two, stopped), "RunCommand restate-2 nodes remove --nodes N3", "removing it"},
		"11. its volume goes": {given(two, stopped, forgotten), "DeleteVolume restate-2", "deleting its volume"},

		"the others must be healthy":       {given(two, dead(0)), "Nothing restate-2", "waiting for restate-0"},
		"the replication needs its nodes":  {given(wanting(1), replication(0)), "Nothing", "needs more nodes than 1"},
		"it needs snapshots":               {given(two, func(s *State) { s.HasSnapshots = false }), "Nothing", "after a snapshot"},
		"it needs the node port":           {given(two, replication(0), portBlocked), "Nothing", "cannot drain restate-2"},
		"a stranger's node is not drained": {given(two, drained, forgotten), "Nothing", "no member of the cluster"},
		"no survey removes no volume":      {given(two, stopped, surveysFail), "Nothing restate-2", "status queries"},

		"a revert gives the work back": {
			given(drained), "RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state read-write", "work back",
		},
		"a Job that may still drain it goes first": {
			given(marked(2, Draining), func(s *State) { s.HasControlJob = true }), "RunCommand restate-2", "work back",
		},
		"then it is a member again": {given(marked(2, Draining)), "Nothing restate-2 as member", "work back"},
	})
}

// In each of these, a step would wait for ever if it came before the one that can end its wait.
func TestAWaitDoesNotStarveItsCure(t *testing.T) {
	checkNext(t, map[string]nextCase{
		"a corrected first commit restarts the pods at once": {
			given(unprovisioned, rolling(0, 1, 2), steadyFor(0)), "Restart restate-2", "Restarting",
		},
		"and its roll ends before the nodes are ready": {given(unprovisioned, rolling()), "EndRoll", ""},
		"a roll does not hide lost data":               {given(emptied, rolling()), "EndRoll", ""},
		"a node gets its work back before it is counted": {
			given(drained, replication(3)), "RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state read-write", "work back",
		},
		"a retired volume goes before its successor is counted": {
			given(stopped, forgotten, replication(3)), "DeleteVolume restate-2", "deleting its volume",
		},
		"the replication is lowered before the nodes go": {
			given(wanting(1), replication(1)), "SetReplication", "Setting the replication to 1",
		},
		"a roll does not wait for a node that is to leave": {
			given(wanting(2), rolling(0, 1), away(2)),
			"RunCommand restate-2 nodes set-storage-state --nodes N3 --storage-state read-only as draining", "read-only",
		},
		"but otherwise it comes before the shrink": {given(wanting(2), rolling(0, 1)), "Restart restate-1", "1 of 3"},
	})
}
