package meta

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultProgressDeadline is how long an object may wait without progress before it is Stalled.
const DefaultProgressDeadline = 10 * time.Minute

// State sums up an object's conditions in one word.
type State string

// The values of State.
const (
	StateReady       State = "Ready"
	StateReconciling State = "Reconciling"
	StateStalled     State = "Stalled"
	StateStopped     State = "Stopped"
	StateSuspended   State = "Suspended"
	StateDeleting    State = "Deleting"
)

// Reconciliation says whether the operator acts on an object.
// +kubebuilder:validation:Enum=Reconciling;Disabled;ResumingReconciliation
type Reconciliation string

// The values of Reconciliation.
const (
	ReconciliationActive   Reconciliation = "Reconciling"
	ReconciliationDisabled Reconciliation = "Disabled"
	ReconciliationResuming Reconciliation = "ResumingReconciliation"
)

// Status is the part of status that every reconciled kind has.
type Status struct {
	// The generation that this status describes. It is -1 until the operator has seen the object.
	// +nullable
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Ready is always present. Reconciling is True while the operator waits or retries, and
	// Stalled is True when a person must act.
	// +nullable
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// The conditions in one word, for kubectl get: Ready, Reconciling, Stalled, Stopped, Suspended or Deleting.
	State State `json:"state,omitempty"`

	// Disabled while the annotation restate.dev/reconcile is "disabled", ResumingReconciliation
	// from its removal until the object is ready, and otherwise Reconciling.
	// +nullable
	Reconciliation Reconciliation `json:"reconciliation,omitempty"`

	// The last value of the annotation reconcile.fluxcd.io/requestedAt that the operator acted on.
	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
}

// Condition types. The first three are the ones that kstatus reads.
const (
	ReadyCondition       = "Ready"
	ReconcilingCondition = "Reconciling"
	StalledCondition     = "Stalled"

	// PodsAvailableCondition says whether a RestateDeployment's current version has all its pods.
	PodsAvailableCondition = "PodsAvailable"
	// FullyRoutedCondition says whether a RestateDeployment's current version serves all its services.
	FullyRoutedCondition = "FullyRouted"
	// DataProtectedCondition says whether a RestateCluster's volumes would outlive it.
	DataProtectedCondition = "DataProtected"
	// PacedRollsCondition says whether a RestateCluster's restarts wait for Restate.
	PacedRollsCondition = "PacedRolls"
	// AzureIdentityReadyCondition is false while Azure lacks, or refuses, a part of a cluster's identity.
	AzureIdentityReadyCondition = "AzureIdentityReady"
	// ReplicatedCondition says whether a RestateCluster of several nodes keeps more than one copy of its data.
	ReplicatedCondition = "Replicated"
	// ZoneRedundantCondition says whether a RestateCluster would take writes after the loss of any one zone.
	ZoneRedundantCondition = "ZoneRedundant"
	// BackedUpCondition says whether the last backup of a RestateCluster's schedule has succeeded.
	BackedUpCondition = "BackedUp"
	// ValidationFailedCondition and ValidationWarningCondition report the result of a RemoteOperator's validation
	// rules on a target.
	ValidationFailedCondition  = "ValidationFailed"
	ValidationWarningCondition = "ValidationWarning"
)

// Suspended reports whether the operator must leave the object alone. Deletion ends a suspension.
func Suspended(object metav1.Object) bool {
	return object.GetAnnotations()[ReconcileAnnotation] == ReconcileDisabled && object.GetDeletionTimestamp() == nil
}
