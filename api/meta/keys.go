// Package meta holds what the operator's kinds share: status fields, conditions, reasons and well-known keys.
//
// +kubebuilder:object:generate=true
package meta

// Annotations that users set on the operator's kinds.
const (
	// ReconcileAnnotation suspends an object while its value is exactly ReconcileDisabled.
	ReconcileAnnotation = "restate.dev/reconcile"
	ReconcileDisabled   = "disabled"
	// RequestedAtAnnotation asks for a reconcile whenever its value changes.
	RequestedAtAnnotation = "reconcile.fluxcd.io/requestedAt"
	// RetryAnnotation, whenever its value changes, lets a failed gate, analysis or move run again.
	RetryAnnotation = "operator.restate.dev/retry"
	// AbortAnnotation routes back from a version, and PromoteAnnotation ends its analysis. The value is the version's
	// name, then @ and any text, such as the time. Each value is acted on once.
	AbortAnnotation   = "operator.restate.dev/abort"
	PromoteAnnotation = "operator.restate.dev/promote"
	// RestartAnnotation rolls the nodes of a RestateCluster whenever its value changes.
	RestartAnnotation = "operator.restate.dev/restart"
	// ApprovalPrefix, followed by a gate's name, holds the name of the version that is approved.
	ApprovalPrefix = "operator.restate.dev/approve-"
	// ReplaceAnnotation, on a node's PersistentVolumeClaim, asks for that node to be replaced and for the claim to be
	// deleted. Its value must be the claim's UID, so that a copy of the annotation asks for nothing.
	ReplaceAnnotation = "operator.restate.dev/replace"
)

// Annotations that the operator sets on the children of a RestateDeployment.
const (
	DeploymentAnnotation   = "restate.dev/deployment"
	DeploymentIDAnnotation = "restate.dev/deployment-id"
	PodTemplateAnnotation  = "restate.dev/pod-template"
	RegisteredAtAnnotation = "restate.dev/registered-at"
	RemoveAtAnnotation     = "restate.dev/remove-version-at"
	TagAnnotation          = "restate.dev/tag"
	TunnelNameAnnotation   = "restate.dev/tunnel-name"
)

// Annotations in which the operator keeps its own state on children.
const (
	// ProvisionedAnnotation marks a volume that belongs to a provisioned cluster.
	ProvisionedAnnotation = "operator.restate.dev/provisioned"
	// TemplateDigestAnnotation identifies the pod template that a workload was last asked to run.
	TemplateDigestAnnotation = "operator.restate.dev/template-digest"
	// TokenDigestAnnotation identifies the token that a tunnel was started with.
	TokenDigestAnnotation = "operator.restate.dev/token-digest"
	// VersionAnnotation holds the newest version of Restate that has run on a volume.
	VersionAnnotation = "operator.restate.dev/restate-version"
	// MembershipAnnotation says whether a volume's node is a member, is draining or is retired, or was stopped
	// before it was seen to join.
	MembershipAnnotation = "operator.restate.dev/membership"
	// PacedAnnotation holds a StatefulSet's update strategy while the operator rolls its pods itself.
	PacedAnnotation = "operator.restate.dev/paced-roll"
	// RestartedAtAnnotation holds spec.compute.restartedAt on the pods.
	RestartedAtAnnotation = "operator.restate.dev/restarted-at"
	// IdentityAnnotation names the cloud identity that a canary Job checks.
	IdentityAnnotation = "operator.restate.dev/identity"
	// ClusterNameAnnotation holds, on a volume, the name of the Restate cluster whose data it has.
	ClusterNameAnnotation = "operator.restate.dev/cluster-name"
	// DiscardAnnotation marks a claim that was never bound, and is to be made again with another class or size.
	DiscardAnnotation = "operator.restate.dev/discard"
	// CommandAnnotation holds the restatectl command that a Job runs.
	CommandAnnotation = "operator.restate.dev/command"
	// RecordAnnotation holds, on a version's workload, the data from which a deleted RestateVersion is rebuilt.
	RecordAnnotation = "operator.restate.dev/record"
	// DrainDelayAnnotation holds the drain delay from which RemoveAtAnnotation was worked out.
	DrainDelayAnnotation = "operator.restate.dev/drain-delay"
	// ReplacedMemberAnnotation says, on a volume, which member its node is replacing, and how far that has got.
	ReplacedMemberAnnotation = "operator.restate.dev/replaced-member"
	// DiscardedMemberAnnotation holds, on the headless Service, the member whose volume was deleted on request.
	DiscardedMemberAnnotation = "operator.restate.dev/discarded-member"
	// GivenUpAnnotation holds, on a RestateBackup that could not begin in time, a digest of its spec.
	GivenUpAnnotation = "operator.restate.dev/given-up"
	// LocationAnnotation holds a pod's region and zone, in Restate's form.
	LocationAnnotation = "operator.restate.dev/location"
	// BackupStopAnnotation says, on a StatefulSet, which backup has stopped its nodes, and how to start them again.
	BackupStopAnnotation = "operator.restate.dev/backup-stop"
	// RestoredAnnotation says, on a volume, which backup its cluster was restored from, and how.
	RestoredAnnotation = "operator.restate.dev/restored"
	// RestoredToAnnotation lists, on a RestateBackup, the snapshot destinations of the clusters restored from it.
	RestoredToAnnotation = "operator.restate.dev/restored-to"
	// CarriedSettingsAnnotation holds hand-set StatefulSet fields while the StatefulSet is recreated.
	CarriedSettingsAnnotation = "operator.restate.dev/carried-settings"
)

// Labels on children.
const (
	NameLabel            = "app.kubernetes.io/name"
	InstanceLabel        = "app.kubernetes.io/instance"
	ManagedByLabel       = "app.kubernetes.io/managed-by"
	OwnedByLabel         = "restate.dev/owned-by"
	PodTemplateHashLabel = "pod-template-hash"
	// ClusterLabel marks a Namespace that the operator created for the RestateCluster of that name.
	ClusterLabel = "operator.restate.dev/cluster"
	// BackupLabel holds, on a snapshot, a digest of the name of its RestateBackup.
	BackupLabel = "operator.restate.dev/backup"
	// ScheduledByLabel holds, on a RestateBackup, the UID of the RestateCluster whose schedule has made it.
	ScheduledByLabel = "operator.restate.dev/scheduled-by"
	// AllowLabelPrefix, followed by a cluster's name, lets that cluster's pods reach a pod.
	AllowLabelPrefix = "allow.restate.dev/"
)

// Operator is the operator's name as field manager, event reporter and value of ManagedByLabel.
const Operator = "restate-operator"

// Field managers of single keys. The Rust operator clears a key only under these names.
const (
	AnnotationsManager  = Operator + "/propagate-annotations"
	AutoscalingManager  = Operator + "/autoscaling"
	DeploymentIDManager = Operator + "/deployment-id"
	RegistrationManager = Operator + "/deployment-registration"
	RemoveAtManager     = Operator + "/remove-version-at"
	ReplicasManager     = Operator + "/propagate-replicas"
	ScaleDownManager    = Operator + "/scale-down"
	ScaleRestoreManager = Operator + "/scale-restore"
	// ProtectionManager owns the annotations that keep volumes from being pruned.
	ProtectionManager = Operator + "/protection"
	// CarriedSettingsManager owns hand-set StatefulSet fields after the StatefulSet was recreated.
	CarriedSettingsManager = Operator + "-update-strategy"
)
