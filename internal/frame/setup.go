package frame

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
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/consistency"
	"github.com/restate-gitops/restate-operator/internal/events"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/scheme"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// Process is what all controllers of one operator share.
type Process struct {
	Runtime Runtime
	// Client reads and writes the API server, with no cache.
	Client client.WithWatch
	Events *events.Recorder
	// Namespace is the operator's own.
	Namespace string
	// Watched are the namespaces to act in. None means all.
	Watched []string
	Workers int
	// WaitsForCaches says whether a kind's passes wait until the caches show their own writes.
	WaitsForCaches func(kind string) bool
	// LastPass is when the latest pass of any kind began.
	LastPass atomic.Pointer[time.Time]
}

// Frame runs one kind.
type Frame[T Object] struct {
	Cache *watch.Cache
	// Ignore, if set, names objects that are outside this operator's scope.
	Ignore func(client.Object) bool
	// Released are finalizers that a deletion removes, although they are no longer added.
	Released []string

	process *Process
	empty   client.Object
	kind    schema.GroupVersionKind
	// name is the kind in logs and metrics.
	name       string
	finalizers []string
	controller Controller[T]
	// guest is the controller again, if it is one.
	guest         Guest[T]
	applier       *apply.Applier
	writes        *consistency.Store
	waitForCaches bool
	memories      sync.Map
	// queue is nil until this process leads.
	queue atomic.Pointer[Queue]
}

// New returns the frame for one of our kinds. Its caches live as long as ctx.
func New[T Object](ctx context.Context, process *Process, empty T, finalizer string) *Frame[T] {
	return newFrame[T](ctx, process, empty, scheme.KindOf(empty).Kind, []string{finalizer})
}

// NewForGuest is New for a Guest's kind.
func NewForGuest[T Object](ctx context.Context, process *Process, kind schema.GroupVersionKind, finalizers []string) *Frame[T] {
	return newFrame[T](ctx, process, watch.Unstructured(kind), kind.GroupKind().String(), finalizers)
}

func newFrame[T Object](ctx context.Context, process *Process, empty client.Object, name string, finalizers []string) *Frame[T] {
	f := &Frame[T]{process: process, empty: empty, kind: scheme.KindOf(empty), name: name, finalizers: finalizers}
	f.waitForCaches = process.WaitsForCaches(name)
	f.Cache = watch.New(ctx, process.Client, watch.Listener{Wake: f.Wake, Advanced: func() { f.writes.Advanced() }})
	f.writes = consistency.NewStore(f.Cache, f.Wake)
	f.applier = apply.New(process.Client, f.Cache, f.writes)
	return f
}

// Wake asks for a pass of an object.
func (f *Frame[T]) Wake(key types.NamespacedName) {
	if queue := f.queue.Load(); queue != nil {
		(*queue).Add(key)
	}
}

// Start fills the caches, on a standby too, and runs the controller once this process leads.
// own describes the kind's own objects, apart from what the frame knows itself.
func (f *Frame[T]) Start(ctx context.Context, c Controller[T], own watch.Source, others ...watch.Source) error {
	own.Matters = func(before, after client.Object) bool {
		return watch.SpecOrMetadataChanged(before, after) || (signed(before.(T)) && !signed(after.(T)))
	}
	runner, err := f.prepare(ctx, c, own, others)
	if err != nil {
		return err
	}
	return f.process.Runtime.Add(runner)
}

// Host fills the caches, and returns the function that runs a guest until its context ends. Only a leader may call that.
func (f *Frame[T]) Host(ctx context.Context, guest Guest[T], own watch.Source, others ...watch.Source) (run func(context.Context), err error) {
	f.guest = guest
	runner, err := f.prepare(ctx, guest, own, others)
	return func(ctx context.Context) {
		if err := runner.Start(ctx); err != nil {
			log.FromContext(ctx).Error(err, "Stopped", "kind", f.name)
		}
		for key := range f.memories.Range {
			f.forget(key.(types.NamespacedName))
		}
	}, err
}

func (f *Frame[T]) prepare(ctx context.Context, c Controller[T], own watch.Source, others []watch.Source) (manager.Runnable, error) {
	f.controller = c
	related := own.Concerns
	own.Object = f.empty
	own.Concerns = func(object client.Object) (keys []types.NamespacedName) {
		if related != nil {
			keys = related(object)
		}
		return append(keys, client.ObjectKeyFromObject(object))
	}
	for _, watched := range append([]watch.Source{own}, others...) {
		if err := f.Cache.Watch(ctx, watched); err != nil {
			return nil, err
		}
	}
	metrics.OnScrape(f.Cache.Lifetime(), f.collect)
	metrics.StaleSyncSkips.WithLabelValues(f.name).Add(0)

	return f.process.Runtime.NewWorkers(f.name, f.process.Workers, f, f.lead)
}

// lead queues every object. Those that are settled go behind the others, and behind any that changes from now on.
func (f *Frame[T]) lead(queue Queue) {
	f.queue.Store(&queue)
	for _, cached := range f.Cache.Find(f.kind, "", "") {
		key := client.ObjectKeyFromObject(cached)
		if IsReady(f.load(cached)) && cached.GetDeletionTimestamp() == nil {
			queue.AddLast(key)
		} else {
			queue.Add(key)
		}
	}
}

func (f *Frame[T]) collect(gauge metrics.Gauge) {
	for _, cached := range f.Cache.Find(f.kind, "", "") {
		if f.ignores(cached) {
			continue
		}
		object, labels := f.load(cached), []string{f.name, cached.GetNamespace(), cached.GetName()}
		gauge(metrics.Ready, metrics.Bool(IsReady(object)), labels...)
		gauge(metrics.Stalled, metrics.Bool(conditions.IsTrue(object, meta.StalledCondition)), labels...)
		gauge(metrics.Suspended, metrics.Bool(meta.Suspended(object)), labels...)
	}
	gauge(metrics.StaleCache, f.writes.LongestWait().Seconds(), f.name)
	f.Cache.Positions(func(resource schema.GroupVersionResource, namespace, resourceVersion string) {
		if position, err := strconv.ParseFloat(resourceVersion, 64); err == nil {
			gauge(metrics.StoreVersion, position, f.name, namespace, resource.Group, resource.Version, resource.Resource)
		}
	})
}
