package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RestateCluster runs a Restate server cluster in the namespace that has its name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rsc
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="oldSelf.hasValue() || (self.metadata.name.size() <= 63 && !self.metadata.name.contains('.'))",optionalOldSelf=true,message="metadata.name names a namespace: use at most 63 characters and no dots"
// +kubebuilder:validation:XValidation:rule="self.spec.storage.storageRequestBytes >= oldSelf.spec.storage.storageRequestBytes || (has(oldSelf.status) && has(oldSelf.status.volumeBytes) && self.spec.storage.storageRequestBytes >= oldSelf.status.volumeBytes)",message="spec.storage.storageRequestBytes cannot go below the size that the volumes have"
type RestateCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The cluster to run.
	Spec RestateClusterSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1}
	Status RestateClusterStatus `json:"status,omitempty,omitzero"`
}

// RestateClusterSpec describes a Restate cluster.
type RestateClusterSpec struct {
	// The name that Restate gives the cluster (RESTATE_CLUSTER_NAME). Defaults to metadata.name.
	// It has no effect on the names of Kubernetes objects.
	// +nullable
	ClusterName *string `json:"clusterName,omitempty"`

	// The text of Restate's config.toml, passed on unchanged. A change restarts the pods.
	// +nullable
	Config string `json:"config,omitempty"`

	// How the nodes form a cluster.
	// +nullable
	Cluster Cluster `json:"cluster,omitempty,omitzero"`

	// The pods that run Restate. A change of anything but replicas restarts them.
	Compute Compute `json:"compute"`

	// The volume of each node.
	Storage Storage `json:"storage"`

	// Network access, keys and cloud identities.
	// +nullable
	Security Security `json:"security,omitempty,omitzero"`
}

// DeletionPolicy says what happens to a cluster's data when the RestateCluster is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The values of DeletionPolicy.
const (
	Retain DeletionPolicy = "Retain"
	Delete DeletionPolicy = "Delete"
)

// Storage describes the volume of each node.
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storageClassName cannot change, because a volume cannot move to another class"
type Storage struct {
	// The size of each volume in bytes. Raising it grows the volumes without restarting a pod.
	// +kubebuilder:validation:Minimum=1
	StorageRequestBytes int64 `json:"storageRequestBytes"`

	// The StorageClass of the volumes. Defaults to the Kubernetes cluster's default. It cannot change.
	// +nullable
	StorageClassName *string `json:"storageClassName,omitempty"`

	// The VolumeAttributesClass of the volumes. A change reaches existing volumes too.
	// +nullable
	VolumeAttributesClassName *string `json:"volumeAttributesClassName,omitempty"`

	// Retain keeps the namespace and the volumes when this object is deleted, so that applying it
	// again brings the cluster back. Delete removes them. Defaults to the operator's
	// --default-storage-deletion-policy, which is Retain.
	// +nullable
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// RestateClusterStatus is what the operator last observed of a cluster.
type RestateClusterStatus struct {
	meta.Status `json:",inline"`

	// True once the cluster is known to be provisioned. Set only where the operator provisions it.
	// +nullable
	Provisioned bool `json:"provisioned,omitempty"`

	// The largest size that a bound volume has been granted, in bytes.
	VolumeBytes int64 `json:"volumeBytes,omitempty"`

	// The nodes, as Restate lists them. Set only if the cluster has several nodes, or if the operator provisions it.
	// +listType=atomic
	Nodes []NodeStatus `json:"nodes,omitempty"`

	// The replication that Restate is set to.
	Replication *ReplicationStatus `json:"replication,omitempty"`

	// How many partitions the cluster has, and how many of them are available.
	Partitions *PartitionsStatus `json:"partitions,omitempty"`

	// The progress of a node's removal.
	Shrink *ShrinkStatus `json:"shrink,omitempty"`
}

// RestateClusterList is a list of RestateClusters.
//
// +kubebuilder:object:root=true
type RestateClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RestateCluster `json:"items"`
}

// CommonStatus returns the part of status that all kinds share.
func (c *RestateCluster) CommonStatus() *meta.Status { return &c.Status.Status }

// GetConditions returns the status conditions.
func (c *RestateCluster) GetConditions() []metav1.Condition { return c.Status.Conditions }

// SetConditions replaces the status conditions.
func (c *RestateCluster) SetConditions(conditions []metav1.Condition) {
	c.Status.Conditions = conditions
}
