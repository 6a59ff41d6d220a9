package rollout

import (
	"testing"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestNextMove(t *testing.T) {
	type seen = restate.Invocation
	for name, test := range map[string]struct {
		seen                       *seen
		ourPause, returns, stopped bool
		want                       MoveAction
	}{
		"gone":                       {want: Progressed},
		"still waiting":              {seen: &seen{Pin: "old", Status: restate.Suspended}, want: Advance},
		"woke meanwhile":             {seen: &seen{Pin: "old", Status: "running", Journal: 1}, want: Dismiss},
		"paused by a person":         {seen: &seen{Pin: "old", Status: restate.Paused}, want: Dismiss},
		"paused by us":               {seen: &seen{Pin: "old", Status: restate.Paused}, ourPause: true, want: Advance},
		"paused by us, then stopped": {seen: &seen{Pin: "old", Status: restate.Paused}, ourPause: true, stopped: true, want: Return},
		"stopped before it moved":    {seen: &seen{Pin: "old", Status: restate.Suspended}, stopped: true, want: Dismiss},
		"replaying":                  {seen: &seen{Pin: "new", Status: "running"}, want: Watch},
		"suspended again":            {seen: &seen{Pin: "new", Status: restate.Suspended}, want: Progressed},
		"a longer journal":           {seen: &seen{Pin: "new", Status: "running", Journal: 1}, want: Progressed},
		"a mismatch":                 {seen: &seen{Pin: "new", Status: "backing-off", Mismatches: 1}, want: Return},
		"on its way back":            {seen: &seen{Pin: "new", Status: restate.Suspended}, returns: true, want: Return},
		"back":                       {seen: &seen{Pin: "old", Status: restate.Suspended}, returns: true, want: Dismiss},
	} {
		noted := v1alpha1.MovedInvocation{From: "old", To: "new", Paused: test.ourPause, Returning: test.returns}
		if got := NextMove(noted, test.seen, !test.stopped); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
