// Package reconciler runs the steps that every kind's reconcile has in common. In order, they are the
// stale-cache check, suspension, the finalizer, the controller's own work or its deletion, and then
// status, events and metrics.
package reconciler

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// staleRecheck retries a skipped reconcile, in case the cache does not enqueue it when it catches up.
	staleRecheck = 30 * time.Second
	// reconcileTimeout ends a reconcile whose calls all hang.
	reconcileTimeout = 3 * time.Minute
)

// Object is a kind that can be reconciled.
type Object interface {
	conditions.Setter
	CommonStatus() *meta.Status
}

// Controller holds the logic that is particular to one kind. Its methods may change the status of the
// request's object, and no other part of it.
type Controller[T Object] interface {
	// Reconcile moves the world towards the spec.
	Reconcile(ctx context.Context, request *Request[T]) result.Result
	// Finalize cleans up before the object is deleted. A Done result removes the finalizer.
	Finalize(ctx context.Context, request *Request[T]) result.Result
	// Forget drops what is held in memory for an object that is deleted, suspended or ignored.
	Forget(key types.NamespacedName)
}

// SuspensionReporter is a Controller that adds to the status of a suspended object.
type SuspensionReporter[T Object] interface {
	// ReportSuspended may change status, and nothing else.
	ReportSuspended(request *Request[T])
}

// DynamicController is a Controller of a kind that is known only at run time. Its objects are
// unstructured, others may write their status too, and their deletion need not be held.
type DynamicController[T Object] interface {
	Controller[T]
	// Load converts a cached, unstructured object to T.
	Load(cached client.Object) T
	// WriteStatus sends what the reconcile has changed in status, if anything, through the request's Writer.
	WriteStatus(ctx context.Context, request *Request[T]) error
}

// Reconcile reconciles one object. It returns when to do so again, and the fault that it has ended in, if any.
func (r *Reconciler[T]) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	if !r.writes.EnsureReady(key) && r.waitForCaches {
		metrics.StaleSyncSkips.WithLabelValues(r.name).Inc()
		return staleRecheck, nil
	}
	object, isStandIn, exists := r.find(key)
	if !exists {
		r.forget(key)
		return 0, nil
	}

	// Shutdown does not cancel a reconcile, so that its writes are not cut off halfway.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcileTimeout)
	defer cancel()
	request := r.newRequest(object, isStandIn)
	defer func() {
		elapsed := time.Since(request.Now)
		metrics.ReconcileDuration.WithLabelValues(r.name).Observe(elapsed.Seconds())
	}()

	res := r.run(ctx, request)
	if object.GetDeletionTimestamp() != nil && res.Class == result.Done {
		res = r.removeFinalizers(ctx, request, res)
	}
	return r.report(ctx, request, res)
}

func (r *Reconciler[T]) run(ctx context.Context, request *Request[T]) result.Result {
	object := request.Object
	deleting := object.GetDeletionTimestamp() != nil
	if request.IsStandIn {
		return r.controller.Finalize(ctx, request)
	}
	if r.dynamic == nil && r.isReleased(object) {
		r.controller.Forget(request.Key)
		return result.KeepStatus()
	}
	if meta.Suspended(object) {
		r.suspend(request)
		return result.Result{}
	}
	conflict := request.memory.rustOperator.check(object, request.Now)
	if conflict.Blocks() {
		r.controller.Forget(request.Key)
		return conflict
	}
	if cause := cache.Unreadable(object); cause != "" {
		return result.Stall(meta.InvalidSpec, "The spec holds a value that cannot be read: %s. Correct it", cause)
	}

	if deleting {
		if !request.memory.deletionAnnounced {
			request.memory.deletionAnnounced = true
			request.Event(meta.DeleteRequested, "Deleting %s", object.GetName())
		}
		return r.controller.Finalize(ctx, request)
	}
	if added := r.addFinalizers(ctx, request); added.Blocks() {
		return added
	}
	return r.controller.Reconcile(ctx, request)
}

func (r *Reconciler[T]) suspend(request *Request[T]) {
	r.controller.Forget(request.Key)
	// People edit children during a suspension, so every child must be compared again when it ends.
	r.applier.Forget(request.Key)
	markSuspended(request.Object, request.Now)
	if reporter, ok := r.controller.(SuspensionReporter[T]); ok {
		reporter.ReportSuspended(request)
	}
}

func (r *Reconciler[T]) load(cached client.Object) T {
	if r.dynamic != nil {
		return r.dynamic.Load(cached)
	}
	return cached.(T)
}

func (r *Reconciler[T]) ignores(object client.Object) bool {
	return r.Ignore != nil && r.Ignore(object)
}

func (r *Reconciler[T]) forget(key types.NamespacedName) {
	if _, known := r.memories.LoadAndDelete(key); !known {
		return
	}
	r.controller.Forget(key)
	r.applier.Forget(key)
	r.writes.Clear(key)
	metrics.Forget(r.name, key.Namespace, key.Name)
}
