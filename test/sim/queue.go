package sim

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/restate-gitops/restate-operator/internal/reconciler"
)

// pickUpDelay lets all that enqueues an object at one instant count once, whichever goroutine is first.
const pickUpDelay = 100 * time.Microsecond

// runtime stands in for controller-runtime, whose workers would start in an order that no seed decides.
type runtime struct {
	world    *world
	lifetime context.Context //nolint:containedctx // It is the life of the simulated process.
}

func (r *runtime) GetConfig() *rest.Config { return nil }

func (r *runtime) Add(workers manager.Runnable) error { return workers.Start(r.lifetime) }

func (r *runtime) NewWorkers(
	kind string, _ int, reconcile reconciler.ReconcileFunc, fill func(reconciler.Queue),
) (manager.Runnable, error) {
	return manager.RunnableFunc(func(context.Context) error {
		fill(&queue{runtime: r, kind: kind, run: reconcile, items: map[types.NamespacedName]*item{}})
		return nil
	}), nil
}

// queue reconciles an object only when it was enqueued or its timer is due. As in controller-runtime's
// priority queue, an object is queued once, for the earliest time that was asked for.
type queue struct {
	*runtime
	kind string
	run  reconciler.ReconcileFunc

	mu    sync.Mutex
	items map[types.NamespacedName]*item
}

type item struct {
	// due is zero while the object is not queued.
	due     time.Time
	running bool
}

func (q *queue) Add(key types.NamespacedName) { q.addAfter(key, 0) }

func (q *queue) AddLast(key types.NamespacedName) { q.addAfter(key, time.Millisecond) }

func (q *queue) addAfter(key types.NamespacedName, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.items[key] == nil {
		q.items[key] = &item{}
	}
	delay += pickUpDelay
	if queued, due := q.items[key], time.Now().Add(delay); queued.due.IsZero() || due.Before(queued.due) {
		queued.due = due
		q.world.engine.After(delay, q.topic(key), func() { q.startIfDue(key) })
	}
}

func (q *queue) topic(key types.NamespacedName) string { return "reconcile " + q.kind + " " + key.Name }

func (q *queue) startIfDue(key types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queued := q.items[key]
	if q.lifetime.Err() != nil || queued.running || queued.due.IsZero() || queued.due.After(time.Now()) {
		return
	}
	queued.due, queued.running = time.Time{}, true
	go func() {
		next, panicked := q.reconcile(key)
		q.world.engine.After(0, q.topic(key), func() { q.finish(key, next, panicked) })
	}()
}

func (q *queue) reconcile(key types.NamespacedName) (next time.Duration, panicked string) {
	defer func() {
		if cause := recover(); cause != nil {
			panicked = fmt.Sprint(cause, "\n", string(debug.Stack()))
		}
	}()
	next, _ = q.run(q.lifetime, key)
	return next, ""
}

func (q *queue) finish(key types.NamespacedName, next time.Duration, panicked string) {
	if panicked != "" {
		q.world.failf(NoPanic, "%s: %s", q.topic(key), panicked)
	}
	q.world.noteReconcile(q.topic(key))
	q.mu.Lock()
	q.items[key].running = false
	q.mu.Unlock()

	if next > 0 {
		q.addAfter(key, next)
	}
	q.startIfDue(key)
}
