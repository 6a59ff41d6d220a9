package reconciler

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
)

// Shared is what all controllers of one operator share.
type Shared struct {
	Runtime Runtime
	// Client reads and writes the API server, with no cache.
	Client client.WithWatch
	Events *events.Recorder
	// Namespace is the operator's own.
	Namespace string
	// Watched are the namespaces to act in. None means all.
	Watched []string
	Workers int
	// Uninherited are the keys that controllers do not see on the objects of our own kinds.
	Uninherited inherit.Excluded
	// WaitsForCaches says whether a kind's reconciles wait until the caches show their own writes.
	WaitsForCaches func(kind string) bool
	// LastReconcile is when the latest reconcile of any kind began.
	LastReconcile atomic.Pointer[time.Time]
}

// Reconciler runs the controller of one kind.
type Reconciler[T Object] struct {
	Cache *cache.Cache
	// Ignore, if set, names objects that are outside this operator's scope.
	Ignore func(client.Object) bool
	// Released are finalizers that a deletion removes, although they are no longer added.
	Released []string

	shared *Shared
	empty  client.Object
	kind   schema.GroupVersionKind
	// name is the kind in logs and metrics.
	name       string
	finalizers []string
	controller Controller[T]
	// dynamic is the controller again, if it is a DynamicController.
	dynamic DynamicController[T]
	// standIns is the controller again, if it is a StandInController.
	standIns      StandInController[T]
	applier       *apply.Applier
	writes        *cache.Writes
	waitForCaches bool
	memories      sync.Map
	// queue is nil until this process leads.
	queue atomic.Pointer[Queue]
}

// New returns the reconciler of one of our kinds. Its caches live as long as ctx.
func New[T Object](ctx context.Context, shared *Shared, empty T, finalizer string) *Reconciler[T] {
	return newReconciler[T](ctx, shared, empty, scheme.KindOf(empty).Kind, []string{finalizer})
}

// NewDynamic is New for the kind of a DynamicController.
func NewDynamic[T Object](
	ctx context.Context, shared *Shared, kind schema.GroupVersionKind, finalizers []string,
) *Reconciler[T] {
	return newReconciler[T](ctx, shared, cache.Unstructured(kind), kind.GroupKind().String(), finalizers)
}

func newReconciler[T Object](
	ctx context.Context, shared *Shared, empty client.Object, name string, finalizers []string,
) *Reconciler[T] {
	r := &Reconciler[T]{
		shared:        shared,
		empty:         empty,
		kind:          scheme.KindOf(empty),
		name:          name,
		finalizers:    finalizers,
		waitForCaches: shared.WaitsForCaches(name),
	}
	// The cache and r.writes need each other, so the listener looks r.writes up only when it is called.
	listener := cache.Listener{Enqueue: r.Enqueue, Advanced: func() { r.writes.Advanced() }}
	r.Cache = cache.New(ctx, shared.Client, listener)
	r.writes = cache.NewWrites(r.Cache, r.Enqueue)
	r.applier = apply.New(shared.Client, r.Cache, r.writes)
	return r
}

// Enqueue asks for a reconcile of an object.
func (r *Reconciler[T]) Enqueue(key types.NamespacedName) {
	if queue := r.queue.Load(); queue != nil {
		(*queue).Add(key)
	}
}

// Start fills the caches, on a standby too, and runs the controller once this process leads.
// own is the source of the reconciled kind. Start fills in its Object and its UpdatePredicate.
func (r *Reconciler[T]) Start(ctx context.Context, c Controller[T], own cache.Source, others ...cache.Source) error {
	own.UpdatePredicate = func(before, after client.Object) bool {
		overwritten := statusIsOurs(before.(T)) && !statusIsOurs(after.(T))
		return overwritten || cache.SpecOrMetadataChanged(before, after)
	}
	workers, err := r.prepare(ctx, c, own, others)
	if err != nil {
		return err
	}
	return r.shared.Runtime.Add(workers)
}

// StartDynamic fills the caches, and returns the function that runs the controller until its context
// ends. Only a leader may call that function.
func (r *Reconciler[T]) StartDynamic(
	ctx context.Context, c DynamicController[T], own cache.Source, others ...cache.Source,
) (run func(context.Context), err error) {
	r.dynamic = c
	workers, err := r.prepare(ctx, c, own, others)
	return func(ctx context.Context) {
		if err := workers.Start(ctx); err != nil {
			log.FromContext(ctx).Error(err, "Stopped", "kind", r.name)
		}
		for key := range r.memories.Range {
			r.forget(key.(types.NamespacedName))
		}
	}, err
}

func (r *Reconciler[T]) prepare(
	ctx context.Context, c Controller[T], own cache.Source, others []cache.Source,
) (manager.Runnable, error) {
	r.controller = c
	r.standIns, _ = c.(StandInController[T])
	related := own.MapFunc
	own.Object = r.empty
	own.MapFunc = func(object client.Object) (keys []types.NamespacedName) {
		if related != nil {
			keys = related(object)
		}
		return append(keys, client.ObjectKeyFromObject(object))
	}
	for _, source := range append([]cache.Source{own}, others...) {
		if err := r.Cache.Watch(ctx, source); err != nil {
			return nil, err
		}
	}
	metrics.OnScrape(r.Cache.Lifetime(), r.collect)
	metrics.StaleSyncSkips.WithLabelValues(r.name).Add(0)
	return r.shared.Runtime.NewWorkers(r.name, r.shared.Workers, r.Reconcile, r.enqueueAll)
}

// enqueueAll enqueues every object when this replica becomes the leader. Objects that are ready go last,
// since they seldom need anything.
func (r *Reconciler[T]) enqueueAll(queue Queue) {
	r.queue.Store(&queue)
	for _, object := range r.All() {
		key := client.ObjectKeyFromObject(object)
		if kube.IsReady(object) && object.GetDeletionTimestamp() == nil {
			queue.AddLast(key)
		} else {
			queue.Add(key)
		}
	}
}

func (r *Reconciler[T]) collect(gauge metrics.Gauge) {
	for _, object := range r.All() {
		labels := []string{r.name, object.GetNamespace(), object.GetName()}
		gauge(metrics.Ready, metrics.Bool(kube.IsReady(object)), labels...)
		gauge(metrics.Stalled, metrics.Bool(conditions.IsTrue(object, meta.StalledCondition)), labels...)
		gauge(metrics.Suspended, metrics.Bool(meta.Suspended(object)), labels...)
	}
	gauge(metrics.StaleCache, r.writes.LongestWait().Seconds(), r.name)
	r.Cache.Positions(func(resource schema.GroupVersionResource, namespace, resourceVersion string) {
		position, err := strconv.ParseFloat(resourceVersion, 64)
		if err == nil {
			labels := []string{r.name, namespace, resource.Group, resource.Version, resource.Resource}
			gauge(metrics.StoreVersion, position, labels...)
		}
	})
}
