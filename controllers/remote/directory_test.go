package remote

import (
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

var (
	storeKind = schema.GroupKind{Group: "demo.test", Kind: "Store"}
	queueKind = schema.GroupKind{Group: "demo.test", Kind: "Queue"}
)

// fakeRunner is a healthy controller whose Stop returns once lastReconcile is closed.
type fakeRunner struct {
	targetRunner
	kind          schema.GroupKind
	lastReconcile chan struct{}
}

func busyRunner(kind schema.GroupKind) *fakeRunner {
	return &fakeRunner{kind: kind, lastReconcile: make(chan struct{})}
}

func idleRunner(kind schema.GroupKind) *fakeRunner {
	runner := busyRunner(kind)
	close(runner.lastReconcile)
	return runner
}

func (f *fakeRunner) Target() schema.GroupKind { return f.kind }

func (f *fakeRunner) Stop() { <-f.lastReconcile }

func (f *fakeRunner) Report() (v1alpha1.Health, string, v1alpha1.TargetCounts) {
	return v1alpha1.Healthy, "", v1alpha1.TargetCounts{}
}

func startRunner(t *testing.T, d *Directory, name string, runner *fakeRunner) {
	t.Helper()
	if err := d.replace(name, runner.kind, func() (targetRunner, error) { return runner, nil }); err != nil {
		t.Error(err)
	}
}

// If the kinds share a mutex, this test hangs until go test times out, because synctest cannot see a goroutine
// that waits for a mutex as blocked.
func TestSlowControllerHoldsUpNoOtherKind(t *testing.T) {
	for name, operation := range map[string]func(*testing.T, *Directory, *fakeRunner){
		"while it stops": func(t *testing.T, d *Directory, slow *fakeRunner) {
			startRunner(t, d, "stores", slow)
			d.stop("stores")
		},
		"while it restarts": func(t *testing.T, d *Directory, slow *fakeRunner) {
			startRunner(t, d, "stores", slow)
			startRunner(t, d, "stores", idleRunner(storeKind))
		},
		"while it fills its caches": func(t *testing.T, d *Directory, slow *fakeRunner) {
			err := d.replace("stores", storeKind, func() (targetRunner, error) {
				<-slow.lastReconcile
				return slow, nil
			})
			if err != nil {
				t.Error(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, slow := &Directory{}, busyRunner(storeKind)
				defer close(slow.lastReconcile)
				ended := make(chan struct{})
				go func() {
					operation(t, d, slow)
					close(ended)
				}()
				synctest.Wait()

				startRunner(t, d, "queues", idleRunner(queueKind))
				restarted := idleRunner(queueKind)
				startRunner(t, d, "queues", restarted)
				if d.runner("queues") != restarted || d.Health("queues") != v1alpha1.Healthy {
					t.Error("the other kind's controller was not restarted")
				}
				d.stop("queues")
				if health := d.Health("queues"); health != v1alpha1.HealthNotStarted {
					t.Errorf("the other kind's controller is %s after its stop", health)
				}

				select {
				case <-ended:
					t.Error("the slow controller was not waited for")
				default:
				}
			})
		})
	}
}

func TestControllerStartsOnlyAfterTheLastOfItsKindHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, old, successor := &Directory{}, busyRunner(storeKind), idleRunner(storeKind)
		startRunner(t, d, "old", old)
		go d.stop("old")
		synctest.Wait()

		go startRunner(t, d, "new", successor)
		synctest.Wait()
		if d.runner("new") != nil {
			t.Error("two controllers run for one kind")
		}

		close(old.lastReconcile)
		synctest.Wait()
		if d.runner("old") != nil || d.runner("new") != successor {
			t.Error("the new controller has not replaced the old one")
		}
	})
}
