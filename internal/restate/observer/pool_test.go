package observer

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

type fakeAdmin struct {
	mu        sync.Mutex
	known     []string
	latest    string
	pinned    map[string]int64
	tally     *restate.Tally
	err       error
	scanTakes time.Duration
	// rows, if set, is the size of the table. Scans then name the witness of v1, unless that is empty.
	rows                  int64
	witness, witnessPin   string
	lookupErr             error
	reads, scans, lookups atomic.Int32
}

func (f *fakeAdmin) String() string { return "fake" }

func (*fakeAdmin) Backlogs(context.Context) ([]restate.Backlog, error) { return nil, nil }

func (f *fakeAdmin) Tally(_ context.Context, cohorts []restate.Cohort) ([]*restate.Tally, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Repeat([]*restate.Tally{f.tally}, len(cohorts)), f.err
}

func (f *fakeAdmin) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeAdmin) Routing(context.Context) (*restate.Routing, error) {
	time.Sleep(time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reads.Add(1)
	routing := &restate.Routing{Deployments: map[string]restate.Deployment{}, Latest: map[string]string{"S": f.latest}}
	for _, id := range f.known {
		routing.Deployments[id] = restate.Deployment{ID: id, URL: "http://" + id, Services: []string{"S"}}
	}
	return routing, f.err
}

func (f *fakeAdmin) Subscriptions(context.Context) ([]v1alpha1.Subscription, error) {
	return nil, errors.New("no object asks for them")
}

func (f *fakeAdmin) Scan(context.Context) (*restate.Scan, error) {
	f.mu.Lock()
	f.scans.Add(1)
	scan := &restate.Scan{Known: map[string]bool{}, Latest: map[string]string{"S": f.latest}, Pinned: maps.Clone(f.pinned)}
	for _, id := range f.known {
		scan.Known[id] = true
	}
	scan.Rows, scan.PinnedWitness = f.rows, map[string]string{"v1": f.witness}
	takes, err := f.scanTakes, f.err
	f.mu.Unlock()
	time.Sleep(takes + time.Millisecond)
	return scan, err
}

func (f *fakeAdmin) Pins(context.Context, []string) (map[string]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookups.Add(1)
	return map[string]string{f.witness: f.witnessPin}, f.lookupErr
}

// scene is one object that asks about the old version v1, while v2 is the latest.
type scene struct {
	*testing.T
	*fakeAdmin
	pool     *Pool
	object   types.NamespacedName
	question Question
	enqueues atomic.Int32
}

func play(t *testing.T, script func(*scene)) {
	t.Helper()
	playAbout(t, Target{ID: "v1", Drains: true}, script)
}

func playAbout(t *testing.T, target Target, script func(*scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, fakeAdmin: &fakeAdmin{known: []string{"v1", "v2"}, latest: "v2", pinned: map[string]int64{}}}
		s.question.Targets = []Target{target}
		ctx, stop := context.WithCancel(t.Context())
		s.pool = NewPool(ctx, func(types.NamespacedName) { s.enqueues.Add(1) })
		// This is deferred so that a failed test, too, leaves no goroutine asleep in the bubble.
		defer func() {
			stop()
			time.Sleep(time.Minute)
		}()
		s.facts()
		script(s)
	})
}

func (s *scene) facts() restate.Facts {
	return s.pool.Ask(s.object, s.fakeAdmin, s.question)[0]
}

func (s *scene) after(pause time.Duration) restate.Facts {
	time.Sleep(pause)
	synctest.Wait()
	return s.facts()
}

func (s *scene) need(needs restate.Needs) {
	s.pool.Follow(s.object, map[Admin]restate.Needs{s.fakeAdmin: needs})
}

func (s *scene) scan(on bool) { s.need(map[bool]restate.Needs{true: {"": restate.Proof}}[on]) }

func (s *scene) expect(holds bool, what string) {
	s.Helper()
	if !holds {
		s.Fatalf("expected %s, with %d reads, %d scans and %+v", what, s.reads.Load(), s.scans.Load(), s.facts())
	}
}

func TestAtRestItOnlyReadsTheRoutingSlowly(t *testing.T) {
	play(t, func(s *scene) {
		s.after(5 * time.Minute)
		s.expect(s.scans.Load() == 0 && s.reads.Load() <= 12 && s.enqueues.Load() == 1, "no scan, few reads and one enqueue")
	})
}

func TestIdleTakesTwoScansApart(t *testing.T) {
	play(t, func(s *scene) {
		s.after(time.Second)
		s.scan(true)
		s.expect(!s.after(900*time.Millisecond).Idle, "no verdict from one scan")
		s.expect(s.after(1200*time.Millisecond).Idle, "a verdict from two")
		s.pool.Rescan(s.object)
		s.expect(!s.facts().Idle && s.after(2100*time.Millisecond).Idle, "a rescan to take two more")
		s.scan(false)
		s.expect(!s.facts().Idle, "no verdict once the scans stop")
	})
}

func TestALongDrainIsScannedSlowlyAndEndsPromptly(t *testing.T) {
	play(t, func(s *scene) {
		s.change(func() { s.pinned["v1"] = 99 })
		s.scan(true)
		s.after(3 * time.Second)
		scans, enqueues := s.scans.Load(), s.enqueues.Load()
		for range 30 {
			s.change(func() { s.pinned["v1"]-- })
			s.after(time.Second)
		}
		s.expect(s.scans.Load()-scans <= 6 && s.enqueues.Load() == enqueues, "a scan in 5 s, and no enqueue for a count")
		s.change(func() { s.pinned["v1"] = 0 })
		s.expect(s.after(6100*time.Millisecond).Idle, "a verdict within 6 s")
	})
}

func TestScansTakeATenthOfTheTime(t *testing.T) {
	play(t, func(s *scene) {
		s.change(func() { s.scanTakes = 3 * time.Second })
		s.scan(true)
		s.after(299 * time.Second)
		s.expect(s.scans.Load() == 10, "10 scans")
	})
}

func TestAFailureDiscardsTheEvidence(t *testing.T) {
	play(t, func(s *scene) {
		s.scan(true)
		s.expect(s.after(3*time.Second).Idle, "a verdict")
		s.change(func() { s.err = errors.New("down") })
		s.expect(!s.after(5*time.Second).Idle, "none after a failed scan")
		s.expect(s.after(10*time.Minute).Err != nil, "the outage to show")
		s.change(func() { s.err = nil })
		s.expect(s.after(5100*time.Millisecond).Fresh, "its end to show within 5 s")
	})
}

func TestAnAnswerCountsOnlyIfItShowsTheLastWrite(t *testing.T) {
	play(t, func(s *scene) {
		s.scan(true)
		s.after(3 * time.Second)
		_ = s.pool.Write(s.object, s.fakeAdmin, "promote", func() (Shows, error) {
			return func(routing *restate.Routing) bool { return routing.Latest["S"] == "v1" }, nil
		})
		facts := s.after(5 * time.Second)
		s.expect(!facts.Fresh && !facts.Idle && facts.Lagging, "nothing from a lagging node")
		s.change(func() { s.latest = "v1" })
		s.expect(len(s.after(4*time.Second).Serves()) == 1, "the answer that shows it")
	})
}

func TestAFailedWriteCountsAsAWriteAndBacksOff(t *testing.T) {
	play(t, func(s *scene) {
		s.after(time.Second)
		calls := 0
		for range 100 {
			before := calls
			err := s.pool.Write(s.object, s.fakeAdmin, "register", func() (Shows, error) {
				calls++
				return nil, &restate.RejectedError{Status: http.StatusInternalServerError}
			})
			s.expect(err != nil && s.facts().Fresh == (calls == before), "earlier answers to stop counting after each call")
			s.after(100 * time.Millisecond)
		}
		s.expect(calls >= 4 && calls <= 5, "a growing pause")
	})
}

func TestLagIsWaitedOutAfterALostReply(t *testing.T) {
	play(t, func(s *scene) {
		s.after(time.Second)
		_ = s.pool.Write(s.object, s.fakeAdmin, "register", func() (Shows, error) { return nil, errors.New("lost reply") })
		s.expect(!s.after(2900*time.Millisecond).Fresh && s.after(200*time.Millisecond).Fresh, "no answer to count for 3 s")
	})
}

func TestAbsenceMustLastAndEmptinessLonger(t *testing.T) {
	for timeout, known := range map[time.Duration][]string{absenceTimeout: {"v2"}, emptyTimeout: nil} {
		play(t, func(s *scene) {
			s.change(func() { s.known = known })
			s.scan(true)
			facts := s.after(timeout - 100*time.Millisecond)
			s.expect(facts.Fresh && !facts.Absent && !facts.Idle, "doubt")
			s.expect(s.after(2*time.Second).Idle, "belief")
		})
	}
}

func TestWorkOnAnUnknownIDIsStillWork(t *testing.T) {
	play(t, func(s *scene) {
		s.change(func() { s.known, s.pinned["v1"] = []string{"v2"}, 1 })
		s.scan(true)
		facts := s.after(time.Minute)
		s.expect(facts.Absent && !facts.Idle && facts.Work.Pinned == 1, "the work to hold it")
	})
}

func TestWritesThatHangTakeOnlyTheirEndpointsSlots(t *testing.T) {
	play(t, func(s *scene) {
		write := func(admin Admin, takes time.Duration) error {
			return s.pool.Write(s.object, admin, "write", func() (Shows, error) {
				time.Sleep(takes)
				return nil, nil
			})
		}
		for range writeSlots {
			go func() { _ = write(s.fakeAdmin, time.Minute) }()
			s.after(slowWrite / 2)
			s.expect(errors.Is(write(s.fakeAdmin, 0), restate.ErrBusy), "a write to have the endpoint to itself at first")
			s.after(slowWrite / 2)
		}
		s.after(time.Second)
		healthy, enqueues := &fakeAdmin{}, s.enqueues.Load()
		s.pool.Ask(s.object, healthy, Question{})
		s.expect(errors.Is(write(s.fakeAdmin, 0), restate.ErrBusy) && write(healthy, 0) == nil, "only that endpoint to be busy")
		s.after(time.Minute)
		s.expect(s.enqueues.Load() > enqueues && write(s.fakeAdmin, 0) == nil, "an enqueue when a slot is free")
	})
}

func TestABurstIsConfirmedByFewReadsAndALoneWriteAtOnce(t *testing.T) {
	play(t, func(s *scene) {
		register := func(name string) (routed func() bool) {
			object, question := types.NamespacedName{Name: name}, Question{Targets: []Target{{ID: "v2"}}}
			s.pool.Ask(object, s.fakeAdmin, question)
			_ = s.pool.Write(object, s.fakeAdmin, "register", func() (Shows, error) { return nil, nil })
			return func() bool { return s.pool.Ask(object, s.fakeAdmin, question)[0].Fresh }
		}
		s.scan(true)
		var all []func() bool
		for i := range 200 {
			all = append(all, register(strconv.Itoa(i)))
			s.after(debounce / 5)
			s.expect(i < 55 || all[i-55](), "each to be confirmed within about a second")
		}
		s.expect(s.reads.Load() <= 6 && s.scans.Load() <= 1, "a read a second, and a scan in five")
		s.expect(s.after(debounce).Fresh && all[199](), "the last to be confirmed as the burst ends")

		s.after(2 * fastInterval)
		lone := register("lone")
		s.expect(s.after(2*promptInterval).Fresh && lone(), "no wait outside a burst")
	})
}
