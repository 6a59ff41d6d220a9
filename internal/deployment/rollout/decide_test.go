package rollout

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// midMove returns a deployment whose old version has lost its ReplicaSet, and has an invocation to move.
func midMove() Observed {
	old := version("old", registered("new"), inState(v1beta1.VersionDraining), withoutWorkload)
	old.Record.Spec.Workload.Raw = []byte(`{"template": {}}`)
	old.Record.Status.Move.Invocations = []v1alpha1.MovedInvocation{{ID: "inv", From: "dp_old", To: "dp_new"}}
	current := version("new", servingSince(time.Hour))
	seen := observe(current, old)
	seen.Desired.Record = current.Record
	seen.Current.URL = "http://new"
	seen.Current.Facts = current.Registrations[0].Facts
	seen.Deployment.Spec.Restate.MoveInvocations = &v1beta1.MoveInvocations{After: "1s"}
	seen.Answers.Invocations = map[string]InvocationsAnswer{
		"old": {Noted: []restate.Invocation{{ID: "inv", Pin: "dp_old", Status: restate.Suspended}}},
	}
	return seen
}

// reconcileRefusing carries out a plan in a world that refuses one action. It returns the actions that took effect.
func reconcileRefusing(seen Observed, refused string) (done []string, summary Summary) {
	plan := Decide(seen)
	failures := CarryOut(plan.Tasks, func(actions action.List) error {
		for _, next := range actions {
			if next.Describe() == refused {
				return apierrors.NewBadRequest("a policy refuses it")
			}
			done = append(done, next.Describe())
		}
		return nil
	})
	return done, Report(seen, plan, failures)
}

func TestInvocationsMoveOffAVersionWhoseWorkloadIsRefused(t *testing.T) {
	done, summary := reconcileRefusing(midMove(), "create ReplicaSet shop/old")

	if !slices.Contains(done, "resume 1 invocations") {
		t.Errorf("the invocation was not moved: %q", done)
	}
	if summary.Result.Class != result.Done || !strings.Contains(summary.Status.Versions[1].Warning, "a policy refuses it") {
		t.Errorf("the result is %+v and the versions are %+v, want Ready with a warning", summary.Result, summary.Status.Versions)
	}
	if len(summary.Events) != 1 || summary.Events[0].Reason != meta.VersionUpkeepFailed {
		t.Errorf("the events are %+v", summary.Events)
	}
}

func TestAFailedMoveIsAWarning(t *testing.T) {
	_, summary := reconcileRefusing(midMove(), "resume 1 invocations")

	if summary.Result.Class != result.Done || len(summary.Events) != 1 || summary.Events[0].Reason != meta.MoveFailed {
		t.Errorf("the result is %+v and the events are %+v", summary.Result, summary.Events)
	}
}

func TestAVersionOfWhichNothingIsLeftIsToldOf(t *testing.T) {
	seen := midMove()
	seen.Deployment.Status.Versions = []v1beta1.VersionStatus{{Name: "gone", DeploymentID: "dp_gone", State: v1beta1.VersionDraining}}

	if done, _ := reconcileRefusing(seen, ""); !slices.Contains(done, "event "+string(meta.VersionLost)) {
		t.Errorf("it does: %q", done)
	}
}

func TestAVersionIsParkedWhileItsClustersDataIsKept(t *testing.T) {
	old := version("old", registered("old"), inState(v1beta1.VersionDraining))
	old.Registrations[0].ServerState = ServerRetained

	verdict := Drain{Versions: []OldVersion{oldVersion(observe(old), old)}, Now: now}.Decide()[0]
	if verdict.Action != Stop || verdict.HeldBy != meta.HeldByRetainedData {
		t.Errorf("got %+v", verdict)
	}
}

func TestNothingIsDoneToAVersionBeforeItsRecordIsWritten(t *testing.T) {
	done, _ := reconcileRefusing(midMove(), "patch RestateVersion shop/old")

	if slices.Contains(done, "resume 1 invocations") || slices.Contains(done, "create ReplicaSet shop/old") {
		t.Errorf("it went on: %q", done)
	}
	if !slices.Contains(done, "patch RestateVersion shop/new") {
		t.Errorf("the other version was held up: %q", done)
	}
}

func TestAFailedRestoreOfSettingsIsRetriedWithTheShortBackOff(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusServiceUnavailable} {
		err := &AdminError{Action: RestoreSettings{}, Err: &restate.RejectedError{Status: status}}
		failure := Failure{Task: Task{Purpose: ForRouting}, Err: err}

		got := Report(observe(version("new")), Plan{}, []Failure{failure}).Result

		if got.Class != result.Fault || got.Reason != meta.AdminCallRejected || got.After != 0 {
			t.Errorf("after %d the result is %+v, want a fault with no delay of its own", status, got)
		}
	}
}
