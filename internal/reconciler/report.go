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
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// lostRacesTolerated is how many reconciles in a row may hit a write conflict before status shows it.
const lostRacesTolerated = 6

var faultBackoff = backoff.Exponential{First: 250 * time.Millisecond, Max: time.Minute}

// report writes status, then events and metrics. It returns when to reconcile again, and any fault.
func (r *Reconciler[T]) report(ctx context.Context, request *Request[T], res result.Result) (time.Duration, error) {
	memory := request.memory
	if res.LostRace && memory.faults < lostRacesTolerated {
		return memory.backoff(), nil
	}
	res, untilDeadline := r.applyDeadline(request, res)
	if res.Class == result.Unchanged {
		memory.warnings = request.warnings.Union(memory.warnings)
		return res.After, nil
	}
	if res.Class != result.Proceed {
		mark(request.Object, res, request.Now)
	}

	err := r.writeStatus(ctx, request)
	if apierrors.IsNotFound(err) {
		return memory.backoff(), nil
	}
	if err != nil {
		failure := result.Result{Class: result.Fault, Reason: meta.FailedReconcile, ErrorName: result.KubeError}
		r.count(request.Key, failure)
		return memory.backoff(), fmt.Errorf("writing status: %w", err)
	}
	r.announce(ctx, request, res)
	r.count(request.Key, res)
	memory.warnings = request.warnings

	if res.Class != result.Fault {
		memory.faults = 0
		return result.Sooner(res.After, untilDeadline), nil
	}
	if res.After == 0 {
		res.After = memory.backoff()
	}
	return result.Sooner(res.After, untilDeadline), errors.New(res.Message)
}

func (m *memory) backoff() time.Duration {
	m.faults++
	return faultBackoff.Delay(m.faults, string(m.uid))
}

// announce logs what has changed in status, and records the events for it.
func (r *Reconciler[T]) announce(ctx context.Context, request *Request[T], res result.Result) {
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
	if res.Class == result.Proceed {
		return
	}

	before := conditions.Get(request.Stored, meta.ReadyCondition)
	after := conditions.Get(request.Object, meta.ReadyCondition)
	if before != nil && before.Reason == after.Reason && before.Message == after.Message {
		return
	}
	log.FromContext(ctx).Info(res.Message, "reason", res.Reason, "ready", res.Class == result.Done)
	// A dynamic controller has events of its own for its failures.
	if r.dynamic == nil && res.Failed() {
		request.Warn(res.Reason, "%s", res.Message)
	}
}

func (r *Reconciler[T]) count(key types.NamespacedName, res result.Result) {
	if res.Failed() {
		metrics.Failures.WithLabelValues(r.name, key.Namespace, key.Name, string(res.Reason)).Inc()
	}
	if res.ErrorName == "" {
		return
	}
	// Dashboards that were made for the Rust operator expect this one name for every kind but RestateDeployment.
	if r.name != v1beta1.DeploymentKind {
		res.ErrorName = finalizerError
	}
	metrics.ReconciliationErrors.WithLabelValues(r.name, key.Name, res.ErrorName).Inc()
}

// writeStatus replaces status whole, so that nothing stays behind that another manager once wrote.
func (r *Reconciler[T]) writeStatus(ctx context.Context, request *Request[T]) error {
	if r.dynamic != nil {
		return r.dynamic.WriteStatus(ctx, request)
	}
	if request.IsStandIn {
		return r.standIns.WriteStandInStatus(ctx, request)
	}
	status := statusOf(request.Object)
	if request.memory.statusInDoubt || !equality.Semantic.DeepEqual(status, statusOf(request.Stored)) {
		patch, err := statusPatch(request.Object.GetUID(), status)
		if err != nil {
			return err
		}
		reply := r.newReply(request.Key)
		err = r.shared.Client.Status().Patch(ctx, reply, patch, client.FieldOwner(meta.Operator))
		request.memory.statusInDoubt = err != nil
		if err != nil {
			return err
		}
		r.writes.WroteAt(request.Key, reply)
	}
	request.memory.rustOperator.recordStatus(request.Object)
	return nil
}

// statusPatch tests the UID first, so that a recreated object never gets its predecessor's status.
func statusPatch(uid types.UID, status any) (client.Patch, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	data, err := json.Marshal([]operation{
		{Op: "test", Path: "/metadata/uid", Value: uid},
		{Op: "add", Path: "/status", Value: status},
	})
	return client.RawPatch(types.JSONPatchType, data), err
}

func statusOf(object Object) any {
	return reflect.ValueOf(object).Elem().FieldByName("Status").Interface()
}

// newReply returns an object to receive the reply to a patch.
func (r *Reconciler[T]) newReply(key types.NamespacedName) client.Object {
	reply := apply.MetadataOf(r.empty)
	reply.Namespace, reply.Name = key.Namespace, key.Name
	return reply
}
