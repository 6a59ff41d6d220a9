package rollout

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/restate-gitops/restate-operator/internal/observer"
)

var steps = flag.Int("steps", 40_000, "how many steps the simulation takes in all")

const stepsPerSeed = 500

// simulation is one RestateDeployment among random commits, invocations and faults.
type simulation struct {
	*testing.T
	random          *rand.Rand
	bug             bug
	faults, crashes float64

	restate   *simulatedRestate
	observers *observer.Pool
	stop      context.CancelFunc
	// spec is in the API server, and cached is what the operator has seen of it.
	spec, cached simulatedSpec
	records      []*record
	// readyAt is the generation that status calls ready.
	readyAt, writes int
	// A new process knows nothing of the last one's writes, so a lagging node can mislead it until its next read.
	misledUntil time.Time
	// wasLeaving holds the ids that were routed to while the spec let them go.
	wasLeaving map[string]bool
	// reached holds the rare states that any seed has come to.
	reached map[string]bool
}

func (s *simulation) chance(probability float64) bool { return s.random.Float64() < probability }

func (s *simulation) pause(probability float64, longest time.Duration) time.Duration {
	if !s.chance(probability) {
		return 0
	}
	return time.Duration(s.random.Int64N(int64(longest)))
}

func (s *simulation) commit() {
	spec := &s.spec
	spec.generation++
	switch choice := s.random.IntN(15); {
	case spec.deleting && len(s.records) == 0 && s.cached.deleting:
		spec.deleting = false
	case choice < 7 && !spec.deleting:
		if spec.version = s.random.IntN(5); s.chance(0.7) {
			spec.approved = spec.version
		}
	case choice == 7:
		spec.replicas = 1 + s.random.Int32N(3)
	case choice == 8:
		spec.drop = !spec.drop
	case choice == 9 || spec.suspended:
		spec.suspended = !spec.suspended
	case choice == 10:
		spec.deleting = true
	case choice < 13:
		spec.guarded = !spec.guarded
	}
}

func (s *simulation) hasPods(id string) bool {
	r := s.record(s.restate.byID(id).URL)
	return r != nil && r.replicas > 0
}

// work lets invocations arrive, start, get pinned and finish.
func (s *simulation) work(arrivals, endings float64) {
	r := s.restate
	r.change(func() {
		routes := latest(r.deployments)
		if service := []string{"A", "B"}[s.random.IntN(2)]; s.chance(arrivals) && routes[service] != "" {
			r.invocations = append(r.invocations, &invocation{service: service})
		}
		r.invocations = slices.DeleteFunc(r.invocations, func(i *invocation) bool {
			switch {
			case !i.pinned && !s.hasPods(i.on):
				// An attempt that fails before it is pinned starts again on the latest version.
				if i.on = ""; s.hasPods(routes[i.service]) {
					i.on = routes[i.service]
				}
				// A call can always slip in just before its service is removed, and then fails.
				return routes[i.service] == ""
			case !i.pinned:
				i.pinned = s.chance(0.3)
				return false
			case i.origin != "":
				if s.hasPods(i.on) && s.chance(0.1) {
					s.replay(i)
				}
				return false
			}
			return s.hasPods(i.on) && s.chance(endings)
		})
	})
}

// check returns the invariant that does not hold, if any.
func (s *simulation) check() error {
	routes := latest(s.restate.deployments)
	for _, i := range s.restate.invocations {
		if i.pinned && s.restate.byID(i.on).ID == "" {
			return fmt.Errorf("invariant 1: %s was deregistered with an invocation", i.on)
		}
		if i.origin != "" && s.restate.byID(i.origin).ID == "" {
			return fmt.Errorf("invariant 1: %s was deregistered before an invocation had left it for good", i.origin)
		}
		// A version that goes while it is routed to can get work after the last scan. The next one wakes it.
		if i.pinned && !s.hasPods(i.on) && !s.wasLeaving[i.on] {
			return fmt.Errorf("invariant 1: %s has an invocation and no pods", i.on)
		}
	}
	for _, deployment := range s.restate.deployments {
		if r := s.record(deployment.URL); r == nil || !r.noted {
			return fmt.Errorf("invariant 6: %s is registered, and no record says so", deployment.URL)
		}
	}
	s.wasLeaving[routes["A"]] = s.wasLeaving[routes["A"]] || s.spec.deleting
	s.wasLeaving[routes["B"]] = s.wasLeaving[routes["B"]] || (s.spec.drop && routes["B"] != routes["A"]) || s.spec.deleting
	if s.readyAt == s.spec.generation && time.Now().After(s.misledUntil) && s.restate.byID(routes["A"]).URL != fmt.Sprint("v", s.spec.version) {
		return fmt.Errorf("invariant 3: v%d is called ready, but Restate routes to %s", s.spec.version, routes["A"])
	}
	return nil
}

func (s *simulation) step(arrivals, endings float64) error {
	time.Sleep(time.Duration(1+s.random.IntN(1500))*time.Millisecond + 7*time.Microsecond)
	synctest.Wait()
	if !s.chance(3 * s.faults) {
		s.cached = s.spec
	}
	s.restate.change(func() {
		if pause := s.pause(s.faults/10, 20*time.Second); pause > 0 {
			s.restate.downUntil = time.Now().Add(pause)
		}
		// A node that starts knows nothing for a while, and then knows all.
		if pause := s.pause(s.faults/10, 8*time.Second); pause > 0 && time.Since(s.restate.blankUntil) > time.Minute {
			s.restate.blankUntil = time.Now().Add(pause)
		}
	})
	s.work(arrivals, endings)
	s.pass()
	return s.check()
}

func (s *simulation) run() error {
	for range stepsPerSeed {
		if s.chance(0.06) {
			s.commit()
		}
		if err := s.step(0.15, 0.1); err != nil {
			return err
		}
	}

	s.faults, s.crashes, s.spec.suspended, s.spec.approved = 0, 0, false, s.spec.version
	s.spec.generation++
	quietFor := 0
	for range 1000 {
		writes, scans := s.writes, s.restate.scans.Load()
		if err := s.step(0, 1); err != nil {
			return err
		}
		if quietFor++; s.writes != writes || s.restate.scans.Load() != scans {
			quietFor = 0
		}
		if quietFor > 200 {
			return s.converged()
		}
	}
	return errors.New("invariant 5: the operator never falls silent")
}

func (s *simulation) converged() error {
	routed := slices.Collect(maps.Values(latest(s.restate.deployments)))
	described := s.record(fmt.Sprint("v", s.spec.version))
	settled := s.readyAt == s.spec.generation || (described != nil && described.analysis.failed && s.restate.byID(latest(s.restate.deployments)["A"]).URL == s.standIn(s.spec))
	if len(s.restate.invocations) > 0 || (s.spec.deleting && len(s.records) > 0) || (!s.spec.deleting && !settled) {
		return fmt.Errorf("no convergence: %d invocations and %d records are left of %+v", len(s.restate.invocations), len(s.records), s.spec)
	}
	for _, r := range s.records {
		if (r.replicas > 0) != slices.Contains(routed, r.id) {
			return fmt.Errorf("no convergence: %+v has pods, or is routed to, but not both", r)
		}
	}
	return nil
}

// simulate returns the first violation over all seeds.
func simulate(t *testing.T, planted bug, seeds int) (reached map[string]bool, err error) {
	t.Helper()
	reached = map[string]bool{}
	for seed := 0; seed < seeds && err == nil; seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := &simulation{
				T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), bug: planted, faults: 0.1, crashes: 0.03,
				restate: &simulatedRestate{}, stop: func() {}, spec: simulatedSpec{generation: 1, replicas: 1}, wasLeaving: map[string]bool{}, reached: reached,
			}
			s.cached = s.spec
			s.restart()
			if err = s.run(); err != nil {
				err = fmt.Errorf("seed %d: %w", seed, err)
			}
			s.stop()
			time.Sleep(time.Second)
		})
	}
	return reached, err
}

func TestSimulationKeepsTheInvariants(t *testing.T) {
	reached, err := simulate(t, noBug, *steps/stepsPerSeed)
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(reached)); !slices.Equal(got, []string{"a move", "a move back", "a rollback"}) {
		t.Errorf("it reached only %q", got)
	}
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	for planted, want := range map[bug]string{
		trustsAnyAnswer: "invariant 1", rewritesItsStamp: "invariant 5", deletesTheRecordFirst: "invariant 6", forgetsItsMoves: "left it for good",
	} {
		if _, err := simulate(t, planted, 80); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want a violation of %s", err, want)
		}
	}
}
