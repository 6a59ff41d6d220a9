package reconciler

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func TestAConditionsTimeMovesOnlyWithItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		object := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
		since := func(res result.Result) time.Duration {
			time.Sleep(time.Hour)
			mark(object, res, time.Now())
			return time.Since(conditions.GetLastTransitionTime(object, meta.ReadyCondition).Time)
		}
		got := []time.Duration{
			since(result.Wait("A", "100%% one")), since(result.Retry("B", "two")), since(result.Stall("C", "three")), since(result.Ready("D", "four")),
		}
		if want := []time.Duration{0, time.Hour, 2 * time.Hour, 0}; !slices.Equal(got, want) || len(object.Status.Conditions) != 1 {
			t.Errorf("got ages %v and %+v", got, object.Status.Conditions)
		}
	})
}

func TestTheRustOperatorIsWaitedOut(t *testing.T) {
	object, start := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Generation: 1}}, time.Now()
	var detector rustOperatorDetector
	reconcile := func(at time.Duration, overwritten bool) result.Class {
		if overwritten {
			object.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: metav1.ConditionTrue}}
		}
		res := detector.check(object, start.Add(at))
		if res.Class != result.Unchanged {
			mark(object, result.First(res, result.Ready(meta.Reconciled, "")), start.Add(at))
			detector.recordStatus(object)
		}
		return res.Class
	}
	got := []result.Class{
		reconcile(0, true), reconcile(time.Second, true), reconcile(2*time.Second, true), reconcile(2*time.Minute, false),
		reconcile(6*time.Minute, false), reconcile(8*time.Minute, false),
	}
	want := []result.Class{result.Proceed, result.Stalled, result.Unchanged, result.Stalled, result.Stalled, result.Proceed}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
