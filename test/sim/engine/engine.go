// Package engine runs a simulated world on the fake clock of testing/synctest.
//
// All of the world's code runs on one goroutine, in callbacks that are ordered by time. The operator's
// goroutines reach the world only through a Link. A callback runs only while they are all blocked, so
// the world needs no locks, and a seed gives the same run each time.
package engine

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// Engine orders callbacks, and draws the random numbers of one run.
type Engine struct {
	seed  uint64
	start time.Time
	// Trace, if set, gets a line for everything that happens.
	Trace func(line string)

	mu        sync.Mutex
	callbacks []callback
	// added interrupts Run's sleep when another goroutine adds a callback.
	added chan struct{}
}

type callback struct {
	at    time.Time
	topic string
	run   func()
}

// New returns an engine. Call it within a synctest bubble.
func New(seed uint64) *Engine {
	return &Engine{seed: seed, start: time.Now(), added: make(chan struct{}, 1)}
}

// Elapsed returns the simulated time since the run began.
func (e *Engine) Elapsed() time.Duration { return time.Since(e.start) }

// Logf adds a line to the trace.
func (e *Engine) Logf(format string, args ...any) {
	if e.Trace != nil {
		e.Trace(fmt.Sprintf("%9.3fs ", e.Elapsed().Seconds()) + fmt.Sprintf(format, args...))
	}
}

// After schedules a callback. Any goroutine may call it. Callbacks of one instant run in the order of
// their topics, and not in the order in which racing goroutines added them.
func (e *Engine) After(delay time.Duration, topic string, run func()) {
	added := callback{at: time.Now().Add(delay), topic: topic, run: run}
	e.mu.Lock()
	position, _ := slices.BinarySearchFunc(e.callbacks, added, func(other, added callback) int {
		return cmp.Or(other.at.Compare(added.at), cmp.Compare(other.topic, added.topic), -1)
	})
	e.callbacks = slices.Insert(e.callbacks, position, added)
	e.mu.Unlock()

	select {
	case e.added <- struct{}{}:
	default:
	}
}

// Every runs a callback at an interval, for as long as the engine runs.
func (e *Engine) Every(interval time.Duration, topic string, run func()) {
	e.After(interval, topic, func() {
		run()
		e.Every(interval, topic, run)
	})
}

// Run lets time pass, and runs the callbacks that fall due. It ends early once stop returns true.
func (e *Engine) Run(duration time.Duration, stop func() bool) {
	end := time.Now().Add(duration)
	timer := time.NewTimer(duration)
	defer timer.Stop()
	for {
		synctest.Wait()
		if stop() {
			return
		}
		run, wakeAt := e.next(end)
		if run != nil {
			run()
			continue
		}
		if !time.Now().Before(end) {
			return
		}
		timer.Reset(time.Until(wakeAt))
		select {
		case <-timer.C:
		case <-e.added:
		}
	}
}

// next takes the callback that is due. If there is none, it returns when to look again.
func (e *Engine) next(end time.Time) (run func(), wakeAt time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.callbacks) == 0 || e.callbacks[0].at.After(end) {
		return nil, end
	}
	first := e.callbacks[0]
	if first.at.After(time.Now()) {
		return nil, first.at
	}
	e.callbacks = slices.Delete(e.callbacks, 0, 1)
	return first.run, first.at
}

// roll returns a number in [0, 1) that depends only on the seed, the time and the topic. A shared
// generator would change every later number when shrinking takes an event out of a story.
func (e *Engine) roll(topic string) float64 {
	hash := fnv.New64a()
	hash.Write([]byte(topic))
	mixed := mix(mix(hash.Sum64()^e.seed) ^ uint64(e.Elapsed()))
	return float64(mixed>>11) / (1 << 53)
}

// mix spreads each bit of its input over the whole result.
func mix(x uint64) uint64 {
	for range 2 {
		x = (x ^ x>>31) * 0x9E3779B97F4A7C15
	}
	return x ^ x>>29
}

// Chance returns true with a probability.
func (e *Engine) Chance(probability float64, topic string) bool { return e.roll(topic) < probability }

// Between returns a random duration.
func (e *Engine) Between(least, most time.Duration, topic string) time.Duration {
	return least + time.Duration(e.roll(topic)*float64(most-least))
}

// Window is a stretch of time during which a fault lasts.
type Window struct{ end time.Time }

// Open makes the window last at least for a duration from now.
func (w *Window) Open(duration time.Duration) {
	if end := time.Now().Add(duration); end.After(w.end) {
		w.end = end
	}
}

// Close ends the window now.
func (w *Window) Close() {
	if w.IsOpen() {
		w.end = time.Now()
	}
}

// IsOpen reports whether the window lasts.
func (w *Window) IsOpen() bool { return time.Now().Before(w.end) }

// End returns when the window ends or has ended. It is zero if the window has never been open.
func (w *Window) End() time.Time { return w.end }
