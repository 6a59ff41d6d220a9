package reconciler

import (
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// mark puts a result into status, in the form that kstatus reads.
func mark(object Object, outcome result.Result, now time.Time) {
	status := object.CommonStatus()
	status.ObservedGeneration = object.GetGeneration()
	if requested, ok := object.GetAnnotations()[meta.RequestedAtAnnotation]; ok {
		status.LastHandledReconcileAt = requested
	}

	set := func(conditionType string, holds bool) {
		if !holds && conditionType != meta.ReadyCondition {
			conditions.Delete(object, conditionType)
			return
		}
		condition := kube.Condition{Type: conditionType, Holds: holds, Reason: outcome.Reason, Message: outcome.Message}
		kube.SetCondition(object, condition, now)
	}
	ready := outcome.Class == result.Done
	set(meta.ReadyCondition, ready)
	set(meta.ReconcilingCondition, outcome.Class == result.Waiting || outcome.Class == result.Fault)
	set(meta.StalledCondition, outcome.Class == result.Stalled)
	// A condition that this pass could not judge says nothing about this generation.
	for _, condition := range slices.Clone(status.Conditions) {
		if condition.ObservedGeneration != object.GetGeneration() {
			conditions.Delete(object, condition.Type)
		}
	}

	resuming := status.Reconciliation == meta.ReconciliationDisabled ||
		status.Reconciliation == meta.ReconciliationResuming
	status.Reconciliation = meta.ReconciliationActive
	if resuming && !ready && object.GetDeletionTimestamp() == nil {
		status.Reconciliation = meta.ReconciliationResuming
	}
}

// markSuspended keeps Ready and observedGeneration, so that an edit made meanwhile reads as not applied.
func markSuspended(object Object, now time.Time) {
	const message = "The annotation " + meta.ReconcileAnnotation + " is " + meta.ReconcileDisabled + ". Remove it to resume"
	object.CommonStatus().Reconciliation = meta.ReconciliationDisabled
	if !conditions.Has(object, meta.ReadyCondition) {
		kube.SetCondition(object, kube.Condition{Type: meta.ReadyCondition, Reason: meta.Disabled, Message: message}, now)
	}
	conditions.Delete(object, meta.StalledCondition)
	kube.SetCondition(object, kube.Condition{Type: meta.ReconcilingCondition, Reason: meta.Disabled, Message: message}, now)
}
