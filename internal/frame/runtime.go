package frame

import (
	"context"
	"strings"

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

// Runtime supplies work queues and their workers. It is controller-runtime, except in the simulation.
type Runtime interface {
	// NewWorkers returns workers that call a reconciler for each object in their queue. They pass the
	// queue to fill when they start.
	NewWorkers(kind string, count int, reconciler reconcile.Reconciler, fill func(Queue)) (manager.Runnable, error)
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
	kind string, count int, reconciler reconcile.Reconciler, fill func(Queue),
) (manager.Runnable, error) {
	logger := m.GetLogger().WithValues("kind", kind)
	workers, err := controller.NewUnmanaged(strings.ToLower(kind), controller.Options{
		// The controller of a RemoteOperator has the same name each time that it restarts.
		SkipNameValidation:      new(true),
		Reconciler:              reconciler,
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
