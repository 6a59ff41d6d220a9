package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// This is the controller's order of writes around the real decisions and the real observer.

type simulatedSpec struct {
	generation          int
	version, approved   int
	guarded             bool
	replicas            int32
	drop                bool
	suspended, deleting bool
}

type record struct {
	name     string
	services []string
	state    v1beta1.VersionState
	// noted is true from just before the registration is sent.
	noted      bool
	id         string
	replicas   int32
	stamp      time.Time
	analysis   analysis
	moves      []*move
	stoppedFor string
}

// bug is planted to show that the simulation would catch its like.
type bug int

const (
	noBug bug = iota
	trustsAnyAnswer
	rewritesItsStamp
	deletesTheRecordFirst
	forgetsItsMoves
)

// crash ends a pass, as the panic value.
type crash struct{}

var simulatedKey = types.NamespacedName{Name: "greeter"}

// write is one call that changes something. The operator can die just before it.
func (s *simulation) write(change func()) {
	if s.chance(s.crashes) {
		panic(crash{})
	}
	s.writes++
	change()
}

func set[T comparable](s *simulation, field *T, value T) {
	if *field != value {
		s.write(func() { *field = value })
	}
}

// call is a write to Restate, whose reply can be lost.
func (s *simulation) call(name string, change func(lag time.Duration) observer.Shows) bool {
	return nil == s.observers.Write(simulatedKey, s.restate, name, func() (shows observer.Shows, err error) {
		if time.Now().Before(s.restate.downUntil) {
			return nil, errors.New("down")
		}
		s.write(func() { shows = change(s.pause(s.faults, 2*time.Second)) })
		if s.chance(s.faults) {
			return nil, errors.New("lost reply")
		}
		return shows, nil
	})
}

func (s *simulation) restart() {
	s.stop()
	var ctx context.Context
	ctx, s.stop = context.WithCancel(s.Context())
	s.observers = observer.NewPool(ctx, func(types.NamespacedName) {})
}

func (s *simulation) pass() {
	defer func() {
		if cause := recover(); cause == (crash{}) {
			s.restart()
			if time.Now().Before(s.restate.lagUntil) {
				s.misledUntil = time.Now().Add(time.Minute)
			}
		} else if cause != nil {
			panic(cause)
		}
	}()
	spec := s.cached
	if spec.suspended && !spec.deleting {
		s.observers.Follow(simulatedKey, nil)
		return
	}
	var current *record
	if !spec.deleting {
		current = s.runCurrent(spec)
	}
	for _, r := range s.records {
		if r != current || len(r.moves) > 0 {
			s.moveInvocations(spec, r, current)
		}
	}
	versions := s.observe(spec, current)
	// A rejected version that went with its services would be tried again.
	drops := spec.drop && !slices.ContainsFunc(versions, func(v Version) bool { return v.Rejected })
	drain := Drain{Delay: 3 * time.Second, HistoryLimit: 1, DropServices: drops, Deleting: spec.deleting, Now: time.Now()}
	for i, v := range versions {
		if s.records[i] != current {
			drain.Versions = append(drain.Versions, v)
			continue
		}
		if facts := v.Registrations[0].Facts; facts.Routed && s.route(spec, current, facts, versions) {
			return
		}
		drain.Replaced, drain.Offered = current.state == v1beta1.VersionLatest, current.services
	}

	scan := false
	for _, verdict := range drain.Decide() {
		scan = scan || verdict.Scan
		if !s.carryOut(spec, verdict) {
			scan = true
			break
		}
	}
	s.observers.Follow(simulatedKey, map[observer.Admin]bool{s.restate: scan})
}

func (s *simulation) record(name string) *record {
	if at := slices.IndexFunc(s.records, func(r *record) bool { return r.name == name }); at >= 0 {
		return s.records[at]
	}
	return nil
}

func (s *simulation) runCurrent(spec simulatedSpec) *record {
	name := s.standIn(spec)
	if s.record(name) == nil {
		// Odd versions drop a service.
		services := []string{"A", "B"}[:2-spec.version%2]
		s.write(func() {
			s.records = slices.Insert(s.records, 0, &record{name: name, services: services, state: v1beta1.VersionPending})
		})
	}
	r := s.record(name)
	set(s, &r.stamp, time.Time{})
	if r.state != v1beta1.VersionLatest {
		set(s, &r.state, v1beta1.VersionPending)
	}
	set(s, &r.replicas, spec.replicas)
	return r
}

func (s *simulation) observe(spec simulatedSpec, current *record) []Version {
	question := observer.Question{Epoch: fmt.Sprint(spec.generation)}
	for _, r := range s.records {
		target := observer.Target{ID: r.id, URL: r.name, Drains: r != current && r.noted}
		if spec.guarded && r == current {
			target.AnalysedSince = r.analysis.since
		}
		question.Targets = append(question.Targets, target)
	}
	var versions []Version
	for i, facts := range s.observers.Ask(simulatedKey, s.restate, question) {
		r := s.records[i]
		if s.bug == trustsAnyAnswer {
			facts.Idle = facts.Routed && facts.Work.Total() == 0
		}
		if r != current && facts.Absent && r.id == "" {
			set(s, &r.noted, false)
		} else if r != current && facts.ID != "" && r.noted {
			set(s, &r.id, facts.ID)
		}
		v := Version{Name: r.name, State: r.state, Replicas: r.replicas, RemoveAt: r.stamp, Standby: s.standby(spec, r, current)}
		v.Rejected = !spec.deleting && r != current && r.name == fmt.Sprint("v", spec.version)
		if r.noted || r == current {
			v.Registrations = []Registration{{Facts: facts, Endpoint: "home", Home: true}}
		}
		versions = append(versions, v)
	}
	return versions
}

// route reports whether it tried to write to Restate.
func (s *simulation) route(spec simulatedSpec, r *record, facts observer.Facts, versions []Version) bool {
	routing := Route(&v1beta1.RestateDeployment{}, facts, versions)
	if facts.ID == "" && r.id == "" && !s.admit(spec, r) {
		return false
	}
	set(s, &r.noted, true)
	set(s, &r.id, cmp.Or(facts.ID, r.id))
	if routing.Action == Routed {
		set(s, &r.state, v1beta1.VersionLatest)
		if s.analyse(spec, r, facts) {
			s.readyAt = spec.generation
		}
		return false
	}
	set(s, &r.state, v1beta1.VersionPending)
	if routing.Action == Foreign || (routing.Action == Promote && spec != s.spec) {
		return false
	}
	s.call("register", func(lag time.Duration) observer.Shows {
		registered := s.restate.register(r.name, r.services, routing.Action == Promote, lag)
		return func(routing *restate.Routing) bool { return routing.Latest["A"] == registered.ID }
	})
	return true
}

// carryOut reports whether the next verdict may follow.
func (s *simulation) carryOut(spec simulatedSpec, verdict Verdict) bool {
	r := s.record(verdict.Version)
	if (verdict.Action == Stop || verdict.Action == Remove) && spec != s.spec {
		// The API server has the last word.
		return false
	}
	if verdict.Action == Remove {
		return s.remove(r)
	}
	set(s, &r.state, verdict.State)
	if verdict.Action == Run {
		set(s, &r.replicas, max(r.replicas, 1))
	} else if verdict.Action == Stop && r.replicas > 0 {
		set(s, &r.replicas, 0)
		s.observers.Rescan(simulatedKey)
	}
	if s.bug == rewritesItsStamp && verdict.HeldBy == meta.HeldByHistory {
		verdict.RemoveAt = time.Now()
	}
	set(s, &r.stamp, verdict.RemoveAt)
	return true
}

func (s *simulation) remove(r *record) bool {
	discard := func() { s.records = slices.DeleteFunc(s.records, func(other *record) bool { return other == r }) }
	if s.bug == deletesTheRecordFirst {
		s.write(discard)
	}
	deregistered := r.id == "" || s.call("deregister", func(lag time.Duration) observer.Shows {
		s.restate.write(s.restate.without(r.id), lag)
		return func(routing *restate.Routing) bool { return routing.Deployments[r.id].ID == "" }
	})
	if deregistered {
		s.write(discard)
	}
	return deregistered
}
