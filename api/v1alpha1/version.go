package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// VersionKind is the kind of a RestateVersion.
const VersionKind = "RestateVersion"

// RestateVersion is the operator's record of one version of a RestateDeployment. Users only read it.
// It has no owner, so the version's pods survive the RestateDeployment until they have drained.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rsv,categories=restate
// +kubebuilder:printcolumn:name=Deployment,type=string,JSONPath=`.spec.deployment`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Deployment ID,type=string,JSONPath=`.spec.registrations[*].deploymentId`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.spec.createdAt`
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.spec.mode`,priority=1
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.spec.registrations[*].url`,priority=1
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.workload.template.spec.containers[0].image`
// +kubebuilder:printcolumn:name=Deleted,type=date,JSONPath=`.spec.deletion.startedAt`
// +kubebuilder:printcolumn:name=Deletion,type=string,JSONPath=`.status.deletion.progress.phase`
type RestateVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The data that the operator needs to rebuild, drain and deregister the version.
	Spec RestateVersionSpec `json:"spec"`

	// The version's place in its lifecycle. Status is not a subresource here, so that one write can change both
	// spec and status.
	Status RestateVersionStatus `json:"status,omitempty,omitzero"`
}

// RestateVersionSpec holds the data that the operator needs to rebuild, drain and deregister a version.
type RestateVersionSpec struct {
	// The name of the RestateDeployment, in the same namespace.
	Deployment string `json:"deployment"`

	// Whether the workload is a ReplicaSet or a Knative Configuration.
	Mode v1beta1.DeploymentMode `json:"mode"`

	// When the version was first made, which orders the history.
	CreatedAt metav1.MicroTime `json:"createdAt"`

	// The template text that was hashed into the name. Empty for a version named by a Knative tag.
	Template string `json:"template,omitempty"`

	// The spec of the workload, from which a deleted one is rebuilt.
	// +kubebuilder:pruning:PreserveUnknownFields
	Workload runtime.RawExtension `json:"workload"`

	// The number of pods that the version had when it was last the current one.
	Replicas int32 `json:"replicas,omitempty"`

	// True if the pods open their own tunnel to Restate Cloud, under the version's name.
	InProcessTunnel bool `json:"inProcessTunnel,omitempty"`

	// Where the version is registered. An entry is written before the request is sent.
	// +listType=atomic
	Registrations []Registration `json:"registrations,omitempty"`

	// Set once the RestateDeployment was deleted with deletePolicy: background. The operator then drains and
	// removes the version, unless a RestateDeployment of that name takes it back. To end the drain, set
	// deletePolicy here to force or abandon.
	Deletion *BackgroundDeletion `json:"deletion,omitempty"`

	// A copy of status. Backup tools drop status, and the operator then restores it from here.
	Checkpoint *RestateVersionStatus `json:"checkpoint,omitempty"`
}

// Registration is a version's registration with one Restate server.
type Registration struct {
	// The Restate server to which the registration was sent.
	Endpoint v1beta1.Endpoint `json:"endpoint"`

	// The URL at which Restate calls the version.
	URL string `json:"url,omitempty"`

	// Restate's id of the version. Empty until Restate has answered.
	DeploymentID string `json:"deploymentId,omitempty"`

	// The settings that the version's services had when it was registered. Any other value was set by a person.
	// +listType=atomic
	DeclaredSettings []ServiceSettings `json:"declaredSettings,omitempty"`

	// Settings that a person has changed and a rollback resets. They are kept here until they are restored.
	// +listType=atomic
	SavedSettings []ServiceSettings `json:"savedSettings,omitempty"`

	// The settings that spec.services has given the version's services. Each is written before it is sent. When one
	// leaves the spec, it gets its value from declaredSettings back.
	// +listType=atomic
	ManagedSettings []SettingValues `json:"managedSettings,omitempty"`

	// Settings that a person had changed before this registration. They are kept here until an event has said
	// which of them the registration has reset.
	// +listType=atomic
	ReplacedSettings []SettingValues `json:"replacedSettings,omitempty"`

	// The Kafka subscriptions that spec.services has asked for. Each is written before it is sent, and stays until
	// Restate no longer has it. The operator ends no other subscription.
	// +listType=atomic
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
}

// SettingValues are some of one service's settings.
type SettingValues struct {
	// The service's name.
	Service string `json:"service"`

	// The values, under their names in spec.services.
	Values map[string]string `json:"values"`
}

// Subscription is a Kafka subscription in Restate.
type Subscription struct {
	v1beta1.SubscriptionStatus `json:",inline"`

	// The service whose handler it invokes.
	Service string `json:"service"`

	// Its consumer properties, but for the group.
	Options map[string]string `json:"options,omitempty"`
}

// ServiceSettings are the settings of a service that Restate's admin API can change.
type ServiceSettings struct {
	// The service's name.
	Service string `json:"service"`

	// Whether the ingress accepts calls to the service.
	Public bool `json:"public"`

	// How long results of idempotent calls are kept.
	IdempotencyRetention string `json:"idempotencyRetention,omitempty"`

	// How long results of workflows are kept.
	WorkflowCompletionRetention string `json:"workflowCompletionRetention,omitempty"`

	// How long journals are kept.
	JournalRetention string `json:"journalRetention,omitempty"`

	// How long an idle attempt runs before it is asked to suspend.
	InactivityTimeout string `json:"inactivityTimeout,omitempty"`

	// How long after the inactivity timeout an attempt that has not suspended is aborted.
	AbortTimeout string `json:"abortTimeout,omitempty"`
}

// RestateVersionStatus is a version's place in its lifecycle.
type RestateVersionStatus struct {
	// Pending, Latest, Draining, Retired or Parked.
	State v1beta1.VersionState `json:"state,omitempty"`

	// When the version entered that state.
	Since metav1.Time `json:"since,omitempty,omitzero"`

	// When Restate last began to route to the version. While the current version cannot serve, the version with
	// the latest such time does.
	RoutedAt *metav1.MicroTime `json:"routedAt,omitempty"`

	// When the version was found to have no work, while it waits out its drain delay.
	IdleSince *metav1.Time `json:"idleSince,omitempty"`

	// The results of the rollout gates that have passed or failed.
	// +listType=atomic
	Gates []GateResult `json:"gates,omitempty"`

	// The services that a pending version offers, while others own them. An owner that gives one up goes on serving
	// it until this version does.
	// +listType=atomic
	AwaitedServices []string `json:"awaitedServices,omitempty"`

	// The state of the version's analysis. It is removed once the version has passed.
	Analysis *Analysis `json:"analysis,omitempty"`

	// What the version's last analysis was decided by.
	Evidence *v1beta1.Evidence `json:"evidence,omitempty"`

	// The requests about this version that have been acted on, so that each counts once.
	Handled Requests `json:"handled,omitempty,omitzero"`

	// The progress of moving the version's invocations to a later version.
	Move Move `json:"move,omitempty,omitzero"`

	// The progress of a background deletion, for all its versions. Only the record that goes last has it.
	Deletion *BackgroundDeletionStatus `json:"deletion,omitempty"`
}

// RestateVersionList is a list of RestateVersions.
//
// +kubebuilder:object:root=true
type RestateVersionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RestateVersion `json:"items"`
}
