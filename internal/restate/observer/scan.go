package observer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// A scan reads every invocation that Restate has, and a drain can last for days. But while one invocation of a version
// is known to be unfinished, a scan has nothing to decide. So each scan names one such witness for each version, and
// only the witnesses are looked up until one of them ends. A lookup never shows that a version is idle. It only brings
// the next scan forward.

const (
	// pausePerRow paces the scans that only refresh counts. A row costs Restate about a thousandth of that.
	// With a million invocations it gives a scan every 17 minutes.
	pausePerRow = time.Millisecond
	// lookupShare keeps lookups to a small share of the time on a server that has to scan for them.
	lookupShare = 200
)

// scan is one answer about invocations.
type scan struct {
	*restate.Scan
	began, ended time.Time
	// gone holds the witnesses that have ended since, or have another pin.
	gone map[string]bool
}

// work counts a target's invocations. It fails if the scan saw other routing than facts did, since
// one of the two answers is then out of date.
func (s *scan) work(target Target, facts restate.Facts) (restate.Work, bool) {
	id := cmp.Or(facts.ID, target.ID)
	if s.Known[id] != (facts.ID != "") {
		return restate.Work{}, false
	}
	if id == "" {
		return restate.Work{}, true
	}
	work := restate.Work{Pinned: s.Pinned[id], Running: s.Running[id]}
	for _, route := range facts.Routes {
		if (s.Latest[route.Service] == id) != (route.ID == id) {
			return restate.Work{}, false
		}
		if route.ID == id {
			work.Unpinned += s.Unpinned[route.Service]
		}
	}
	return work, true
}

// witness is an unfinished invocation, with the deployment that it is pinned to or "".
type witness struct{ id, pin string }

// witnessOf gives no id if a target's only work is attempts that are not pinned yet.
func (s *scan) witnessOf(target Target, facts restate.Facts) witness {
	deployment := cmp.Or(facts.ID, target.ID)
	if id := s.PinnedWitness[deployment]; id != "" {
		return witness{id: id, pin: deployment}
	}
	for _, service := range facts.Serves() {
		if id := s.UnpinnedWitness[service]; id != "" {
			return witness{id: id}
		}
	}
	return witness{}
}

func (e *endpoint) scanDue() (time.Time, bool) {
	l := &e.scans
	var gaps []time.Duration
	for _, s := range e.subscriptions {
		if s.rechecking {
			gaps = append(gaps, fastInterval)
		}
		for i, facts := range s.reported {
			if need := s.needOf(i); need != 0 {
				gaps = append(gaps, e.scanGap(s.Targets[i], facts, need))
			}
		}
	}
	if l.err != nil || len(gaps) == 0 {
		return l.retryAt(), len(gaps) > 0
	}
	return l.began.Add(max(slices.Min(gaps), scanShare*l.took, e.burstGap(l, slowInterval))), true
}

// scanGap is how long after the last scan one target needs the next.
func (e *endpoint) scanGap(target Target, facts restate.Facts, need restate.Need) time.Duration {
	switch {
	case !facts.Fresh:
		return slowInterval
	case !facts.Counted || e.last == nil:
		return fastInterval
	}
	forCounts := max(slowInterval, time.Duration(e.last.Rows)*pausePerRow)
	if facts.Work.Total() > 0 {
		switch id := e.last.witnessOf(target, facts).id; {
		case e.last.gone[id] && !e.wasBusy(target, facts):
			return fastInterval
		case e.last.gone[id], id == "", e.lookups.err != nil:
			return slowInterval
		}
		return forCounts
	}
	switch {
	case need == restate.Count:
		return forCounts
	case facts.Idle:
		return slowInterval
	}
	return fastInterval
}

// wasBusy reports whether the witness before the last has ended too. A version that still gets short calls loses
// each witness at once, and would otherwise be scanned every second.
func (e *endpoint) wasBusy(target Target, facts restate.Facts) bool {
	return e.previous != nil && e.previous.gone[e.previous.witnessOf(target, facts).id]
}

func (e *endpoint) scan(ctx context.Context) {
	began := time.Now()
	reply, err := e.admin.Scan(ctx)

	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	e.scans.record(began, time.Now(), err)
	if err != nil {
		e.last, e.previous = nil, nil
	} else {
		e.previous = e.last
		e.last = &scan{Scan: reply, began: began, ended: time.Now(), gone: map[string]bool{}}
	}
	e.enqueueChanged()
}

// scansAreConsecutive is false if the scan before the last only refreshed counts, long ago.
func (e *endpoint) scansAreConsecutive() bool {
	if e.previous == nil {
		return false
	}
	took := e.previous.ended.Sub(e.previous.began)
	return e.last.began.Sub(e.previous.began) <= evidenceLifetime+scanShare*took
}

// witnesses returns the pin of each witness that some object's scans depend on.
func (e *endpoint) witnesses() map[string]string {
	pins := map[string]string{}
	for _, s := range e.subscriptions {
		for i, facts := range s.reported {
			if e.last == nil || s.needOf(i) == 0 || facts.Work.Total() == 0 {
				continue
			}
			if w := e.last.witnessOf(s.Targets[i], facts); w.id != "" && !e.last.gone[w.id] {
				pins[w.id] = w.pin
			}
		}
	}
	return pins
}

func (e *endpoint) lookupDue() (time.Time, bool) {
	l, wanted := &e.lookups, len(e.witnesses()) > 0
	if l.err != nil {
		return l.retryAt(), wanted
	}
	// One slow answer must not hide the end of a drain for minutes.
	// Nor may lookups come more seldom than the scans that they stand in for.
	gap := min(lookupShare*min(l.took, l.tookBefore), max(slowInterval, scanShare*e.scans.took))
	return l.began.Add(max(fastInterval, gap)), wanted
}

func (e *endpoint) lookUp(ctx context.Context) {
	e.pool.mu.Lock()
	began, asked, expected := time.Now(), e.last, e.witnesses()
	e.pool.mu.Unlock()
	if len(expected) == 0 {
		return
	}
	pins, err := e.admin.Pins(ctx, slices.Sorted(maps.Keys(expected)))

	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	e.lookups.record(began, time.Now(), err)
	for id, expectedPin := range expected {
		if pin, isUnfinished := pins[id]; err == nil && (!isUnfinished || pin != expectedPin) {
			asked.gone[id] = true
		}
	}
	e.reschedule()
}
