package observer

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// playDrain begins once the first scan has found two invocations of v1, among a million.
func playDrain(t *testing.T, name string, script func(*scene)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		play(t, func(s *scene) {
			s.change(func() { s.rows, s.pinned["v1"], s.witness, s.witnessPin = 1_000_000, 2, "first", "v1" })
			s.need(restate.Needs{"": restate.Count})
			s.expect(s.after(3*time.Second).Work.Pinned == 2, "a first count")
			s.scans.Store(0)
			script(s)
		})
	})
}

func TestAWitness(t *testing.T) {
	playDrain(t, "spares the scans, but for one that refreshes the count", func(s *scene) {
		s.change(func() { s.pinned["v1"] = 1 })
		s.expect(s.after(15*time.Minute).Work.Pinned == 2 && s.scans.Load() == 0, "no scan in 15 minutes")
		s.expect(s.lookups.Load() <= 15*60+3, "a lookup a second")
		s.expect(s.after(2*time.Minute).Work.Pinned == 1 && s.scans.Load() == 1, "a count after 1,000 s")
	})
	playDrain(t, "brings on two scans when it ends, and only those make a version idle", func(s *scene) {
		s.change(func() { s.pinned["v1"], s.witness = 0, "" })
		facts := s.after(1100 * time.Millisecond)
		s.expect(facts.Work.Total() == 0 && !facts.Idle, "one scan, and no verdict from it")
		s.scan(true)
		s.expect(s.after(1100*time.Millisecond).Idle && s.scans.Load() == 2, "a verdict from the second")
	})
	playDrain(t, "is replaced if other work is left", func(s *scene) {
		s.change(func() { s.pinned["v1"], s.witness = 1, "second" })
		facts := s.after(time.Minute)
		s.expect(facts.Work.Pinned == 1 && !facts.Idle && s.scans.Load() == 1, "one scan")
	})
	playDrain(t, "that ends each second brings no more than a scan in 5 s", func(s *scene) {
		for i := range 60 {
			s.change(func() { s.witness = strconv.Itoa(i) })
			s.after(time.Second)
		}
		s.expect(s.scans.Load() >= 11 && s.scans.Load() <= 14, "a scan in 5 s")
	})
	playDrain(t, "no longer counts once it is moved", func(s *scene) {
		s.change(func() { s.pinned["v1"], s.witnessPin = 0, "v2" })
		s.expect(s.after(2*time.Second).Work.Total() == 0, "a scan")
	})
	playDrain(t, "that cannot be looked up leaves it to the scans", func(s *scene) {
		s.change(func() { s.lookupErr = errors.New("refused") })
		s.after(time.Minute)
		s.expect(s.scans.Load() >= 11 && s.scans.Load() <= 13, "a scan in 5 s")
	})
	playDrain(t, "is not looked up once nothing needs scans", func(s *scene) {
		s.need(nil)
		before := s.lookups.Load()
		s.after(time.Hour)
		s.expect(s.lookups.Load() == before && s.scans.Load() == 0, "silence")
	})
}

func TestAnOldCountIsNotOneOfTheTwoScans(t *testing.T) {
	play(t, func(s *scene) {
		s.change(func() { s.rows = 1_000_000 })
		s.after(time.Second)
		s.need(restate.Needs{"": restate.Count})
		s.after(10 * time.Minute)
		s.expect(s.scans.Load() == 1, "one count of a version that waits for others")
		s.scan(true)
		s.expect(!s.after(900*time.Millisecond).Idle && s.after(time.Second).Idle, "two new scans")
	})
}
