package remote

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/controllers/remote/target"
	"github.com/restate-gitops/restate-operator/internal/metrics"
)

// Directory holds the controllers that run, by the names of their RemoteOperators.
type Directory struct {
	runners sync.Map
	// kindLocks keeps two controllers from ever running for one kind. It has a mutex for each, so that a
	// controller which is slow to stop or to fill its caches holds up no other kind.
	kindLocks sync.Map
}

func (d *Directory) runner(name string) *target.Runner {
	stored, _ := d.runners.Load(name)
	runner, _ := stored.(*target.Runner)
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
	if runner := d.runner(name); runner != nil {
		runner.Stop()
		d.runners.CompareAndDelete(name, runner)
	}
}

// replace stops the controllers that have a name or a kind, and starts another in their place.
func (d *Directory) replace(name string, kind schema.GroupKind, start func() (*target.Runner, error)) error {
	stored, _ := d.kindLocks.LoadOrStore(kind, &sync.Mutex{})
	lock := stored.(*sync.Mutex)
	lock.Lock()
	defer lock.Unlock()
	for other, runner := range d.runners.Range {
		if other == name || runner.(*target.Runner).Target() == kind {
			d.stop(other.(string))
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
