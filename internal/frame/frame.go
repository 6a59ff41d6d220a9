// Package frame runs every kind through the same pass: stale-cache check, suspension, finalizer,
// the controller's own work or its deletion, then status, events and metrics.
package frame

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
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

// Reconcile runs one pass.
func (f *Frame[T]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key := request.NamespacedName
	if !f.writes.EnsureReady(key) && f.waitForCaches {
		metrics.StaleSyncSkips.WithLabelValues(f.kind.Kind).Inc()
		return reconcile.Result{RequeueAfter: staleRecheck}, nil
	}
	stored, found := f.Cache.Lookup(f.kind, key).(T)
	if !found || f.ignores(stored) {
		f.forget(key)
		return reconcile.Result{}, nil
	}

	// A stopping operator lets the pass finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), passTimeout)
	defer cancel()
	pass := f.begin(stored)
	defer func() { metrics.ReconcileDuration.WithLabelValues(f.kind.Kind).Observe(time.Since(pass.Now).Seconds()) }()

	result := f.run(ctx, pass)
	if stored.GetDeletionTimestamp() != nil && result.Class == outcome.Done {
		result = f.release(ctx, pass)
	}
	return f.report(ctx, pass, result), nil
}

func (f *Frame[T]) run(ctx context.Context, pass *Pass[T]) outcome.Outcome {
	object := pass.Object
	deleting := object.GetDeletionTimestamp() != nil
	if deleting && !controllerutil.ContainsFinalizer(object, f.finalizer) {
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
	if !controllerutil.ContainsFinalizer(object, f.finalizer) {
		if added := f.setFinalizers(ctx, pass, append(object.GetFinalizers(), f.finalizer)); added.Objects() {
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

func (f *Frame[T]) ignores(object client.Object) bool { return f.Ignore != nil && f.Ignore(object) }

func (f *Frame[T]) forget(key types.NamespacedName) {
	if _, known := f.memories.LoadAndDelete(key); !known {
		return
	}
	f.controller.Forget(key)
	f.applier.Forget(key)
	f.writes.Clear(key)
	metrics.Forget(f.kind.Kind, key.Namespace, key.Name)
}
