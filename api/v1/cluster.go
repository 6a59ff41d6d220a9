package v1

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RestateCluster runs a Restate server cluster in the namespace that has its name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rsc,categories=restate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule="oldSelf.hasValue() || (self.metadata.name.size() <= 63 && !self.metadata.name.contains('.'))",optionalOldSelf=true,message="metadata.name names a namespace: use at most 63 characters and no dots"
// +kubebuilder:validation:XValidation:rule="!(has(self.spec.storage.size) ? quantity(self.spec.storage.size) : quantity('0').add(self.spec.storage.?storageRequestBytes.orValue(0))).isLessThan((has(oldSelf.spec.storage.size) ? quantity(oldSelf.spec.storage.size) : quantity('0').add(oldSelf.spec.storage.?storageRequestBytes.orValue(0)))) || (oldSelf.?status.?observedGeneration.orValue(0) > 0 && !has(oldSelf.status.volumeBytes)) || (oldSelf.?status.?volumeBytes.hasValue() && !(has(self.spec.storage.size) ? quantity(self.spec.storage.size) : quantity('0').add(self.spec.storage.?storageRequestBytes.orValue(0))).isLessThan(quantity('0').add(oldSelf.status.?minStorageBytes.orValue(oldSelf.status.volumeBytes))))",message="spec.storage.size and storageRequestBytes cannot go below the size that the volumes have"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.storage.storageClassName) == has(oldSelf.spec.storage.storageClassName) && (!has(self.spec.storage.storageClassName) || self.spec.storage.storageClassName == oldSelf.spec.storage.storageClassName)) || (oldSelf.?status.?observedGeneration.orValue(0) > 0 && !has(oldSelf.status.volumeBytes))",message="spec.storage.storageClassName cannot change once a volume is bound, because a volume cannot move to another class"
type RestateCluster struct {
	// The last two rules above read status. The size may go down to minStorageBytes, which is below the last spec's
	// after a growth that was refused. Size and class are both free while the operator has seen no bound volume.

	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The cluster to run.
	Spec RestateClusterSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1}
	Status RestateClusterStatus `json:"status,omitempty,omitzero"`
}

// RestateClusterSpec describes a Restate cluster.
// +kubebuilder:validation:XValidation:rule="self.?restore.?isolated.orValue(false) == oldSelf.?restore.?isolated.orValue(false)",message="restore.isolated cannot change, because a drill that reaches the services would repeat their calls. Delete this cluster with its volumes, and restore again"
type RestateClusterSpec struct {
	// The name that Restate gives the cluster (RESTATE_CLUSTER_NAME). Defaults to metadata.name.
	// It has no effect on the names of Kubernetes objects, and cannot change once a node has data.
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

	// The containers that the operator runs itself: its Jobs, and the init containers for trusted CAs and zones.
	// +nullable
	Helpers Helpers `json:"helpers,omitempty,omitzero"`

	// The volume of each node.
	Storage Storage `json:"storage"`

	// Takes a RestateBackup on a schedule, and deletes the old ones.
	Backups *Backups `json:"backups,omitempty"`

	// Starts a new cluster from a RestateBackup. It never changes a cluster that has data.
	Restore *Restore `json:"restore,omitempty"`

	// The Kafka clusters that subscriptions can name. A change restarts their consumers, and no pod.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	KafkaClusters []KafkaCluster `json:"kafkaClusters,omitempty"`

	// Restate's concurrency rules. Rules that were made in another way are left alone.
	// +listType=map
	// +listMapKey=pattern
	// +kubebuilder:validation:MaxItems=1000
	Limits []Limit `json:"limits,omitempty"`

	// Network access, keys and cloud identities.
	// +nullable
	Security Security `json:"security,omitempty,omitzero"`

	// How long the cluster may wait without progress before it is Stalled, in seconds. A node that is catching
	// up makes progress. The operator goes on trying all the same. Defaults to 600.
	// +nullable
	// +kubebuilder:validation:Minimum=1
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds,omitempty"`
}

// ProgressDeadline returns progressDeadlineSeconds or its default.
func (s *RestateClusterSpec) ProgressDeadline() time.Duration {
	if s.ProgressDeadlineSeconds == nil {
		return meta.DefaultProgressDeadline
	}
	return time.Duration(*s.ProgressDeadlineSeconds) * time.Second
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
// +kubebuilder:validation:XValidation:rule="has(self.size) != has(self.storageRequestBytes)",message="set either size, such as 20Gi, or storageRequestBytes"
type Storage struct {
	// The size of each volume, such as 20Gi. Raising it grows the volumes without restarting a pod.
	// +kubebuilder:validation:MaxLength=12
	// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,5}(\.[0-9]{1,3})?[MGT]i?$`
	Size string `json:"size,omitempty"`

	// The same in bytes, in place of size.
	// +kubebuilder:validation:Minimum=1
	StorageRequestBytes int64 `json:"storageRequestBytes,omitempty"`

	// The StorageClass of the volumes. Defaults to the Kubernetes cluster's default. It can change only
	// while no volume is bound.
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

// Bytes returns the size of each volume, from whichever field gives it.
func (s Storage) Bytes() int64 {
	size, err := resource.ParseQuantity(s.Size)
	if err != nil {
		// The CRD admits only a size that parses, so it is not set.
		return s.StorageRequestBytes
	}
	return size.Value()
}

// RestateClusterStatus is what the operator last observed of a cluster.
type RestateClusterStatus struct {
	meta.Status `json:",inline"`

	// True once the cluster is known to be provisioned. Set only where the operator provisions it.
	// +nullable
	Provisioned bool `json:"provisioned,omitempty"`

	// The capacity of the largest bound volume, in bytes. It is absent while no volume is bound.
	VolumeBytes int64 `json:"volumeBytes,omitempty"`

	// How far the size in spec.storage can be lowered, in bytes, if that is less than volumeBytes. The storage may
	// have rounded a request up, and the commit that made that request must be able to return.
	MinStorageBytes int64 `json:"minStorageBytes,omitempty"`

	// The nodes, as Restate lists them. Set only if the operator can ask them.
	// +listType=atomic
	Nodes []NodeStatus `json:"nodes,omitempty"`

	// The replication that Restate is set to.
	Replication *ReplicationStatus `json:"replication,omitempty"`

	// How many partitions the cluster has, and how many of them are available.
	Partitions *PartitionsStatus `json:"partitions,omitempty"`

	// The progress of a node's removal.
	Shrink *ShrinkStatus `json:"shrink,omitempty"`

	// The progress of a node's replacement.
	Replacement *ReplacementStatus `json:"replacement,omitempty"`

	// The cluster's backups. It is absent while the cluster has neither a backup nor a schedule.
	Backups *BackupsStatus `json:"backups,omitempty"`

	// The progress and the outcome of spec.restore.
	Restore *RestoreStatus `json:"restore,omitempty"`

	// The Kafka clusters of the spec, and those that have left it and that Restate still has.
	// +listType=atomic
	KafkaClusters []KafkaClusterStatus `json:"kafkaClusters,omitempty"`

	// The concurrency rules of the spec, and those that have left it and that Restate still has.
	// +listType=atomic
	Limits []LimitStatus `json:"limits,omitempty"`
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
