package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// event is one thing that happens in a story. It must make sense whichever other events are left out.
type event struct {
	at   time.Duration
	text string
	do   func(*world)
	// routine is true of an event that gives the operator no excuse to take longer.
	routine bool
}

func describe(format string, args ...any) event { return event{text: fmt.Sprintf(format, args...)} }

func (e event) does(do func(*world)) event {
	e.do = do
	return e
}

// eventKind draws events of one kind. weight is how common they are in a story that has them.
type eventKind struct {
	weight int
	// always puts the kind into every story. Any other is only in some.
	always bool
	draw   func(*dice) event
}

// story is a list of events, in order of time.
type story []event

func (s story) String() string {
	var text strings.Builder
	for _, e := range s {
		fmt.Fprintf(&text, "  %10.3fs  %s\n", e.at.Seconds(), e.text)
	}
	return text.String()
}

// dice draws a story.
type dice struct {
	*rand.Rand
	// apps, images and restates are the few that this story uses, so that it returns to each of them.
	apps     []int
	images   []string
	restates []string
}

func (d *dice) chance(probability float64) bool { return d.Float64() < probability }

func (d *dice) duration(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// some keeps each choice with a probability.
func some[T any](d *dice, probability float64, choices ...T) []T {
	return slices.DeleteFunc(slices.Clone(choices), func(T) bool { return !d.chance(probability) })
}

// pause returns the time until the next event. Events come in bursts that meet the operator in
// mid-reconcile, and with lulls that are long enough for each promise to fall due.
func (d *dice) pause() time.Duration {
	switch draw := d.Float64(); {
	case draw < 0.25:
		return d.duration(time.Millisecond, 400*time.Millisecond)
	case draw < 0.65:
		return d.duration(400*time.Millisecond, 10*time.Second)
	case draw < 0.92:
		return d.duration(10*time.Second, time.Minute)
	}
	return d.duration(grace+20*time.Second, grace+2*time.Minute)
}

// Focus says which controller a story is mostly about. Both run in every story.
type Focus int

// The values of Focus.
const (
	Deployments Focus = iota
	Clusters
)

const storyLength = 60

// drawStory returns the story of a seed. Each story leaves out many kinds of event, so
// that the others meet more often.
func drawStory(focus Focus, seed uint64) story {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, uint64(focus)))}
	d.apps = pick(d, []int{0}, []int{0}, []int{0, 0, 1})
	d.images = slices.Concat([]string{"app:1"}, some(d, 0.6, "app:2", throwsImage, missingImage), some(d, 0.25, unusualImages...))
	d.restates = pick(d, []string{"external"}, []string{clusterName}, []string{"external", clusterName, cloudName})

	kinds := slices.Concat(faultEvents(), appEvents(), restateEvents(), objectEvents())
	if d.chance(0.3) {
		kinds = append(kinds, clusterLifeEvents()...)
	}
	opening := []event{firstClusterCommit(d, 1)}
	if focus == Clusters {
		d.apps, d.restates = []int{0}, []string{clusterName}
		kinds = slices.Concat(faultEvents(), nodeEvents(), clusterLifeEvents(), appEvents()[:2])
		opening = []event{firstClusterCommit(d, 1, 2, 3, 3, 4)}
	}
	// Disasters keep a cluster from doing much else, so only every other story has them.
	if focus == Clusters && seed%2 == 0 {
		if d.chance(0.8) {
			opening = []event{firstReplicatedCommit(d)}
		}
		kinds = append(kinds, pick(d, lossEvents(), backupEvents(), slices.Concat(lossEvents(), backupEvents()))...)
		kinds = append(kinds, zoneEvents()...)
	}
	// Lists keep many versions from being registered, so only every third story has them.
	if focus == Deployments && seed%3 == 0 {
		d.apps, d.images = []int{0, 1}, append(d.images, rivalImage, leanImage)
		kinds = append(kinds, sharingEvents()...)
	}
	for _, index := range slices.Compact(slices.Clone(d.apps)) {
		opening = append(opening, firstAppCommit(d, index)...)
	}

	var weighted []eventKind
	share := pick(d, 0.15, 0.3, 0.5)
	for _, kind := range kinds {
		if kind.always || d.chance(share) {
			weighted = append(weighted, slices.Repeat([]eventKind{kind}, kind.weight*pick(d, 1, 1, 3))...)
		}
	}
	events, at := story(opening), time.Duration(0)
	for range storyLength {
		next := pick(d, weighted...).draw(d)
		at += d.pause()
		next.at = at
		events = append(events, next)
	}
	return events
}

// tell plays a story.
func (w *world) tell(events story) {
	for _, e := range events {
		if w.wait(e.at - w.engine.Elapsed()); w.failed() {
			return
		}
		w.engine.Logf("EVENT %s", e.text)
		if !e.routine {
			w.ledger.lastEvent = time.Now()
		}
		e.do(w)
		w.api.SyncIn(100 * time.Millisecond)
		w.stats.Events++
		w.endStep()
	}
}
