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
func mark(object Object, res result.Result, now time.Time) {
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
		condition := kube.Condition{Type: conditionType, Holds: holds, Reason: res.Reason, Message: res.Message}
		kube.SetCondition(object, condition, now)
	}
	ready := res.Class == result.Done
	set(meta.ReadyCondition, ready)
	set(meta.ReconcilingCondition, !ready && !res.IsStalled())
	set(meta.StalledCondition, res.IsStalled())
	status.State = stateOf(object, res)
	// A condition left from an older generation would be mistaken for a statement about the current spec.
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

func stateOf(object Object, res result.Result) meta.State {
	switch {
	case res.IsStalled():
		return meta.StateStalled
	case object.GetDeletionTimestamp() != nil:
		return meta.StateDeleting
	case res.Class == result.Done && res.Reason == meta.Stopped:
		return meta.StateStopped
	case res.Class == result.Done:
		return meta.StateReady
	}
	return meta.StateReconciling
}

// markSuspended keeps Ready and observedGeneration, so that an edit made meanwhile reads as not applied.
func markSuspended(object Object, now time.Time) {
	const message = "The annotation " + meta.ReconcileAnnotation + " is " + meta.ReconcileDisabled +
		". Remove it to resume"
	setFalse := func(conditionType string) {
		condition := kube.Condition{Type: conditionType, Reason: meta.Disabled, Message: message}
		kube.SetCondition(object, condition, now)
	}
	object.CommonStatus().Reconciliation = meta.ReconciliationDisabled
	object.CommonStatus().State = meta.StateSuspended
	if !conditions.Has(object, meta.ReadyCondition) {
		setFalse(meta.ReadyCondition)
	}
	conditions.Delete(object, meta.StalledCondition)
	setFalse(meta.ReconcilingCondition)
}
