package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RestateDeploymentStatus is what the operator last observed of a service.
type RestateDeploymentStatus struct {
	meta.Status `json:",inline"`

	// The pods of the current version.
	Replicas int32 `json:"replicas"`

	// The pods that the current version should have.
	// +nullable
	DesiredReplicas *int32 `json:"desiredReplicas,omitempty"`

	// The ready pods of the current version.
	// +nullable
	ReadyReplicas *int32 `json:"readyReplicas,omitempty"`

	// The pods of the current version that have been ready for minReadySeconds.
	// +nullable
	AvailableReplicas *int32 `json:"availableReplicas,omitempty"`

	// The desired pods of the current version that are not available.
	// +nullable
	UnavailableReplicas *int32 `json:"unavailableReplicas,omitempty"`

	// Restate's id of the version that was last confirmed to receive new invocations.
	// +nullable
	DeploymentID string `json:"deploymentId,omitempty"`

	// Selects the pods that receive new invocations, for autoscalers.
	// +nullable
	LabelSelector string `json:"labelSelector,omitempty"`

	// The number of times that a new version's name collided with an existing one. It is part of the version hash.
	// +nullable
	CollisionCount *int32 `json:"collisionCount,omitempty"`

	// Every version, newest first.
	// +listType=atomic
	Versions []VersionStatus `json:"versions,omitempty"`

	// What is in force for the services of spec.services, and for any other that this object has lost to someone else.
	// +listType=atomic
	Services []ServiceStatus `json:"services,omitempty"`

	// The progress of the current version through the gates and the analysis of spec.rollout. It is absent once
	// the version has passed them all.
	Rollout *RolloutStatus `json:"rollout,omitempty"`

	// What the version that the spec describes was judged by. It stays after the verdict.
	Analysis *Evidence `json:"analysis,omitempty"`

	// The current version's Knative objects.
	// +nullable
	Knative *KnativeStatus `json:"knative,omitempty"`

	// The progress of this object's deletion.
	// +nullable
	Deletion *DeletionStatus `json:"deletion,omitempty"`
}

// VersionState is a version's place in its lifecycle.
type VersionState string

// The values of VersionState.
const (
	// VersionPending is a current version that Restate does not route to yet.
	VersionPending VersionState = "Pending"
	// VersionLatest receives new invocations.
	VersionLatest VersionState = "Latest"
	// VersionDraining keeps its pods for the work that it has.
	VersionDraining VersionState = "Draining"
	// VersionRetired has no work and no pods.
	VersionRetired VersionState = "Retired"
	// VersionParked has no pods because its RestateCluster is gone, and returns with it.
	VersionParked VersionState = "Parked"
)

// VersionStatus describes one version.
type VersionStatus struct {
	// The name of the version's RestateVersion and workload.
	Name string `json:"name"`

	// Restate's id of the version.
	DeploymentID string `json:"deploymentId,omitempty"`

	// Pending, Latest, Draining, Retired or Parked.
	State VersionState `json:"state"`

	// The pods that the version is asked to have, in replicaset mode.
	Replicas int32 `json:"replicas"`

	// The reason why an old version cannot be removed yet.
	HeldBy meta.Reason `json:"heldBy,omitempty"`

	// The reason in heldBy, as a sentence. Counts are rounded to a power of ten; the metrics have exact ones.
	Message string `json:"message,omitempty"`

	// A problem with an old version, such as a ConfigMap that its pods need and that no longer exists.
	Warning string `json:"warning,omitempty"`

	// Why one of its pods does not run, in one word such as Crashing. For an old version the warning says more,
	// and for the current one the condition PodsAvailable.
	PodTrouble string `json:"podTrouble,omitempty"`

	// When the version loses its pods, unless work arrives.
	RemoveAt *metav1.Time `json:"removeAt,omitempty"`
}

// KnativeStatus names the current version's Knative objects.
type KnativeStatus struct {
	// The Configuration's name.
	// +nullable
	ConfigurationName string `json:"configurationName,omitempty"`

	// The Route's name.
	// +nullable
	RouteName string `json:"routeName,omitempty"`

	// The Route's URL, once it is ready.
	// +nullable
	URL string `json:"url,omitempty"`

	// The Revision that Knative created last.
	// +nullable
	LatestRevision string `json:"latestRevision,omitempty"`
}

// DeletionPhase is how far a deletion is.
// +kubebuilder:validation:Enum=Draining;Overdue;Forcing
type DeletionPhase string

// The values of DeletionPhase.
const (
	DeletionDraining DeletionPhase = "Draining"
	DeletionOverdue  DeletionPhase = "Overdue"
	DeletionForcing  DeletionPhase = "Forcing"
)

// DeletionStatus is the progress of a deletion.
type DeletionStatus struct {
	// The deletePolicy in effect. It does not change when a deadline forces the deletion.
	Policy DeletePolicy `json:"policy"`

	// Draining, Overdue when invocations outlast the deadline, or Forcing.
	Phase DeletionPhase `json:"phase"`

	// When the deletion was requested.
	// +nullable
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// When onTimeout takes effect.
	// +nullable
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// What happens at the deadline.
	// +nullable
	OnTimeout OnTimeout `json:"onTimeout,omitempty"`

	// What the deletion waits for.
	// +nullable
	Message string `json:"message,omitempty"`

	// The versions with unfinished invocations, newest first.
	// +listType=atomic
	PendingInvocations []PendingInvocations `json:"pendingInvocations,omitempty"`

	// The sum of pendingInvocations.
	TotalPendingInvocations int64 `json:"totalPendingInvocations"`

	// When the counts in this status last changed. They are updated at most once in ten seconds.
	CountedAt *metav1.Time `json:"countedAt,omitempty"`
}

// PendingInvocations counts one version's unfinished invocations.
type PendingInvocations struct {
	// The version's name.
	Version string `json:"version"`

	// Restate's id of the version.
	// +nullable
	DeploymentID string `json:"deploymentId,omitempty"`

	// Invocations that began on this version and must end on it.
	Pinned int64 `json:"pinned"`

	// Invocations that are not pinned yet: scheduled, queued or just started.
	Unpinned int64 `json:"unpinned"`
}
