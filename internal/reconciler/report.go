package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/backoff"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// lostRacesTolerated is how many reconciles in a row may lose a race before status shows it.
const lostRacesTolerated = 6

var faultBackoff = backoff.Exponential{First: 250 * time.Millisecond, Max: time.Minute}

// report writes status, then events and metrics. It returns when to reconcile again, and any fault.
func (r *Reconciler[T]) report(ctx context.Context, request *Request[T], outcome result.Result) (time.Duration, error) {
	memory := request.memory
	if outcome.LostRace && memory.faults < lostRacesTolerated {
		return memory.backoff(), nil
	}
	if outcome.Class == result.Unchanged {
		memory.warnings = request.warnings.Union(memory.warnings)
		return outcome.After, nil
	}
	if outcome.Class != result.Proceed {
		mark(request.Object, outcome, request.Now)
	}

	err := r.writeStatus(ctx, request)
	if apierrors.IsNotFound(err) {
		return memory.backoff(), nil
	}
	if err != nil {
		r.count(request.Key, result.Result{Class: result.Fault, Reason: meta.FailedReconcile, ErrorName: result.KubeError})
		return memory.backoff(), fmt.Errorf("writing status: %w", err)
	}
	r.announce(ctx, request, outcome)
	r.count(request.Key, outcome)
	memory.warnings = request.warnings

	if outcome.Class != result.Fault {
		memory.faults = 0
		return outcome.After, nil
	}
	if outcome.After == 0 {
		outcome.After = memory.backoff()
	}
	return outcome.After, errors.New(outcome.Message)
}

func (m *memory) backoff() time.Duration {
	m.faults++
	return faultBackoff.Delay(m.faults, string(m.uid))
}

// announce logs what has changed in status, and records the events for it.
func (r *Reconciler[T]) announce(ctx context.Context, request *Request[T], outcome result.Result) {
	wasSuspended := request.Stored.CommonStatus().Reconciliation == meta.ReconciliationDisabled
	isSuspended := meta.Suspended(request.Object)
	if isSuspended && !wasSuspended {
		log.FromContext(ctx).Info("Suspended")
		request.Event(meta.Suspending,
			"The operator leaves this object alone until the annotation %s is removed", meta.ReconcileAnnotation)
	}
	if wasSuspended && !isSuspended {
		request.Event(meta.Resumed, "The operator acts on this object again")
	}
	if outcome.Class == result.Proceed {
		return
	}

	before := conditions.Get(request.Stored, meta.ReadyCondition)
	after := conditions.Get(request.Object, meta.ReadyCondition)
	if before != nil && before.Reason == after.Reason && before.Message == after.Message {
		return
	}
	log.FromContext(ctx).Info(outcome.Message, "reason", outcome.Reason, "ready", outcome.Class == result.Done)
	// A dynamic controller has events of its own for its failures.
	if r.dynamic == nil && outcome.Failed() {
		request.Warn(outcome.Reason, "%s", outcome.Message)
	}
}

func (r *Reconciler[T]) count(key types.NamespacedName, outcome result.Result) {
	if outcome.Failed() {
		metrics.Failures.WithLabelValues(r.name, key.Namespace, key.Name, string(outcome.Reason)).Inc()
	}
	if outcome.ErrorName == "" {
		return
	}
	// Dashboards that were made for the Rust operator know one error name for all other kinds.
	if r.name != v1beta1.DeploymentKind {
		outcome.ErrorName = finalizerError
	}
	metrics.ReconciliationErrors.WithLabelValues(r.name, key.Name, outcome.ErrorName).Inc()
}

// writeStatus replaces status whole, so that nothing stays behind that another manager once wrote.
func (r *Reconciler[T]) writeStatus(ctx context.Context, request *Request[T]) error {
	if r.dynamic != nil {
		return r.dynamic.WriteStatus(ctx, request)
	}
	status := statusOf(request.Object)
	if !equality.Semantic.DeepEqual(status, statusOf(request.Stored)) {
		type operation struct {
			Op    string `json:"op"`
			Path  string `json:"path"`
			Value any    `json:"value"`
		}
		data, err := json.Marshal([]operation{{"test", "/metadata/uid", request.Object.GetUID()}, {"add", "/status", status}})
		if err != nil {
			return err
		}
		reply, patch := r.newReply(request.Key), client.RawPatch(types.JSONPatchType, data)
		if err := r.shared.Client.Status().Patch(ctx, reply, patch, client.FieldOwner(meta.Operator)); err != nil {
			return err
		}
		r.writes.WroteAt(request.Key, reply)
	}
	request.memory.rustOperator.noteStored(request.Object)
	return nil
}

func statusOf(object Object) any {
	return reflect.ValueOf(object).Elem().FieldByName("Status").Interface()
}

// newReply is unstructured, because the object's spec may not fit its type.
func (r *Reconciler[T]) newReply(key types.NamespacedName) client.Object {
	reply := cache.Unstructured(r.kind)
	reply.SetNamespace(key.Namespace)
	reply.SetName(key.Name)
	return reply
}
