// Package frame runs every kind through the same pass: stale-cache check, suspension, finalizer,
// the controller's own work or its deletion, then status, events and metrics.
package frame

import (
	"context"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// staleRecheck backs up the wake that comes when a cache catches up.
const staleRecheck = 30 * time.Second

// Object is a kind that the frame can reconcile.
type Object interface {
	conditions.Setter
	CommonStatus() *meta.Status
}

// Controller is what a kind does itself. Its methods change the pass's object only in its status.
type Controller[T Object] interface {
	// Reconcile moves the world towards the spec.
	Reconcile(ctx context.Context, pass *Pass[T]) (outcome.Outcome, error)
	// Finalize prepares the object's deletion, which a Done outcome lets finish.
	Finalize(ctx context.Context, pass *Pass[T]) (outcome.Outcome, error)
	// Forget drops what is held in memory for an object that is gone or left alone.
	Forget(key types.NamespacedName)
}

// SuspensionReporter is a Controller with something to say about a suspended object.
type SuspensionReporter[T Object] interface {
	// ReportSuspended may change status, and nothing else.
	ReportSuspended(pass *Pass[T])
}

// Guest is a Controller of another project's kind. Its objects are unstructured, others may write
// their status too, and their deletion need not be held.
type Guest[T Object] interface {
	Controller[T]
	// Load gives a cached object the form that the frame works on.
	Load(cached client.Object) T
	// WriteStatus sends what the pass has changed in status, if anything, through the pass's Writer.
	WriteStatus(ctx context.Context, pass *Pass[T]) error
}

// Reconcile runs one pass.
func (f *Frame[T]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key := request.NamespacedName
	if !f.writes.EnsureReady(key) && f.waitForCaches {
		metrics.StaleSyncSkips.WithLabelValues(f.name).Inc()
		return reconcile.Result{RequeueAfter: staleRecheck}, nil
	}
	cached := f.Cache.Lookup(f.kind, key)
	if cached == nil || f.ignores(cached) {
		f.forget(key)
		return reconcile.Result{}, nil
	}

	// A stopping operator lets the pass finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), passTimeout)
	defer cancel()
	stored := f.load(cached)
	pass := f.begin(stored)
	defer func() { metrics.ReconcileDuration.WithLabelValues(f.name).Observe(time.Since(pass.Now).Seconds()) }()

	result := f.run(ctx, pass)
	if stored.GetDeletionTimestamp() != nil && result.Class == outcome.Done {
		result = f.release(ctx, pass, result)
	}
	return f.report(ctx, pass, result), nil
}

func (f *Frame[T]) run(ctx context.Context, pass *Pass[T]) outcome.Outcome {
	object := pass.Object
	deleting := object.GetDeletionTimestamp() != nil
	if deleting && f.guest == nil && !slices.ContainsFunc(object.GetFinalizers(), f.isOurFinalizer) {
		return outcome.Defer()
	}
	if meta.Suspended(object) {
		return f.suspend(pass)
	}
	if rivalry := pass.memory.rival.check(object, pass.Now); rivalry.Objects() {
		f.controller.Forget(pass.Key)
		return rivalry
	}
	if cause := watch.Unreadable(object); cause != "" {
		return outcome.Stall(meta.InvalidSpec, "The spec holds a value that cannot be read: %s. Correct it", cause)
	}
	if deleting {
		if !pass.memory.deletionAnnounced {
			pass.memory.deletionAnnounced = true
			pass.Note(meta.DeleteRequested, "Deleting %s", object.GetName())
		}
		return classify(f.controller.Finalize(ctx, pass))
	}
	lacking := slices.DeleteFunc(slices.Clone(f.finalizers), func(name string) bool { return slices.Contains(object.GetFinalizers(), name) })
	if len(lacking) > 0 {
		if added := f.setFinalizers(ctx, pass, append(object.GetFinalizers(), lacking...)); added.Objects() {
			return added
		}
	}
	return classify(f.controller.Reconcile(ctx, pass))
}

func (f *Frame[T]) suspend(pass *Pass[T]) outcome.Outcome {
	f.controller.Forget(pass.Key)
	// Whatever is edited meanwhile is compared afresh on resuming.
	f.applier.Forget(pass.Key)
	markSuspended(pass.Object)
	if reporter, ok := f.controller.(SuspensionReporter[T]); ok {
		reporter.ReportSuspended(pass)
	}
	return outcome.Outcome{}
}

func (f *Frame[T]) load(cached client.Object) T {
	if f.guest != nil {
		return f.guest.Load(cached)
	}
	return cached.(T)
}

func (f *Frame[T]) isOurFinalizer(name string) bool {
	return slices.Contains(f.finalizers, name) || slices.Contains(f.Released, name)
}

func (f *Frame[T]) ignores(object client.Object) bool { return f.Ignore != nil && f.Ignore(object) }

func (f *Frame[T]) forget(key types.NamespacedName) {
	if _, known := f.memories.LoadAndDelete(key); !known {
		return
	}
	f.controller.Forget(key)
	f.applier.Forget(key)
	f.writes.Clear(key)
	metrics.Forget(f.name, key.Namespace, key.Name)
}
