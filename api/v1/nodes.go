package v1

// Cluster says how the nodes form a cluster.
// +kubebuilder:validation:XValidation:rule="!has(self.zones) || (has(self.replication) && self.zones.replication <= self.replication)",message="zones needs a replication of at least zones.replication, because each zone's copy is on a node of its own"
type Cluster struct {
	// Lets the operator provision the cluster once its first pod runs. Restate's own provisioning
	// must be off: put auto-provision = false in config, or set RESTATE_AUTO_PROVISION to "false".
	// +kubebuilder:default=false
	AutoProvision bool `json:"autoProvision,omitempty"`

	// How many nodes keep a copy of each partition and log. With it, the operator tells the nodes of
	// each other and provisions the cluster. Adding the field restarts the pods. A change of its value
	// does not, and takes effect once the cluster has the nodes for it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=255
	Replication int32 `json:"replication,omitempty"`

	// How many partitions the cluster is provisioned with, which cannot change later. Like replication,
	// it makes the operator provision the cluster. Defaults to Restate's own setting.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Partitions int32 `json:"partitions,omitempty"`

	// Spreads the nodes over zones, and keeps copies in several. Adding or removing the field restarts the pods.
	Zones *Zones `json:"zones,omitempty"`

	// The object store for snapshots. Without one, logs are never trimmed and no node can be removed or replaced.
	// These snapshots are no backup. A change restarts the pods.
	Snapshots *Snapshots `json:"snapshots,omitempty"`

	// What lowering compute.replicas does. Drain, the default, first moves everything off each node,
	// and then deletes its volume. Immediate just stops the pods, which can lose data.
	ScaleDown ScaleDown `json:"scaleDown,omitempty"`

	// What happens when a node comes back with an empty volume. Automatic, the default, takes the old member out of
	// the cluster and lets the pod join as a new one. Manual waits for kubectl restate replace-node.
	NodeReplacement NodeReplacement `json:"nodeReplacement,omitempty"`

	// Turns off the check of image changes. Without it, the operator refuses a compute.image that skips a minor
	// version, or that downgrades further than the stored data is known to allow.
	SkipVersionCheck bool `json:"skipVersionCheck,omitempty"`
}

// Bootstraps reports whether the operator supplies what the nodes need to form a cluster.
func (c Cluster) Bootstraps() bool { return c.Replication > 0 || c.Partitions > 0 }

// Provisions reports whether the operator provisions the cluster.
func (c Cluster) Provisions() bool { return c.AutoProvision || c.Bootstraps() }

// ScaleDown says what lowering the number of nodes does.
// +kubebuilder:validation:Enum=Drain;Immediate
type ScaleDown string

// The values of ScaleDown.
const (
	ScaleDownDrain     ScaleDown = "Drain"
	ScaleDownImmediate ScaleDown = "Immediate"
)

// NodeReplacement says who starts the replacement of a node that has lost its data.
// +kubebuilder:validation:Enum=Automatic;Manual
type NodeReplacement string

// The values of NodeReplacement.
const (
	NodeReplacementAutomatic NodeReplacement = "Automatic"
	NodeReplacementManual    NodeReplacement = "Manual"
)

// Zones says how a cluster uses the zones of its Kubernetes cluster.
type Zones struct {
	// How many zones keep a copy of each partition and log. Writes outlast the loss of a zone if this is at least 2,
	// and the nodes are in at least 3 zones and in more than this many. A change restarts no pod.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=255
	Replication int32 `json:"replication"`
}

// Snapshots names an object store.
type Snapshots struct {
	// The bucket and prefix, such as s3://bucket/prefix. Give each cluster its own.
	// +kubebuilder:validation:Pattern=`^(s3|gs|az)://.+`
	Destination string `json:"destination"`

	// How often each partition is snapshotted. Defaults to 30m.
	// +kubebuilder:validation:Pattern=`^([0-9]+[smhd])+$`
	Interval string `json:"interval,omitempty"`

	// The URL of an S3-compatible server other than AWS.
	// +kubebuilder:validation:Pattern=`^https?://.+`
	Endpoint string `json:"endpoint,omitempty"`

	// The S3 region.
	Region string `json:"region,omitempty"`

	// A Secret in the cluster's namespace, with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
	// Without it the pods use their cloud identity.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
}

// NodeStatus is what Restate says of one node.
type NodeStatus struct {
	// The node's name, which is its pod's.
	Name string `json:"name"`

	// Restate's id of the node, such as N1.
	ID string `json:"id"`

	// The node's state: alive, suspect or dead. It is unknown while no node answers the operator.
	State string `json:"state"`

	// The version of Restate that it runs.
	Version string `json:"version,omitempty"`

	// The zone that Restate knows it to be in.
	Zone string `json:"zone,omitempty"`
}

// ReplicationStatus is the replication that Restate is set to, such as {node: 2}.
type ReplicationStatus struct {
	// The replication of partitions, such as {node: 2}.
	Partitions string `json:"partitions"`

	// The replication of logs, such as {node: 2}.
	Logs string `json:"logs"`
}

// PartitionsStatus counts a cluster's partitions.
type PartitionsStatus struct {
	// The number of partitions in the cluster.
	Total int32 `json:"total"`

	// The number of partitions whose leader is alive and has caught up.
	Available int32 `json:"available"`
}

// ShrinkStatus is the progress of a node's removal.
type ShrinkStatus struct {
	// The name of the node that is being removed.
	Node string `json:"node"`

	// The step that the removal has reached.
	Step string `json:"step"`
}

// ReplacementStatus is the progress of a node's replacement.
type ReplacementStatus struct {
	// The name of the node that is being replaced.
	Node string `json:"node"`

	// The step that the replacement has reached.
	Step string `json:"step"`
}
