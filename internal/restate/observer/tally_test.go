package observer

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestAnEmptyAnswerIsNoTally(t *testing.T) {
	playAbout(t, Target{ID: "v2", Analysis: restate.Criteria{Since: 1}}, func(s *scene) {
		failing := restate.Tally{Total: 10, Failing: 4}
		// Each call spans exactly one tally.
		next := func(answer *restate.Tally) restate.Tallies {
			s.change(func() { s.tally = answer })
			return s.after(tallyInterval).Tallies
		}
		s.expect(s.after(time.Second).Tallies == restate.Tallies{}, "no tally from a node that does not know the version")

		got := next(&failing)
		s.expect(got.Last == failing && got.Previous == restate.Tally{} && !got.At.IsZero(), "a first tally")
		s.expect(next(&failing).Previous == failing, "the second tally to keep the first")
		s.expect(next(nil) == restate.Tallies{}, "an empty answer to give neither a count of zero nor the old count")

		got = next(&restate.Tally{})
		s.expect(got.Last == restate.Tally{} && !got.At.IsZero(), "a real count of zero to be a tally")
	})
}
