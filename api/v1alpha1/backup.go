package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

// BackupKind is the kind of a RestateBackup, and BackupFinalizer is its finalizer.
const (
	BackupKind      = "RestateBackup"
	BackupFinalizer = "operator.restate.dev/backup"
)

// RestateBackup is one backup of a RestateCluster, made of a CSI snapshot of each node's volume.
// It has no owner, so it outlives the cluster and its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rsb,categories=restate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Taken,type=date,JSONPath=`.spec.contents.takenAt`
// +kubebuilder:printcolumn:name=Downtime,type=string,JSONPath=`.status.downtime`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 200",message="metadata.name is part of the names of snapshots: use at most 200 characters"
type RestateBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The backup to take, and what it holds once it is taken.
	Spec RestateBackupSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1}
	Status RestateBackupStatus `json:"status,omitempty,omitzero"`
}

// RestateBackupSpec describes a backup. What a restore needs is here and not in status, which Git and backup tools
// do not keep.
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.contents) || has(self.contents)",message="contents cannot be removed, because they are the only record of the snapshots. For a new backup, use a new name"
// +kubebuilder:validation:XValidation:rule="self.cluster == oldSelf.cluster || !(has(oldSelf.attempt) || has(oldSelf.contents))",message="cluster cannot change once the backup has begun. For a new backup, use a new name"
type RestateBackupSpec struct {
	// The name of the RestateCluster.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Cluster string `json:"cluster"`

	v1.BackupOptions `json:",inline"`

	// Retain, the default, keeps the snapshots when this object is deleted. Delete removes them from the storage.
	DeletionPolicy v1.DeletionPolicy `json:"deletionPolicy,omitempty"`

	// What the backup holds. The operator writes it once the snapshots are cut. A RestateBackup that is created with
	// it takes no new backup, and stands for snapshots that exist.
	Contents *BackupContents `json:"contents,omitempty"`

	// The operator's notes on taking the backup. Leave it out of a manifest.
	Attempt *BackupAttempt `json:"attempt,omitempty"`
}

// BackupContents is all that a restore needs.
type BackupContents struct {
	// When the last of the snapshots was cut.
	TakenAt metav1.Time `json:"takenAt"`

	// The cluster as it was then.
	Source BackupSource `json:"source"`

	// The snapshot of each node's volume, the first node's first.
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	Volumes []BackupVolume `json:"volumes"`

	// The versions of RestateDeployments that the backup's invocations are pinned to, or that it routes new ones to.
	// +listType=atomic
	Versions []BackupVersion `json:"versions,omitempty"`
}

// BackupSource describes the cluster that a backup was taken of.
type BackupSource struct {
	// Restate's name of the cluster. The data cannot be opened under another.
	ClusterName string `json:"clusterName,omitempty"`

	// The newest version of Restate that had run on the volumes.
	RestateVersion string `json:"restateVersion,omitempty"`

	// The number of nodes.
	// +kubebuilder:validation:Minimum=1
	Nodes int32 `json:"nodes"`

	// The number of partitions.
	Partitions int32 `json:"partitions,omitempty"`

	// The replication of the partitions, such as {node: 2}.
	Replication string `json:"replication,omitempty"`

	// The host at which the other nodes called the first one. It is in the data.
	FirstNodeHost string `json:"firstNodeHost,omitempty"`

	// The cluster's snapshot destination. A restore needs nothing from it, and must not use it.
	SnapshotDestination string `json:"snapshotDestination,omitempty"`
}

// BackupVolume is the snapshot of one node's volume.
type BackupVolume struct {
	// The CSI driver.
	// +kubebuilder:validation:MinLength=1
	Driver string `json:"driver"`

	// The storage's own id of the snapshot.
	// +kubebuilder:validation:MinLength=1
	SnapshotHandle string `json:"snapshotHandle"`

	// The least size of a volume that is restored from it, in bytes.
	SizeBytes int64 `json:"sizeBytes,omitempty"`
}

// BackupVersion names a RestateVersion.
type BackupVersion struct {
	// The namespace of the RestateVersion.
	Namespace string `json:"namespace"`

	// The name of the RestateVersion.
	Name string `json:"name"`

	// Restate's id of the version in the backup.
	DeploymentID string `json:"deploymentId,omitempty"`
}

// BackupAttempt notes the one attempt to take a backup. It is written before any node is stopped.
type BackupAttempt struct {
	// When the cluster was found fit for the backup.
	StartedAt metav1.Time `json:"startedAt"`

	// The cluster as it was then.
	Source BackupSource `json:"source"`

	// When nodes that were stopped served again.
	ServingAt *metav1.Time `json:"servingAt,omitempty"`
}

// StopsNodes reports whether the nodes must be stopped, because Restate has no consistent copy of several that run.
func (a BackupAttempt) StopsNodes() bool { return a.Source.Nodes > 1 }

// BackupPhase is how far a backup has got.
type BackupPhase string

// The values of BackupPhase.
const (
	// BackupPending waits for its turn, and for the cluster to be whole.
	BackupPending BackupPhase = "Pending"
	// BackupStopping waits for the nodes to stop.
	BackupStopping BackupPhase = "Stopping"
	// BackupCutting waits for the storage to cut each snapshot.
	BackupCutting BackupPhase = "Cutting"
	// BackupFinishing waits for the storage to make the snapshots usable. The nodes need not wait for that.
	BackupFinishing BackupPhase = "Finishing"
	BackupCompleted BackupPhase = "Completed"
	// BackupFailed is final.
	BackupFailed BackupPhase = "Failed"
)

// RestateBackupStatus is what the operator last observed of a backup.
type RestateBackupStatus struct {
	meta.Status `json:",inline"`

	// Pending, Stopping, Cutting, Finishing, Completed or Failed.
	Phase BackupPhase `json:"phase,omitempty"`

	// The time until which a pending backup may begin. After it, the backup fails.
	StartBefore *metav1.Time `json:"startBefore,omitempty"`

	// How long it was from the stop of the nodes until they served again.
	Downtime string `json:"downtime,omitempty"`
}

// RestateBackupList is a list of RestateBackups.
//
// +kubebuilder:object:root=true
type RestateBackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RestateBackup `json:"items"`
}

// CommonStatus returns the part of status that all kinds share.
func (b *RestateBackup) CommonStatus() *meta.Status { return &b.Status.Status }

// GetConditions returns the status conditions.
func (b *RestateBackup) GetConditions() []metav1.Condition { return b.Status.Conditions }

// SetConditions replaces the status conditions.
func (b *RestateBackup) SetConditions(conditions []metav1.Condition) {
	b.Status.Conditions = conditions
}
