package nodes

import (
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// trait changes the state of a healthy cluster.
type trait func(*State)

// stateWith begins with three healthy nodes, of which the last two have the one partition and the one log.
func stateWith(traits ...trait) State {
	two := restate.Replication{Nodes: 2}.String()
	s := State{
		Spec: v1.Cluster{Replication: 2}, Wanted: 3, Live: 3,
		Provisioned: true, HasSnapshots: true, RevisionKnown: true, Steady: Settle,
	}
	s.Survey = &restate.Survey{
		Configuration: restate.Configuration{Partitions: 1, PartitionReplication: two, LogReplication: two},
		Segments:      []restate.Segment{{Replication: two, Sequencer: 2, Nodes: []restate.NodeID{2, 3}, Last: true}},
	}
	for i := range int32(3) {
		id, incarnation := restate.NodeID(i+1), fmt.Sprintf("N%d:1", i+1)
		health := &restate.Health{Incarnation: incarnation}
		s.Pods = append(s.Pods, Pod{Name: Name(i), Exists: true, Running: true, Ready: true, Health: health})
		s.Volumes = append(s.Volumes, Volume{Ordinal: i, Exists: true, Membership: Member, Version: "1.8.1"})
		s.Survey.Members = append(s.Survey.Members, restate.Member{
			ID: id, Name: Name(i), Incarnation: incarnation,
			State: alive, Storage: readWrite, Worker: active, Metadata: metadataMember,
		})
		if i > 0 {
			replica := restate.Replica{Node: id, Current: true, Incarnation: incarnation, Active: true, Leader: i == 1}
			s.Survey.Replicas = append(s.Survey.Replicas, replica)
		}
	}
	for _, change := range traits {
		change(&s)
	}
	return s
}

func outdated(ordinals ...int) trait {
	return func(s *State) {
		for _, i := range ordinals {
			s.Pods[i].Outdated = true
		}
	}
}

// rolling is a roll by the operator, with some pods still to go.
func rolling(ordinals ...int) trait {
	return func(s *State) {
		s.Roller = RolledByOperator
		outdated(ordinals...)(s)
	}
}

func steadyFor(duration time.Duration) trait { return func(s *State) { s.Steady = duration } }

func wanting(count int32) trait { return func(s *State) { s.Wanted = count } }

func replication(copies int32) trait { return func(s *State) { s.Spec.Replication = copies } }

func member(ordinal int, change func(*restate.Member)) trait {
	return func(s *State) { change(&s.Survey.Members[ordinal]) }
}

func marked(ordinal int, membership Membership) trait {
	return func(s *State) { s.Volumes[ordinal].Membership = membership }
}

func broken(ordinal int) trait {
	return func(s *State) {
		unpulled := diagnose.Trouble{Cause: diagnose.ImageNotPulled, Symptom: "cannot pull its image (ErrImagePull)"}
		s.Pods[ordinal] = Pod{Name: s.Pods[ordinal].Name, Exists: true, Trouble: unpulled, Outdated: s.Pods[ordinal].Outdated}
	}
}

func away(ordinal int) trait {
	return func(s *State) { s.Pods[ordinal] = Pod{Name: s.Pods[ordinal].Name} }
}

func dead(ordinal int) trait { return member(ordinal, func(m *restate.Member) { m.State = "dead" }) }

func surveysFail(s *State) { s.Survey, s.SurveyErr = nil, errors.New("resource exhausted") }

func noLeader(s *State) { s.Survey.Replicas[0].Leader = false }

func portBlocked(s *State) {
	s.Survey = nil
	for i := range s.Pods {
		s.Pods[i].Health, s.Pods[i].HealthErr = nil, errors.New("no answer in time")
	}
}

// emptied gives each node a volume without data.
func emptied(s *State) {
	s.Survey = nil
	for i := range s.Pods {
		s.Pods[i].Ready, s.Pods[i].Health = false, &restate.Health{Metadata: "AwaitingProvisioning"}
	}
}

func unprovisioned(s *State) {
	emptied(s)
	s.Provisioned = false
	for i := range s.Volumes {
		s.Volumes[i].Membership, s.Volumes[i].Version = "", ""
	}
}

// drained takes all that the last node has from it.
func drained(s *State) {
	last := &s.Survey.Members[2]
	last.Storage, last.Worker, last.Metadata = "read-only", "draining", "standby"
	s.Survey.Replicas[1].Node, s.Survey.Replicas[1].Incarnation = 1, "N1:1"
	s.Survey.Segments[0].Nodes = []restate.NodeID{1, 2}
	s.Volumes[2].Membership = Draining
}

// stopped is drained, after the last node's pod has gone.
func stopped(s *State) {
	drained(s)
	s.Live, s.Pods, s.Volumes[2].Membership = 2, s.Pods[:2], Retired
}

func forgotten(s *State) { s.Survey.Members = slices.Delete(s.Survey.Members, 2, 3) }
