package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestNoInvocationMovesOnAServerThatCannotPause(t *testing.T) {
	seen := midMove()
	seen.Current.Facts.ServerVersion = "1.5.3"

	done, summary := reconcileRefusing(seen, "")

	if slices.Contains(done, "resume 1 invocations") || summary.Result.Reason != meta.Unsupported {
		t.Errorf("it does %q, and ends with %+v", done, summary.Result)
	}
}

func TestNoAnalysisPassesOnAServerThatHidesFailedAttempts(t *testing.T) {
	for server, passes := range map[restate.Version]bool{"1.5.3": false, "1.6.0": true, "": true} {
		v := version("new", servingSince(time.Hour), analysed(v1alpha1.Analysis{StartedAt: ago(time.Hour)}))
		seen := withAnalysisSpec(observe(v))
		seen.Current.Facts.ServerVersion = server

		if step := NextAnalysis(seen, v, restate.Tallies{At: now}); (step.Analysis == nil) != passes {
			t.Errorf("on %q the step is %+v", server, step)
		}
	}
}

func TestOnlyAServerWithoutTheBreakingFlagGetsForce(t *testing.T) {
	for server, want := range map[restate.Version]string{"1.5.3": "register new by force", "1.6.0": "register new", "": "register new"} {
		v := version("new")
		target := target{Version: v, url: "http://new", facts: restate.Facts{Fresh: true, ServerVersion: server}}

		plan := decideRegistration(observe(v), target, Routing{Action: RegisterNew}, ForRouting)

		if got := describeActions(plan.registration.Actions); got != want {
			t.Errorf("on %q it does %q", server, got)
		}
	}
}
