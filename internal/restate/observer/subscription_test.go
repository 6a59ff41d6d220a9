package observer

import (
	"errors"
	"testing"
	"time"
)

var retired = Target{ID: "v1", Drains: true, Retired: true}

// outage keeps Restate down for a minute. It returns once the observer has heard from a node that knows
// only the given deployments.
func (s *scene) outage(known ...string) {
	s.change(func() { s.err = errors.New("down") })
	s.expect(s.after(time.Minute).Err != nil, "the outage to show")
	s.change(func() { s.err, s.known = nil, known })
	s.expect(s.after(slowInterval+time.Second).Fresh, "its end to show")
}

// keepsScanning lets a few seconds pass, and reports whether a scan began in them.
func (s *scene) keepsScanning() bool {
	before := s.scans.Load()
	s.after(slowInterval + time.Second)
	return s.scans.Load() > before
}

func TestARetiredTargetIsScannedAfterAnOutageUntilItIsSeenWithoutWork(t *testing.T) {
	playAbout(t, retired, func(s *scene) {
		s.after(5 * time.Second)
		s.expect(!s.keepsScanning(), "no scans at rest")

		s.change(func() { s.pinned["v1"] = 2 })
		s.outage("v1", "v2")
		s.expect(s.keepsScanning() && s.facts().Work.Pinned == 2, "the restored work to be found and followed")

		s.change(func() { s.pinned["v1"] = 0 })
		s.after(2 * time.Second)
		s.expect(!s.keepsScanning(), "the scans to end with the work")
	})
}

func TestAnEmptyAnswerDoesNotEndTheRecheckOfARetiredTarget(t *testing.T) {
	tests := map[string]func(*scene){
		"from a node that is still starting": func(s *scene) { s.outage() },
		"from a node that starts for the second time, as the time that it was down does not count": func(s *scene) {
			s.outage()
			s.outage()
		},
		"from a node that did not know the target before the outage": func(s *scene) {
			s.change(func() { s.known = []string{"v2"} })
			s.expect(s.after(2*time.Minute).Absent, "the target to be absent")
			s.outage()
		},
		"from a node whose restart shows only in its incarnation": func(s *scene) {
			s.change(func() { s.known = nil })
			s.question.Incarnation = "second"
			s.facts()
		},
	}
	for name, restart := range tests {
		t.Run(name, func(t *testing.T) {
			playAbout(t, retired, func(s *scene) {
				s.after(5 * time.Second)
				restart(s)
				s.after(2 * time.Second)
				s.expect(s.keepsScanning() && !s.facts().Absent, "the scans to go on")

				s.change(func() { s.known, s.pinned["v1"] = []string{"v1", "v2"}, 2 })
				s.expect(s.after(3*time.Second).Work.Pinned == 2, "the work to be found once the node has loaded it")
			})
		})
	}
}

func TestTheRecheckEndsIfRestateStaysEmpty(t *testing.T) {
	playAbout(t, retired, func(s *scene) {
		s.outage()
		s.expect(s.after(emptyTimeout).Absent && !s.keepsScanning(), "the emptiness to be believed")
	})
}
