package frame

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backoff"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

const (
	// conflictsTolerated is how many passes in a row may lose a race before it is reported.
	conflictsTolerated = 6

	kubeError      = "KubeError"
	finalizerError = "FinalizerError"
)

var faultBackoff = backoff.Exponential{First: 250 * time.Millisecond, Max: time.Minute}

// lostRace is a fault that a fresh look is likely to cure.
const lostRace = "lost race"

// classify gives an error its class.
func classify(result outcome.Outcome, err error) outcome.Outcome {
	if err == nil {
		return result
	}
	failed := classOf(err)
	if failed.Class == outcome.Fault {
		return failed
	}
	// Nothing retries it, so the pass's own timers must survive.
	return failed.Within(result.After)
}

func classOf(err error) outcome.Outcome {
	if carried, ok := outcome.Of(err); ok {
		return carried
	}
	result := outcome.Fail(meta.FailedReconcile, "%v", err)
	result.ErrorName = kubeError
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err),
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		result.ErrorName = lostRace
	case errors.Is(err, watch.ErrNotInstalled):
		return outcome.Wait(meta.APINotInstalled, "%v. Install it, and the operator goes on by itself", err).
			Within(watch.RecheckInterval)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		result.Class, result.Reason = outcome.Stalled, meta.ChildRejected
		// Admission webhooks answer with these codes too, and may change their mind.
		result = result.Within(faultBackoff.Max)
	}
	return result
}

// report writes status, then events and metrics, and schedules the next pass.
func (f *Frame[T]) report(ctx context.Context, pass *Pass[T], result outcome.Outcome) reconcile.Result {
	if result.ErrorName == lostRace {
		result.ErrorName = kubeError
		if pass.memory.faults < conflictsTolerated {
			return reconcile.Result{RequeueAfter: pass.memory.backoff()}
		}
	}
	if result.Class == outcome.Undecided {
		pass.memory.warnings = pass.warnings.Union(pass.memory.warnings)
		return reconcile.Result{RequeueAfter: result.After}
	}
	if result.Class != outcome.Proceed {
		mark(pass.Object, result)
	}
	if err := f.writeStatus(ctx, pass); err != nil {
		if !apierrors.IsNotFound(err) {
			log.FromContext(ctx).Error(err, "Could not write status")
			f.count(pass, outcome.Outcome{Class: outcome.Fault, Reason: meta.FailedReconcile, ErrorName: kubeError})
		}
		return reconcile.Result{RequeueAfter: pass.memory.backoff()}
	}
	f.announce(ctx, pass, result)
	f.count(pass, result)
	pass.memory.warnings = pass.warnings

	if result.Class != outcome.Fault {
		pass.memory.faults = 0
	} else if result.After == 0 {
		result.After = pass.memory.backoff()
	}
	return reconcile.Result{RequeueAfter: result.After}
}

func (m *memory) backoff() time.Duration {
	m.faults++
	return faultBackoff.Delay(m.faults, string(m.uid))
}

// announce reports what changed in status.
func (f *Frame[T]) announce(ctx context.Context, pass *Pass[T], result outcome.Outcome) {
	wasSuspended := pass.Stored.CommonStatus().Reconciliation == meta.ReconciliationDisabled
	switch suspended := meta.Suspended(pass.Object); {
	case suspended && !wasSuspended:
		log.FromContext(ctx).Info("Suspended")
		pass.Note(meta.Suspending, "The operator leaves this object alone until the annotation %s is removed", meta.ReconcileAnnotation)
	case wasSuspended && !suspended:
		pass.Note(meta.Resumed, "The operator acts on this object again")
	}

	before, after := conditions.Get(pass.Stored, meta.ReadyCondition), conditions.Get(pass.Object, meta.ReadyCondition)
	if result.Class == outcome.Proceed || (before != nil && before.Reason == after.Reason && before.Message == after.Message) {
		return
	}
	log.FromContext(ctx).Info(result.Message, "reason", result.Reason, "ready", result.Class == outcome.Done)
	// A guest has events of its own for its failures.
	if f.guest == nil && (result.Class == outcome.Fault || result.Class == outcome.Stalled) {
		pass.Warn(result.Reason, "%s", result.Message)
	}
}

func (f *Frame[T]) count(pass *Pass[T], result outcome.Outcome) {
	if result.Class == outcome.Fault || result.Class == outcome.Stalled {
		metrics.Failures.WithLabelValues(f.name, pass.Key.Namespace, pass.Key.Name, string(result.Reason)).Inc()
	}
	if result.ErrorName == "" {
		return
	}
	// Dashboards made for the Rust operator know one error name for all other kinds.
	if f.name != v1beta1.DeploymentKind {
		result.ErrorName = finalizerError
	}
	metrics.ReconciliationErrors.WithLabelValues(f.name, pass.Key.Name, result.ErrorName).Inc()
}

// writeStatus replaces status whole, so that nothing stays behind that another manager once wrote.
func (f *Frame[T]) writeStatus(ctx context.Context, pass *Pass[T]) error {
	if f.guest != nil {
		return f.guest.WriteStatus(ctx, pass)
	}
	status := statusOf(pass.Object)
	if !equality.Semantic.DeepEqual(status, statusOf(pass.Stored)) {
		patch, err := json.Marshal([]struct {
			Op    string `json:"op"`
			Path  string `json:"path"`
			Value any    `json:"value"`
		}{{"test", "/metadata/uid", pass.Object.GetUID()}, {"add", "/status", status}})
		if err != nil {
			return err
		}
		reply := f.reply(pass)
		err = f.process.Client.Status().Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(meta.Operator))
		if err != nil {
			return err
		}
		f.writes.WroteAt(pass.Key, reply)
	}
	pass.memory.rival.stored(pass.Object)
	return nil
}

func statusOf(object Object) any {
	return reflect.ValueOf(object).Elem().FieldByName("Status").Interface()
}

// release lets a deletion finish.
func (f *Frame[T]) release(ctx context.Context, pass *Pass[T], result outcome.Outcome) outcome.Outcome {
	if !slices.ContainsFunc(pass.Object.GetFinalizers(), f.isOurFinalizer) {
		// Someone else holds it, so it still has a status.
		return result
	}
	if removed := f.setFinalizers(ctx, pass, slices.DeleteFunc(pass.Object.GetFinalizers(), f.isOurFinalizer)); removed.Objects() {
		return removed
	}
	f.controller.Forget(pass.Key)
	return outcome.Defer()
}

// setFinalizers writes under an optimistic lock, because a merge patch replaces the whole list.
func (f *Frame[T]) setFinalizers(ctx context.Context, pass *Pass[T], finalizers []string) outcome.Outcome {
	patch, err := json.Marshal(map[string]map[string]any{
		"metadata": {"finalizers": finalizers, "resourceVersion": pass.Object.GetResourceVersion()},
	})
	reply := f.reply(pass)
	if err == nil {
		err = f.process.Client.Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(meta.Operator))
	}
	if err != nil {
		failed := classOf(fmt.Errorf("writing the finalizer: %w", err))
		if failed.ErrorName == kubeError {
			failed.ErrorName = finalizerError
		}
		return failed
	}
	f.writes.WroteAt(pass.Key, reply)
	pass.Object.SetFinalizers(finalizers)
	pass.Object.SetResourceVersion(reply.GetResourceVersion())
	return outcome.Outcome{}
}

// reply is unstructured, because the object's spec may not fit its type.
func (f *Frame[T]) reply(pass *Pass[T]) client.Object {
	reply := watch.Unstructured(f.kind)
	reply.SetNamespace(pass.Key.Namespace)
	reply.SetName(pass.Key.Name)
	return reply
}
