package frame

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

func TestAConditionsTimeMovesOnlyWithItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		object := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
		since := func(result outcome.Outcome) time.Duration {
			time.Sleep(time.Hour)
			mark(object, result)
			return time.Since(conditions.GetLastTransitionTime(object, meta.ReadyCondition).Time)
		}
		got := []time.Duration{
			since(outcome.Wait("A", "100%% one")), since(outcome.Fail("B", "two")), since(outcome.Stall("C", "three")), since(outcome.Finish("D", "four")),
		}
		if want := []time.Duration{0, time.Hour, 2 * time.Hour, 0}; !slices.Equal(got, want) || len(object.Status.Conditions) != 1 {
			t.Errorf("got ages %v and %+v", got, object.Status.Conditions)
		}
	})
}

func TestARivalIsWaitedOut(t *testing.T) {
	object, start := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Generation: 1}}, time.Now()
	var rival rivalry
	pass := func(at time.Duration, overwritten bool) outcome.Class {
		if overwritten {
			object.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: metav1.ConditionTrue}}
		}
		result := rival.check(object, start.Add(at))
		if result.Class != outcome.Undecided {
			mark(object, outcome.First(result, outcome.Finish(meta.Reconciled, "")))
			rival.stored(object)
		}
		return result.Class
	}
	got := []outcome.Class{
		pass(0, true), pass(time.Second, true), pass(2*time.Second, true), pass(2*time.Minute, false),
		pass(6*time.Minute, false), pass(8*time.Minute, false),
	}
	want := []outcome.Class{outcome.Proceed, outcome.Stalled, outcome.Undecided, outcome.Stalled, outcome.Stalled, outcome.Proceed}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
