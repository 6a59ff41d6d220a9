package reconciler

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// ReconcileFunc reconciles one object. It returns when to do so again, and the fault that it has ended in, if any.
type ReconcileFunc func(ctx context.Context, key types.NamespacedName) (time.Duration, error)

// Runtime supplies work queues and their workers. It is controller-runtime, except in the simulation.
type Runtime interface {
	// NewWorkers returns workers that reconcile each object in their queue. When they start, they
	// call fill with that queue.
	NewWorkers(kind string, count int, reconcileOne ReconcileFunc, fill func(Queue)) (manager.Runnable, error)
	// Add starts workers once this process is the leader.
	Add(workers manager.Runnable) error
	// GetConfig returns the operator's own access to the API server.
	GetConfig() *rest.Config
}

// Queue holds the objects that are due for a reconcile.
type Queue interface {
	Add(key types.NamespacedName)
	// AddLast puts an object behind all that Add has queued, or will queue.
	AddLast(key types.NamespacedName)
}

// ManagerRuntime is the Runtime of a controller-runtime manager.
type ManagerRuntime struct{ manager.Manager }

// NewWorkers returns a controller with a priority queue.
func (m ManagerRuntime) NewWorkers(
	kind string, count int, reconcileOne ReconcileFunc, fill func(Queue),
) (manager.Runnable, error) {
	logger := m.GetLogger().WithValues("kind", kind)
	adapted := &adapter{reconcileOne: reconcileOne}
	workers, err := controller.NewUnmanaged(strings.ToLower(kind), controller.Options{
		// The controller of a RemoteOperator has the same name each time that it restarts.
		SkipNameValidation:      new(true),
		Reconciler:              adapted,
		RateLimiter:             adapted,
		MaxConcurrentReconciles: count,
		UsePriorityQueue:        new(true),
		Logger:                  logger,
		LogConstructor: func(request *reconcile.Request) logr.Logger {
			if request == nil {
				return logger
			}
			return logger.WithValues("namespace", request.Namespace, "name", request.Name)
		},
	})
	if err != nil {
		return nil, err
	}
	start := func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		fill(priorityQueue{queue.(priorityqueue.PriorityQueue[reconcile.Request])})
		return nil
	}
	return workers, workers.Watch(source.Func(start))
}

// adapter returns each fault to controller-runtime as an error, so that its own metrics count it.
// After an error, controller-runtime ignores RequeueAfter and asks its rate limiter for the delay. The
// adapter is therefore also the rate limiter, and answers with the delay that the reconcile asked for.
type adapter struct {
	reconcileOne ReconcileFunc
	// delays holds the delay of each failed request, from the end of Reconcile until When is called.
	delays sync.Map
}

func (a *adapter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	delay, err := a.reconcileOne(ctx, request.NamespacedName)
	if err != nil {
		a.delays.Store(request, delay)
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: delay}, nil
}

func (a *adapter) When(request reconcile.Request) time.Duration {
	if delay, failed := a.delays.LoadAndDelete(request); failed {
		return delay.(time.Duration)
	}
	// Only a reconcile that has panicked fails without leaving a delay.
	return faultBackoff.Max
}

func (*adapter) Forget(reconcile.Request) {}

func (*adapter) NumRequeues(reconcile.Request) int { return 0 }

type priorityQueue struct {
	requests priorityqueue.PriorityQueue[reconcile.Request]
}

func (q priorityQueue) Add(key types.NamespacedName) {
	q.requests.Add(reconcile.Request{NamespacedName: key})
}

func (q priorityQueue) AddLast(key types.NamespacedName) {
	options := priorityqueue.AddOpts{Priority: new(handler.LowPriority)}
	q.requests.AddWithOpts(options, reconcile.Request{NamespacedName: key})
}
