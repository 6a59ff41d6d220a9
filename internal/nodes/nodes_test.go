package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// whole is a cluster of three outdated nodes, with one partition and one log on the last two.
func whole() Cluster {
	c := Cluster{Survey: &restate.Survey{}}
	c.Survey.Partitions, c.Survey.PartitionReplication, c.Survey.LogReplication = 1, restate.Replication(2), restate.Replication(2)
	for i := range int32(3) {
		id, incarnation := restate.NodeID(i+1), fmt.Sprintf("N%d:1", i+1)
		c.Pods = append(c.Pods, Pod{Name: Name(i), Exists: true, Running: true, Ready: true, Outdated: true, Health: &restate.Health{Incarnation: incarnation}})
		c.Survey.Members = append(c.Survey.Members,
			restate.Member{ID: id, Name: Name(i), Incarnation: incarnation, State: alive, Storage: readWrite, Worker: active, Metadata: metadataMember})
		if i > 0 {
			c.Survey.Replicas = append(c.Survey.Replicas, restate.Replica{Node: id, Current: true, Incarnation: incarnation, Active: true, Leader: i == 1})
		}
	}
	c.Survey.Segments = []restate.Segment{{Replication: restate.Replication(2), Sequencer: 2, Nodes: []restate.NodeID{2, 3}, Last: true}}
	return c
}

func TestRoll(t *testing.T) {
	restarted := func(change func(Cluster)) func(Cluster) {
		return func(c Cluster) {
			c.Pods[2].Outdated = false
			change(c)
		}
	}
	for name, test := range map[string]struct {
		change        func(Cluster)
		steady        time.Duration
		restart, says string
	}{
		"the last goes first":           {func(Cluster) {}, Settle, "restate-2", "0 of 3"},
		"a cluster must stay whole":     {func(Cluster) {}, time.Second, "", "restate-2 is next"},
		"then the next":                 {restarted(func(Cluster) {}), Settle, "restate-1", "1 of 3"},
		"a slow node is left alone":     {restarted(func(c Cluster) { c.Survey.Replicas[1].Active = false }), time.Hour, "", "restate-2, which has partitions that have not caught up"},
		"a survey from before":          {restarted(func(c Cluster) { c.Pods[2].Health.Incarnation = "N3:2" }), Settle, "", "not alive to its peers"},
		"a report from before":          {restarted(func(c Cluster) { c.Survey.Replicas[1].Incarnation = "N3:0" }), Settle, "", "not caught up"},
		"a node that does not vote yet": {restarted(func(c Cluster) { c.Pods[2].Health.Metadata = "Standby" }), Settle, "", "metadata cluster"},
		"a dead node holds the others":  {func(c Cluster) { c.Survey.Members[0].State = "dead" }, time.Minute, "", "Waiting for restate-0"},
		"a stuck node gets the repair":  {func(c Cluster) { c.Survey.Members[0].State = "dead" }, stuckAfter, "restate-0", "not alive"},
		"an outage gets it sooner":      {func(c Cluster) { c.Survey.Replicas[0].Leader = false }, outageAfter, "restate-2", "Restarting"},
		"a bad image stops":             {restarted(func(c Cluster) { c.Pods[2].Broken = "ErrImagePull" }), time.Hour, "", "stops at restate-2"},
		"its revert heals at once":      {func(c Cluster) { c.Pods[0].Broken = "ErrImagePull" }, 0, "restate-0", "ErrImagePull"},
	} {
		c := whole()
		test.change(c)
		if restart, report := c.Roll(test.steady); restart != test.restart || !strings.Contains(report.Message, test.says) {
			t.Errorf("%s: restarts %q and says %q, want %q and %q", name, restart, report.Message, test.restart, test.says)
		}
	}
}

func TestDrainTakesItsStepsInOrder(t *testing.T) {
	c := whole()
	leaving := &c.Survey.Members[2]
	for _, step := range []struct {
		name   string
		effect func()
	}{
		{"StopWrites", func() { leaving.Storage = "read-only" }},
		{"DrainWorker", func() { leaving.Worker = "draining" }},
		{MovePartitions, func() { c.Survey.Replicas[1].Node = 1 }},
		{ExtendLogs, func() {
			c.Survey.Segments[0].Last = false
			c.Survey.Segments = append(c.Survey.Segments, restate.Segment{Index: 1, Sequencer: 2, Nodes: []restate.NodeID{1, 2}, Last: true})
		}},
		{LeaveMetadata, func() { leaving.Metadata = "standby" }},
		{TrimLogs, func() { c.Survey.Segments = c.Survey.Segments[1:] }},
		{Stop, func() {}},
	} {
		if got := c.Drain(leaving); got.Name != step.name {
			t.Fatalf("got %+v, want %s", got, step.name)
		}
		step.effect()
	}
}

func TestReplicate(t *testing.T) {
	extendedAt := func(base uint64) func(Cluster) {
		return func(c Cluster) {
			c.Survey.Segments[0].Base = base
			c.Survey.Segments = slices.Insert(c.Survey.Segments, 0, restate.Segment{Replication: restate.Replication(1), Nodes: []restate.NodeID{1}})
		}
	}
	for name, test := range map[string]struct {
		wanted    int32
		change    func(Cluster)
		configure bool
		extend    []uint64
		says      string
	}{
		"as it is":                 {2, func(Cluster) {}, false, nil, ""},
		"one more":                 {3, func(Cluster) {}, true, nil, "Setting the replication to 3"},
		"a node is dead":           {3, func(c Cluster) { c.Survey.Members[0].State = "dead" }, false, nil, "Replication 3 waits for its nodes, of which 2 are alive"},
		"a copy is moving":         {2, func(c Cluster) { c.Survey.Replicas[1].Current = false }, false, nil, "Waiting for each partition to have 2 copies"},
		"a copy needs old records": {2, extendedAt(2), false, nil, "Waiting for each partition's copies to apply what was logged before the replication was 2"},
		"none does":                {2, extendedAt(1), false, nil, ""},
		"a log lags":               {2, func(c Cluster) { c.Survey.Segments[0].Replication = "{node: 1}" }, false, []uint64{0}, "Waiting for each log to write 2 copies"},
	} {
		c := whole()
		test.change(c)
		if got := c.Replicate(test.wanted); got.Configure != test.configure || !slices.Equal(got.Extend, test.extend) || got.Report.Message != test.says {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCheckUpgrade(t *testing.T) {
	for _, test := range []struct{ ran, image, objection string }{
		{"1.7.12", "restate:1.8.1", ""},
		{"1.8.1", "restate:1.7.12", ""},
		{"1.8.1", "restate:2.0.0", ""},
		{"1.6.2", "restate:latest", ""},
		{"1.6.2", "restate:2026.12.01", ""},
		{"1.6.2", "registry:5000/restate", ""},
		{"", "restate:1.8", ""},
		{"1.6.2", "registry:5000/restate:v1.8@sha256:00", "Go to 1.7 first"},
		{"1.8.1", "restate:1.6.2", "back one minor version"},
		{"1.7.2", "restate:1.8.1", "needs 1.7.3"},
	} {
		got := CheckUpgrade([]string{test.ran}, test.image).Message
		if (got == "") != (test.objection == "") || !strings.Contains(got, test.objection) {
			t.Errorf("%s to %s: got %q, want %q", test.ran, test.image, got, test.objection)
		}
	}
}
