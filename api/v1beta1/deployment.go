package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RestateDeployment runs a Restate service. Each change of its template is a new version, which
// is registered with Restate once it is ready. An old version runs until its invocations are done.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rsd,categories=restate
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.labelSelector
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name=Up-To-Date,type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name=Available,type=integer,JSONPath=`.status.availableReplicas`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Deployment ID,type=string,JSONPath=`.status.deploymentId`,priority=1
// +kubebuilder:printcolumn:name=Containers,type=string,JSONPath=`.spec.template.spec.containers[*].name`,priority=1
// +kubebuilder:printcolumn:name=Images,type=string,JSONPath=`.spec.template.spec.containers[*].image`,priority=1
// +kubebuilder:printcolumn:name=Selector,type=string,JSONPath=`.status.labelSelector`,priority=1
// +kubebuilder:printcolumn:name=Deletion,type=string,JSONPath=`.status.deletion.phase`,priority=1
// +kubebuilder:printcolumn:name=Pending Invocations,type=integer,JSONPath=`.status.deletion.totalPendingInvocations`,priority=1
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule="oldSelf.hasValue() || (self.metadata.name.matches('^[a-z][-a-z0-9]*$') && self.metadata.name.size() + (has(self.spec.deploymentMode) && self.spec.deploymentMode == 'knative' && has(self.spec.knative) && has(self.spec.knative.tag) ? self.spec.knative.tag.size() : 10) <= 62)",optionalOldSelf=true,message="metadata.name and the version's suffix name a Service: start with a letter, use no dots, and use at most 52 characters, or 62 less the length of the Knative tag"
type RestateDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The service to run.
	Spec RestateDeploymentSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1,"replicas":0}
	Status RestateDeploymentStatus `json:"status,omitempty,omitzero"`
}

// DeploymentMode says whether versions run as ReplicaSets or on Knative.
// +kubebuilder:validation:Enum=replicaset;knative
type DeploymentMode string

// The values of DeploymentMode.
const (
	ReplicaSetMode DeploymentMode = "replicaset"
	KnativeMode    DeploymentMode = "knative"
)

// RestateDeploymentSpec describes a service.
//
// +kubebuilder:validation:XValidation:rule="!has(self.autoscaling) || !has(self.deploymentMode) || self.deploymentMode != 'knative'",message="spec.autoscaling works only in replicaset mode; Knative scales its own revisions"
// +kubebuilder:validation:XValidation:rule="(has(self.deploymentMode) && self.deploymentMode == 'knative') == (has(oldSelf.deploymentMode) && oldSelf.deploymentMode == 'knative')",message="deploymentMode is immutable; create a RestateDeployment of another name"
// +kubebuilder:validation:XValidation:rule="!has(self.selector) || !has(self.selector.matchLabels) || (has(self.deploymentMode) && self.deploymentMode == 'knative') || (oldSelf.hasValue() && has(oldSelf.value().selector) && oldSelf.value().selector == self.selector) || self.selector.matchLabels.all(k, k == 'pod-template-hash' || k.startsWith('allow.restate.dev/') || (has(self.template.metadata) && has(self.template.metadata.labels) && k in self.template.metadata.labels))",optionalOldSelf=true,message="spec.selector must match spec.template.metadata.labels"
// +kubebuilder:validation:XValidation:rule="!has(self.restate.drainingReplicas) || (!has(self.autoscaling) && (!has(self.deploymentMode) || self.deploymentMode != 'knative'))",message="spec.restate.drainingReplicas works only in replicaset mode, and without spec.autoscaling"
type RestateDeploymentSpec struct {
	// replicaset, the default, runs each version as a ReplicaSet and a Service. knative runs it as
	// a Knative Configuration and Route. It cannot change.
	// +nullable
	DeploymentMode DeploymentMode `json:"deploymentMode,omitempty"`

	// The number of pods of the current version, in replicaset mode.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// How many drained versions stay registered, without pods, for a rollback.
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=0
	RevisionHistoryLimit *int32 `json:"revisionHistoryLimit,omitempty"`

	// How long a pod must be ready before it counts as available, in seconds. Defaults to 0.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`

	// How long each step of a rollout may take before the object is Stalled, in seconds: its pods, a gate's Job,
	// its registration. The rollout still continues if the step ends later. Defaults to 600.
	// +nullable
	// +kubebuilder:validation:Minimum=1
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds,omitempty"`

	// Selects the pods, in replicaset mode. It must match the template's labels. A change reaches
	// new versions only.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// The pods to run. Any change makes a new version, unless knative.tag is set.
	Template Template `json:"template"`

	// A HorizontalPodAutoscaler spec, without scaleTargetRef, for each old version that still has
	// work. Without it an old version keeps the pod count that it had.
	// +kubebuilder:pruning:PreserveUnknownFields
	Autoscaling *runtime.RawExtension `json:"autoscaling,omitempty"`

	// Settings of knative mode, which requires this block even if it is empty.
	// +nullable
	Knative *Knative `json:"knative,omitempty"`

	// A Service of a fixed name for the version that Restate routes to, in replicaset mode.
	// +nullable
	LatestService LatestService `json:"latestService,omitempty,omitzero"`

	// What a new version must pass, before and after it gets traffic.
	// +nullable
	Rollout Rollout `json:"rollout,omitempty,omitzero"`

	// The Restate services that belong to this object, with their settings and their Kafka subscriptions. A version
	// that lacks one of them is not registered, and neither is another object's version that offers one.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	Services []Service `json:"services,omitempty"`

	// Where and how versions are registered, drained and removed.
	Restate Restate `json:"restate"`
}

// Template describes pods. Its spec stays raw JSON, because the version hash covers its exact content.
type Template struct {
	// Labels and annotations of the pods.
	// +nullable
	Metadata *TemplateMetadata `json:"metadata,omitempty"`

	// A pod spec, or a Knative revision spec. Restate calls the port named restate, else the first port.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec"`
}

// TemplateMetadata is the metadata of pods. A nil map and an empty one hash differently.
type TemplateMetadata struct {
	// Annotations of the pods.
	// +nullable
	// +optional
	Annotations map[string]string `json:"annotations,omitzero"`

	// Labels of the pods.
	// +nullable
	// +optional
	Labels map[string]string `json:"labels,omitzero"`
}

// Knative holds the settings of knative mode.
type Knative struct {
	// Names the version. Template changes under one tag update that version in place, also for
	// running invocations. Defaults to the template's hash.
	// +nullable
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Tag string `json:"tag,omitempty"`

	// The fewest pods of a version. Defaults to 0.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	MinScale *int32 `json:"minScale,omitempty"`

	// The most pods of a version. Defaults to Knative's setting.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	MaxScale *int32 `json:"maxScale,omitempty"`

	// The concurrent requests per pod that Knative aims for. Defaults to Knative's setting.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	Target *int32 `json:"target,omitempty"`
}

// LatestService describes the Service NAME-latest.
type LatestService struct {
	// Keeps a Service named NAME-latest, with all container ports, on the version that Restate routes to.
	// +nullable
	Enabled bool `json:"enabled,omitempty"`
}

// RestateDeploymentList is a list of RestateDeployments.
//
// +kubebuilder:object:root=true
type RestateDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RestateDeployment `json:"items"`
}

// CommonStatus returns the part of status that all kinds share.
func (d *RestateDeployment) CommonStatus() *meta.Status { return &d.Status.Status }

// GetConditions returns the status conditions.
func (d *RestateDeployment) GetConditions() []metav1.Condition { return d.Status.Conditions }

// SetConditions replaces the status conditions.
func (d *RestateDeployment) SetConditions(conditions []metav1.Condition) {
	d.Status.Conditions = conditions
}
