package reconciler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// silentManager has the one method of a manager that NewWorkers calls.
type silentManager struct{ manager.Manager }

func (silentManager) GetLogger() logr.Logger { return logr.Discard() }

// outcome is how one reconcile ends.
type outcome struct {
	delay  time.Duration
	err    error
	panics bool
}

var errFault = errors.New("a fault")

// These run controller-runtime's own controller, so that an upgrade which changes how it asks the rate
// limiter fails here.
func TestTheNextReconcileComesWhenTheLastAskedForIt(t *testing.T) {
	tests := map[string]struct {
		outcomes []outcome
		// want holds the time of each reconcile. The last one succeeds, and asks for no other.
		want []time.Duration
	}{
		"a success without a delay is the last": {want: []time.Duration{0}},
		"a success is requeued after its delay": {
			outcomes: []outcome{{delay: time.Hour}},
			want:     []time.Duration{0, time.Hour},
		},
		"each fault is retried after its own delay, and after no back-off of controller-runtime": {
			outcomes: []outcome{{delay: 7 * time.Second, err: errFault}, {delay: time.Second, err: errFault}},
			want:     []time.Duration{0, 7 * time.Second, 8 * time.Second},
		},
		"a panic is retried after the longest back-off, and not after an earlier fault's delay": {
			outcomes: []outcome{{delay: time.Second, err: errFault}, {panics: true}},
			want:     []time.Duration{0, time.Second, time.Second + faultBackoff.Max},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := timesOfReconciles(t, test.outcomes); !slices.Equal(got, test.want) {
					t.Errorf("reconciled at %v, want %v", got, test.want)
				}
			})
		})
	}
}

// timesOfReconciles enqueues one object, ends its reconciles with the outcomes in turn, and lets two hours pass.
func timesOfReconciles(t *testing.T, outcomes []outcome) []time.Duration {
	t.Helper()
	var mu sync.Mutex
	var times []time.Duration
	start := time.Now()
	reconcileOne := func(context.Context, types.NamespacedName) (time.Duration, error) {
		mu.Lock()
		defer mu.Unlock()
		var next outcome
		if len(times) < len(outcomes) {
			next = outcomes[len(times)]
		}
		times = append(times, time.Since(start))
		if next.panics {
			panic("a bug")
		}
		return next.delay, next.err
	}
	fill := func(queue Queue) { queue.Add(types.NamespacedName{Name: "prod"}) }
	workers, err := ManagerRuntime{silentManager{}}.NewWorkers("Widget", 1, reconcileOne, fill)
	if err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
	defer cancel()
	if err := workers.Start(ctx); err != nil {
		t.Fatal(err)
	}
	return times
}

func TestTheAdapterReturnsEachFaultAndKeepsItsDelayApart(t *testing.T) {
	delays := map[string]time.Duration{"a": time.Second, "b": time.Hour}
	adapted := &adapter{reconcileOne: func(_ context.Context, key types.NamespacedName) (time.Duration, error) {
		return delays[key.Name], errFault
	}}
	requestFor := func(name string) reconcile.Request {
		return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
	}

	for name := range delays {
		// controller-runtime logs a warning if a result comes with an error.
		if res, err := adapted.Reconcile(t.Context(), requestFor(name)); !res.IsZero() || !errors.Is(err, errFault) {
			t.Errorf("%s: got %+v and %v", name, res, err)
		}
	}
	for name, want := range delays {
		if got := adapted.When(requestFor(name)); got != want {
			t.Errorf("%s: got a delay of %v, want %v", name, got, want)
		}
	}
}
