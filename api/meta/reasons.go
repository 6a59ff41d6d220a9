package meta

// Reason is the machine-readable cause in a condition, an event or an error metric.
type Reason string

// Reasons of every kind.
const (
	Reconciled      Reason = "Reconciled"
	Disabled        Reason = "Disabled"
	Suspending      Reason = "Suspended"
	Resumed         Reason = "Resumed"
	DeleteRequested Reason = "DeleteRequested"
	FailedReconcile Reason = "FailedReconcile"
	InvalidSpec     Reason = "InvalidSpec"
	ChildConflict   Reason = "ChildConflict"
	ChildRejected   Reason = "ChildRejected"
	AnotherOperator Reason = "AnotherOperator"
	APINotInstalled Reason = "APINotInstalled"
)

// Reasons of events on the operator's own pod.
const (
	WaitingForCRD  Reason = "WaitingForCRD"
	CRDsAvailable  Reason = "CRDsAvailable"
	WaitingForRBAC Reason = "WaitingForRBAC"
)

// Reasons of a RestateCluster.
const (
	StatefulSetScaling                  Reason = "StatefulSetScaling"
	StatefulSetPodNotReady              Reason = "StatefulSetPodNotReady"
	StatefulSetRolling                  Reason = "StatefulSetRolling"
	StatefulSetRecreating               Reason = "StatefulSetRecreating"
	PersistentVolumeClaimNotBound       Reason = "PersistentVolumeClaimNotBound"
	StorageChangeRefused                Reason = "StorageChangeRefused"
	VolumesGrowing                      Reason = "VolumesGrowing"
	Stopped                             Reason = "Stopped"
	NamespaceTerminating                Reason = "NamespaceTerminating"
	ProvisioningPodNotRunning           Reason = "ProvisioningPodNotRunning"
	ProvisioningFailed                  Reason = "ProvisioningFailed"
	Provisioned                         Reason = "Provisioned"
	PodIdentityAssociationNotSynced     Reason = "PodIdentityAssociationNotSynced"
	PodIdentityAssociationCanaryPending Reason = "PodIdentityAssociationCanaryPending"
	PodIdentityAssociationCanaryFailed  Reason = "PodIdentityAssociationCanaryFailed"
	IAMPolicyMemberCRDNotFound          Reason = "IAMPolicyMemberCRDNotFound"
	IAMPolicyMemberNotReady             Reason = "IAMPolicyMemberNotReady"
	WorkloadIdentityCanaryPending       Reason = "WorkloadIdentityCanaryPending"
	WorkloadIdentityCanaryFailed        Reason = "WorkloadIdentityCanaryFailed"
	AzureIdentityConflict               Reason = "AzureIdentityConflict"
	AzureIdentityCRDNotFound            Reason = "AzureIdentityCRDNotFound"
	AzureIdentityNotReady               Reason = "AzureIdentityNotReady"
	AzureWorkloadIdentityCanaryPending  Reason = "AzureWorkloadIdentityCanaryPending"
	AzureWorkloadIdentityCanaryFailed   Reason = "AzureWorkloadIdentityCanaryFailed"
	NetworkPoliciesDisabled             Reason = "NetworkPoliciesDisabled"
	SecretProviderClassesDisabled       Reason = "SecretProviderClassesDisabled"
	InvalidClientCertificate            Reason = "InvalidClientCertificate"
	FeatureNotEnabled                   Reason = "FeatureNotEnabled"
	Unsupported                         Reason = "Unsupported"
	DataRetained                        Reason = "DataRetained"
	DataDeleted                         Reason = "DataDeleted"
	NotYetProtected                     Reason = "NotYetProtected"
)

// Reasons of a RestateCluster's nodes.
const (
	NodesNotServing     Reason = "NodesNotServing"
	NodesRolling        Reason = "NodesRolling"
	NodeRestarted       Reason = "NodeRestarted"
	RollStopped         Reason = "RollStopped"
	UpgradeRefused      Reason = "UpgradeRefused"
	NodePortReachable   Reason = "NodePortReachable"
	NodePortUnreachable Reason = "NodePortUnreachable"
	Replicating         Reason = "Replicating"
	SeveralCopies       Reason = "SeveralCopies"
	SingleCopy          Reason = "SingleCopy"
	TooFewNodes         Reason = "TooFewNodes"
	Shrinking           Reason = "Shrinking"
	ShrinkFailed        Reason = "ShrinkFailed"
	ShrinkRefused       Reason = "ShrinkRefused"
	NodeRemoved         Reason = "NodeRemoved"
	DataLost            Reason = "DataLost"
	ReplacingNode       Reason = "ReplacingNode"
	ReplacementFailed   Reason = "ReplacementFailed"
	ReplacementRefused  Reason = "ReplacementRefused"
	NodeReplaced        Reason = "NodeReplaced"
	QuorumLost          Reason = "QuorumLost"
	ZoneUnknown         Reason = "ZoneUnknown"
	ZoneLossTolerated   Reason = "ZoneLossTolerated"
	ZoneLossStopsWrites Reason = "ZoneLossStopsWrites"
)

// Reasons of a RestateBackup, and of a RestateCluster's backups and its restore.
const (
	BackupPending     Reason = "BackupPending"
	BackupRefused     Reason = "BackupRefused"
	BackingUp         Reason = "BackingUp"
	SnapshotsNotReady Reason = "SnapshotsNotReady"
	BackupCompleted   Reason = "BackupCompleted"
	BackupFailed      Reason = "BackupFailed"
	BackupScheduled   Reason = "BackupScheduled"
	BackupExpired     Reason = "BackupExpired"
	ScheduleRefused   Reason = "ScheduleRefused"
	BackupNotFound    Reason = "BackupNotFound"
	RestoreRefused    Reason = "RestoreRefused"
	CheckingIsolation Reason = "CheckingIsolation"
	NotIsolated       Reason = "NotIsolated"
	Restoring         Reason = "Restoring"
	Restored          Reason = "Restored"
	VersionsMissing   Reason = "VersionsMissing"
)

// Reasons of a RestateDeployment's rollout.
const (
	Deployed                  Reason = "Deployed"
	Promoted                  Reason = "Promoted"
	HashCollision             Reason = "HashCollision"
	ClusterNotFound           Reason = "ClusterNotFound"
	ClusterNotReady           Reason = "ClusterNotReady"
	ReplicaSetNoStatus        Reason = "ReplicaSetNoStatus"
	ReplicaSetScaling         Reason = "ReplicaSetScaling"
	ReplicaSetPodNotReady     Reason = "ReplicaSetPodNotReady"
	ReplicaSetPodNotAvailable Reason = "ReplicaSetPodNotAvailable"
	ConfigurationNotReady     Reason = "ConfigurationNotReady"
	RouteNotReady             Reason = "RouteNotReady"
	ProgressDeadlineExceeded  Reason = "ProgressDeadlineExceeded"
	AdminCallFailed           Reason = "AdminCallFailed"
	AdminCallRejected         Reason = "AdminCallRejected"
	AdminURLNotAllowed        Reason = "AdminURLNotAllowed"
	RegistrationRefused       Reason = "RegistrationRefused"
	NotLatest                 Reason = "NotLatest"
	ForeignDeployment         Reason = "ForeignDeployment"
	PartiallyRouted           Reason = "PartiallyRouted"
	InvalidRestateConfig      Reason = "InvalidRestateConfig"
	InvalidURL                Reason = "InvalidUrl"
	AutoscalingApplyFailed    Reason = "AutoscalingApplyFailed"
	LatestServiceFailed       Reason = "LatestServiceFailed"
	SelectorOverlap           Reason = "SelectorOverlap"
	SettingIgnored            Reason = "SettingIgnored"
	UpdatedInPlace            Reason = "UpdatedInPlace"
	VersionRestored           Reason = "VersionRestored"
	VersionLost               Reason = "VersionLost"
	VersionUpkeepFailed       Reason = "VersionUpkeepFailed"
	RollbackBlocked           Reason = "RollbackBlocked"
	NoReplicas                Reason = "NoReplicas"
	RegistrationLost          Reason = "RegistrationLost"
	VersionPodsFailing        Reason = "VersionPodsFailing"
)

// Reasons of spec.rollout, and of the moving of invocations.
const (
	GateRunning      Reason = "GateRunning"
	AwaitingApproval Reason = "AwaitingApproval"
	GatePassed       Reason = "GatePassed"
	GateFailed       Reason = "GateFailed"
	Analyzing        Reason = "Analyzing"
	AnalysisPassed   Reason = "AnalysisPassed"
	RolledBack       Reason = "RolledBack"
	Aborted          Reason = "Aborted"
	AnalysisSkipped  Reason = "AnalysisSkipped"
	RequestRefused   Reason = "RequestRefused"
	ConfigNotFound   Reason = "ConfigNotFound"
	ConfigGone       Reason = "ConfigGone"
	InvocationsMoved Reason = "InvocationsMoved"
	MoveFailed       Reason = "MoveFailed"
	MoveStopped      Reason = "MoveStopped"
)

// Reasons of the ownership of services, of their settings and of their Kafka subscriptions.
const (
	ServiceTaken         Reason = "ServiceTaken"
	ServiceHandedOver    Reason = "ServiceHandedOver"
	ServiceClaimed       Reason = "ServiceClaimed"
	ServiceMissing       Reason = "ServiceMissing"
	HandlerMissing       Reason = "HandlerMissing"
	SettingsChanged      Reason = "SettingsChanged"
	SettingsRefused      Reason = "SettingsRefused"
	SettingsReset        Reason = "SettingsReset"
	Subscribed           Reason = "Subscribed"
	Unsubscribed         Reason = "Unsubscribed"
	SubscriptionRefused  Reason = "SubscriptionRefused"
	SubscriptionsLeft    Reason = "SubscriptionsLeft"
	KafkaClusterNotFound Reason = "KafkaClusterNotFound"
)

// Reasons of a RestateCluster's Kafka clusters and concurrency rules.
const (
	KafkaConfigured    Reason = "KafkaConfigured"
	KafkaNotConfigured Reason = "KafkaNotConfigured"
	LimitsApplied      Reason = "LimitsApplied"
	LimitsNotApplied   Reason = "LimitsNotApplied"
)

// Reasons why an old version is kept, in .status.versions[].heldBy. The reason of a failed call to Restate can
// appear there too.
const (
	HeldByInvocations   Reason = "Invocations"
	HeldByRouting       Reason = "Serving"
	HeldByDroppedRoutes Reason = "StillLatest"
	HeldByClaimant      Reason = "Claimant"
	HeldByDrainDelay    Reason = "DrainDelay"
	HeldByOlderVersions Reason = "OlderVersions"
	HeldByAnalysis      Reason = "Analysis"
	HeldByMoves         Reason = "MovedInvocations"
	HeldByHistory       Reason = "History"
	HeldByBackup        Reason = "Backup"
	HeldByRetainedData  Reason = "RetainedData"
)

// Reasons of a RestateDeployment's deletion.
const (
	DeploymentInUse      Reason = "DeploymentInUse"
	DeploymentDraining   Reason = "DeploymentDraining"
	DeletionDrainOverdue Reason = "DeletionDrainOverdue"
	ForcedDeletion       Reason = "ForcedDeletion"
	RegistrationsLeft    Reason = "RegistrationsLeft"
	VersionsKept         Reason = "VersionsKept"
	VersionTakenBack     Reason = "VersionTakenBack"
	VersionNotMarked     Reason = "VersionNotMarked"
	VersionRemoved       Reason = "VersionRemoved"
)

// Reasons of a RestateCloudEnvironment, and of the RestateDeployments that use one.
const (
	CloudEnvironmentNotFound Reason = "RestateCloudEnvironmentNotFound"
	NamespaceNotAllowed      Reason = "NamespaceNotAllowed"
	SecretNotFound           Reason = "SecretNotFound"
	SecretKeyNotFound        Reason = "SecretKeyNotFound"
	InvalidBearerToken       Reason = "InvalidBearerToken"
	TunnelNotAvailable       Reason = "TunnelNotAvailable"
	RemoteProxyOpen          Reason = "RemoteProxyOpen"
	EnvironmentInUse         Reason = "EnvironmentInUse"
)

// Reasons of a RemoteOperator.
const (
	Running        Reason = "Running"
	TargetNotFound Reason = "TargetNotFound"
	TargetTaken    Reason = "TargetTaken"
	RightsMissing  Reason = "RightsMissing"
	TargetsInUse   Reason = "TargetsInUse"
	SpecAdvice     Reason = "SpecAdvice"
)

// Reasons of a RemoteOperator's targets. The first six are Orkestra's.
const (
	ReconcileSucceeded Reason = "ReconcileSucceeded"
	ReconcileError     Reason = "ReconcileError"
	DenyRuleViolation  Reason = "DenyRuleViolation"
	ValidationPassed   Reason = "ValidationPassed"
	WarnRuleViolation  Reason = "WarnRuleViolation"
	NoWarnings         Reason = "NoWarnings"
	GateShut           Reason = "GateShut"
	HandlerRunning     Reason = "HandlerRunning"
	HandlerFailed      Reason = "HandlerFailed"
	Finalizing         Reason = "Finalizing"
	FinalizeOverdue    Reason = "FinalizeOverdue"
	ReplyAdvice        Reason = "ReplyAdvice"
)
