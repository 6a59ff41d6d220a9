package rollout

import (
	"errors"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestMoveTarget(t *testing.T) {
	type status = v1alpha1.RestateVersionStatus
	for name, test := range map[string]struct {
		change func(seen *Observed, current, old *status)
		target string
		wait   time.Duration
	}{
		"work moves to the current version": {func(*Observed, *status, *status) {}, "dp_v2", 0},
		"only if the spec asks": {
			func(seen *Observed, _, _ *status) { seen.Deployment.Spec.Restate.MoveInvocations = nil }, "", 0,
		},
		"only after its time":            {func(_ *Observed, _, old *status) { old.Since = *ago(time.Minute) }, "", 9 * time.Minute},
		"only from a draining version":   {func(_ *Observed, _, old *status) { old.State = v1beta1.VersionLatest }, "", 0},
		"only to a version that serves":  {func(_ *Observed, current, _ *status) { current.State = v1beta1.VersionPending }, "", 0},
		"only to one that has passed":    {func(_ *Observed, current, _ *status) { current.Analysis = &v1alpha1.Analysis{} }, "", 0},
		"only to one that Restate knows": {func(seen *Observed, _, _ *status) { seen.Current.Facts = restate.Facts{} }, "", 0},
		"not after a mismatch": {
			func(seen *Observed, _, old *status) { old.Move.StoppedFor = moveKey(*seen, "dp_v2") }, "", 0,
		},
		"again to a later version": {
			func(seen *Observed, _, old *status) { old.Move.StoppedFor = moveKey(*seen, "dp_earlier") }, "dp_v2", 0,
		},
		"again on a retry": {
			func(seen *Observed, _, old *status) {
				old.Move.StoppedFor = moveKey(*seen, "dp_v2")
				seen.Deployment.Annotations = map[string]string{meta.RetryAnnotation: "1"}
			}, "dp_v2", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			current := version("v2", servingSince(time.Hour))
			old := version("v1", registered("v2"), inState(v1beta1.VersionDraining))
			seen := withAnalysisSpec(observe(current, old))
			seen.Deployment.Spec.Restate.MoveInvocations = &v1beta1.MoveInvocations{After: "10m"}
			seen.Current.Facts = current.Registrations[0].Facts
			test.change(&seen, &current.Record.Status, &old.Record.Status)

			if target, wait := MoveTarget(seen, old); target != test.target || wait != test.wait {
				t.Errorf("got %q in %v, want %q in %v", target, wait, test.target, test.wait)
			}
		})
	}
}

func TestAFailedQueryLeavesMovedInvocationsTracked(t *testing.T) {
	old := version("v1", registered("v2"), inState(v1beta1.VersionDraining))
	old.Record.Status.Move.Invocations = []v1alpha1.MovedInvocation{{ID: "inv_1", From: "dp_v1", To: "dp_v2"}}
	seen := observe(version("v2", servingSince(time.Hour)), old)
	seen.Answers.Invocations = map[string]InvocationsAnswer{"v1": {Err: errors.New("the reply has no rows")}}

	plan := decideMoves(seen)
	after, _ := plan.seen.Find("v1")
	if standby(plan.seen, after) != meta.HeldByMoves || len(plan.tasks) != 1 || plan.tasks[0].Err == nil {
		t.Errorf("it tracks %v, with the tasks %+v", after.Record.Status.Move.Invocations, plan.tasks)
	}
}
