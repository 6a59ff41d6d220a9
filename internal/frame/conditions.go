package frame

import (
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/text"
)

const messageLimit = 2048

// SetCondition sets a condition. Its time moves only when its status does.
func SetCondition(object conditions.Setter, conditionType string, holds bool, reason meta.Reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	before := conditions.Get(object, conditionType)
	conditions.Set(object, &metav1.Condition{
		Type: conditionType, Status: status, Reason: string(reason), Message: text.Cut(message, messageLimit),
	})
	if before != nil && before.Status == status && !before.LastTransitionTime.IsZero() {
		apimeta.FindStatusCondition(object.GetConditions(), conditionType).LastTransitionTime = before.LastTransitionTime
	}
}

// mark puts an outcome into status, in the form that kstatus reads.
func mark(object Object, result outcome.Outcome) {
	status := object.CommonStatus()
	status.ObservedGeneration = object.GetGeneration()
	if requested, ok := object.GetAnnotations()[meta.RequestedAtAnnotation]; ok {
		status.LastHandledReconcileAt = requested
	}

	ready := result.Class == outcome.Done
	SetCondition(object, meta.ReadyCondition, ready, result.Reason, result.Message)
	for conditionType, holds := range map[string]bool{
		meta.ReconcilingCondition: result.Class == outcome.Waiting || result.Class == outcome.Fault,
		meta.StalledCondition:     result.Class == outcome.Stalled,
	} {
		if holds {
			SetCondition(object, conditionType, true, result.Reason, result.Message)
		} else {
			conditions.Delete(object, conditionType)
		}
	}
	// A condition that this pass could not judge says nothing about this generation.
	for _, condition := range slices.Clone(status.Conditions) {
		if condition.ObservedGeneration != object.GetGeneration() {
			conditions.Delete(object, condition.Type)
		}
	}

	resuming := status.Reconciliation == meta.ReconciliationDisabled || status.Reconciliation == meta.ReconciliationResuming
	status.Reconciliation = meta.ReconciliationActive
	if resuming && !ready && object.GetDeletionTimestamp() == nil {
		status.Reconciliation = meta.ReconciliationResuming
	}
}

// markSuspended keeps Ready and observedGeneration, so that an edit made meanwhile reads as not applied.
func markSuspended(object Object) {
	const message = "The annotation " + meta.ReconcileAnnotation + " is " + meta.ReconcileDisabled + ". Remove it to resume"
	object.CommonStatus().Reconciliation = meta.ReconciliationDisabled
	if !conditions.Has(object, meta.ReadyCondition) {
		SetCondition(object, meta.ReadyCondition, false, meta.Disabled, message)
	}
	conditions.Delete(object, meta.StalledCondition)
	SetCondition(object, meta.ReconcilingCondition, false, meta.Disabled, message)
}

// IsReady reports whether an object is ready at its current generation.
func IsReady(object Object) bool {
	return conditions.IsTrue(object, meta.ReadyCondition) && object.CommonStatus().ObservedGeneration == object.GetGeneration()
}
