package remote

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/metrics"
)

// targetRunner is the running controller of one RemoteOperator. It is a *target.Runner, except in tests.
type targetRunner interface {
	Target() schema.GroupKind
	Runs(operator *v1alpha1.RemoteOperator) bool
	DueForCheck(interval time.Duration) bool
	Report() (state v1alpha1.Health, lastError string, counts v1alpha1.TargetCounts)
	Finalizing() []string
	Stop()
	Release(ctx context.Context) error
}

// Directory holds the running controllers, by the names of their RemoteOperators.
type Directory struct {
	runners sync.Map
	// kindLocks keeps two controllers from ever running for one kind. It has a mutex for each, so that a
	// controller which is slow to stop or to fill its caches holds up no other kind.
	kindLocks sync.Map
}

func (d *Directory) runner(name string) targetRunner {
	stored, _ := d.runners.Load(name)
	runner, _ := stored.(targetRunner)
	return runner
}

// Health returns the health of a RemoteOperator's controller in this process.
func (d *Directory) Health(name string) v1alpha1.Health {
	runner := d.runner(name)
	if runner == nil {
		return v1alpha1.HealthNotStarted
	}
	health, _, _ := runner.Report()
	return health
}

// stop returns once the controller's last reconcile has ended.
func (d *Directory) stop(name string) {
	runner := d.runner(name)
	if runner != nil {
		d.stopRunner(name, runner)
	}
}

// stopRunner keeps the controller listed until it has stopped, so that replace finds it and waits for it too.
func (d *Directory) stopRunner(name string, runner targetRunner) {
	runner.Stop()
	d.runners.CompareAndDelete(name, runner)
}

// replace stops the controllers that have the given name or kind, and starts another in their place.
func (d *Directory) replace(name string, kind schema.GroupKind, start func() (targetRunner, error)) error {
	stored, _ := d.kindLocks.LoadOrStore(kind, &sync.Mutex{})
	lock := stored.(*sync.Mutex)
	lock.Lock()
	defer lock.Unlock()
	for other, listed := range d.runners.Range {
		runner := listed.(targetRunner)
		if other == name || runner.Target() == kind {
			// A second lookup by name could find a successor that reconciles another kind.
			d.stopRunner(other.(string), runner)
		}
	}
	runner, err := start()
	if err == nil {
		d.runners.Store(name, runner)
	}
	return err
}

func (d *Directory) collect(gauge metrics.Gauge) {
	for name := range d.runners.Range {
		gauge(metrics.RemoteDegraded, metrics.Bool(d.Health(name.(string)) == v1alpha1.Degraded), name.(string))
	}
}
