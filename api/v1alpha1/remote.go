package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RemoteKind is the kind of a RemoteOperator, and RemoteFinalizer holds its deletion.
const (
	RemoteKind      = "RemoteOperator"
	RemoteFinalizer = "operator.restate.dev/remote-operator"
)

// Keys on a RemoteOperator's targets and their children.
const (
	// TargetFinalizer holds a target's deletion for the finalize call.
	TargetFinalizer = "operator.restate.dev/finalize"
	// CallAnnotation holds the idempotency key of a durable call until its result is in status.
	CallAnnotation = "operator.restate.dev/call"
	// TargetAnnotation names the target of a child that cannot have it as an owner.
	TargetAnnotation = "operator.restate.dev/target"
	// PruneAnnotation keeps a child from being pruned while its value is "disabled".
	PruneAnnotation = "operator.restate.dev/prune"
)

// RemoteOperator makes an HTTP server, or a durable Restate handler, the reconciler of any CRD. The
// server owns the logic. The operator owns queue, back-off, apply, ownership, status and events.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rmo,categories=restate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Target,type=string,JSONPath=`.spec.target.kind`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Health,type=string,JSONPath=`.status.health`
// +kubebuilder:printcolumn:name=Targets,type=integer,JSONPath=`.status.targets.total`
// +kubebuilder:printcolumn:name=Failing,type=integer,JSONPath=`.status.targets.failing`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type RemoteOperator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The controller to run. A change restarts it.
	Spec RemoteOperatorSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1}
	Status RemoteOperatorStatus `json:"status,omitempty,omitzero"`
}

// RemoteOperatorSpec describes a controller. Its Orkestra parts have no schema, so that the API
// server prunes nothing: the operator refuses by name whatever it does not support.
type RemoteOperatorSpec struct {
	// The kind to reconcile. If two RemoteOperators name the same kind, the one that was created later is Stalled.
	Target Target `json:"target"`

	// The ServiceAccount that the operator impersonates for every read and write. kubectl restate remote rbac
	// prints the roles that it needs.
	ServiceAccount ServiceAccountReference `json:"serviceAccount"`

	// The operatorBox of an Orkestra Katalog entry: observe, preReconcile, runtime, reconcile and emit.
	// +kubebuilder:pruning:PreserveUnknownFields
	OperatorBox runtime.RawExtension `json:"operatorBox"`

	// The admission block of an Orkestra Katalog entry: validation and mutation rules, which run in each reconcile
	// of a target.
	// +kubebuilder:pruning:PreserveUnknownFields
	Admission *runtime.RawExtension `json:"admission,omitempty"`

	// The notes block of an Orkestra Katalog, which defines functions that the templates can call.
	// +kubebuilder:pruning:PreserveUnknownFields
	Notes *runtime.RawExtension `json:"notes,omitempty"`

	// The value of the annotation orkestra.orkspace.io/managed-by. Defaults to this object's name.
	ManagedBy string `json:"managedBy,omitempty"`
}

// Target names a kind.
type Target struct {
	// The target's API group and version, such as platform.example.com/v1.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+/[a-z][a-z0-9]*$`
	APIVersion string `json:"apiVersion"`

	// The target's kind, such as CacheFleet.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// The target's plural resource name. Only kubectl restate remote rbac needs it, and only if the plural cannot
	// be guessed from the kind.
	Plural string `json:"plural,omitempty"`
}

// GroupVersionKind returns the kind that a target names.
func (t Target) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(t.APIVersion, t.Kind)
}

// ServiceAccountReference names a ServiceAccount.
type ServiceAccountReference struct {
	// The ServiceAccount's namespace.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`

	// The ServiceAccount's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Health says whether a RemoteOperator's reconciles of its targets succeed.
type Health string

// The values of Health.
const (
	HealthNotStarted Health = "not started"
	HealthPending    Health = "pending"
	Healthy          Health = "healthy"
	Degraded         Health = "degraded"
)

// RemoteOperatorStatus is what the operator last observed of a controller.
type RemoteOperatorStatus struct {
	meta.Status `json:",inline"`

	// The controller's health: "not started", "pending" until the first reconcile, "healthy" or "degraded". It is
	// degraded while the consecutive failures, of all targets or of one, reach reconcile.queue.failureThreshold.
	Health Health `json:"health,omitempty"`

	// The error that made the controller degraded. Set only while it is degraded.
	LastError string `json:"lastError,omitempty"`

	// How many objects the controller reconciles.
	// +optional
	Targets TargetCounts `json:"targets"`

	// The permissions that the ServiceAccount needs but does not have.
	// +listType=atomic
	MissingRights []string `json:"missingRights,omitempty"`
}

// TargetCounts counts a RemoteOperator's targets.
type TargetCounts struct {
	// The number of targets in the namespaces that the RemoteOperator covers.
	Total int32 `json:"total"`

	// The number of targets whose last reconcile succeeded.
	Ready int32 `json:"ready"`

	// The number of targets whose last reconcile failed.
	Failing int32 `json:"failing"`
}

// RemoteOperatorList is a list of RemoteOperators.
//
// +kubebuilder:object:root=true
type RemoteOperatorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteOperator `json:"items"`
}

// CommonStatus returns the part of status that all kinds share.
func (r *RemoteOperator) CommonStatus() *meta.Status { return &r.Status.Status }

// GetConditions returns the status conditions.
func (r *RemoteOperator) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the status conditions.
func (r *RemoteOperator) SetConditions(conditions []metav1.Condition) {
	r.Status.Conditions = conditions
}
