package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

var (
	seedCount  = flag.Int("seeds", 0, "how many stories to run, if not the test's own number")
	firstSeed  = flag.Uint64("first-seed", 1, "the seed of the first story")
	leastSteps = flag.Int("steps", 0, "fail if all stories together have fewer steps")
	onlySeed   = flag.Uint64("seed", 0, "run only this story")
	trace      = flag.Bool("show-writes", false, "print everything that happens in a failing story, once it is shrunk")
	shrinking  = flag.Bool("shrink", true, "shrink a failing story")
)

// Failure is a broken promise.
type Failure struct {
	Promise Promise
	At      time.Duration
	Detail  string
}

// Stats counts what runs have done. A step is an event of a story, or a reconcile.
type Stats struct{ Stories, Events, Steps int }

// prepare does what all stories share. It must run outside their bubbles.
var prepare = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	// Stories make much garbage and keep little.
	debug.SetGCPercent(800)
	schemas()
})

// tracer returns the function that prints what happens, or nil if that is not wanted.
func tracer() func(string) {
	if !*trace {
		return nil
	}
	return func(line string) { fmt.Fprintln(os.Stdout, line) }
}

// Explore runs the stories of a number of seeds, and fails the test for each that breaks a promise.
func Explore(t *testing.T, focus Focus, seeds int) {
	prepare()
	first := *firstSeed
	seeds /= slowdown
	if *seedCount > 0 {
		seeds = *seedCount
	}
	if *onlySeed > 0 {
		first, seeds = *onlySeed, 1
	}

	var mu sync.Mutex
	var total Stats
	t.Cleanup(func() {
		t.Logf("%d stories, %d events, %d steps", total.Stories, total.Events, total.Steps)
		if total.Steps < *leastSteps {
			t.Errorf("That is less than %d steps. Raise -seeds", *leastSteps)
		}
	})
	for seed := first; seed < first+uint64(seeds); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			events := drawStory(focus, seed)
			failure, stats := run(t, seed, events, nil)
			mu.Lock()
			total = Stats{total.Stories + 1, total.Events + stats.Events, total.Steps + stats.Steps}
			mu.Unlock()
			if failure != nil {
				report(t, seed, events, failure)
			}
		})
	}
}

// run plays a story and its ending in a bubble of its own.
func run(t *testing.T, seed uint64, events story, trace func(string)) (failure *Failure, stats Stats) {
	synctest.Test(t, func(*testing.T) {
		w := newWorld(seed, trace)
		w.tell(events)
		w.end()
		w.close()
		failure, stats = w.failure, w.stats
	})
	return failure, stats
}

func report(t *testing.T, seed uint64, events story, failure *Failure) {
	// The faults stop after the last event, so the first one after the failure stays.
	if next := slices.IndexFunc(events, func(e event) bool { return e.at > failure.At }); next >= 0 {
		events = events[:next+1]
	}
	if *shrinking {
		events = shrink(events, func(candidate story) bool {
			again, _ := run(t, seed, candidate, nil)
			if again == nil || again.Promise != failure.Promise {
				return false
			}
			failure = again
			return true
		})
	}
	if *trace {
		run(t, seed, events, tracer())
	}
	t.Errorf("Seed %d breaks the promise that %s.\n%s  %10.3fs  BROKEN: %s\nTo see each write, add: -seed %[1]d -show-writes",
		seed, failure.Promise, events, failure.At.Seconds(), failure.Detail)
}

// shrink drops the events without which a story still fails: first in large pieces, and last one by one.
func shrink(events story, fails func(story) bool) story {
	for size := max(len(events)/2, 1); ; size = max(size/2, 1) {
		before := len(events)
		for end := len(events); end > 0; end -= size {
			candidate := slices.Delete(slices.Clone(events), max(end-size, 0), end)
			if fails(candidate) {
				events = candidate
			}
		}
		if size == 1 && len(events) == before {
			return events
		}
	}
}
