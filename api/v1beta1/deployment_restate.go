package v1beta1

// Restate says where and how versions are registered, drained and removed.
type Restate struct {
	// The Restate server to register with. After a change, each old version drains on the server that it was
	// registered with.
	Register Endpoint `json:"register"`

	// The path under which the pods serve Restate's protocol. A change makes a new version.
	// +nullable
	ServicePath string `json:"servicePath,omitempty"`

	// Makes Restate call the pods over HTTP/1.1 instead of HTTP/2. A change makes a new version.
	// +nullable
	UseHTTP11 *bool `json:"useHttp11,omitempty"`

	// How Restate Cloud reaches the pods: through the environment's tunnel pods (external, the
	// default), or through a tunnel that each pod opens itself (in-process).
	// +nullable
	TunnelMode TunnelMode `json:"tunnelMode,omitempty"`

	// Registers a new version even if Restate would refuse it as a breaking change, such as a change of
	// a service's type.
	// +nullable
	AllowBreakingChanges bool `json:"allowBreakingChanges,omitempty"`

	// What happens to a service that the current version no longer offers. Keep, the default, lets
	// the last version that offers it serve on. Drain removes it from Restate once it has no work.
	// +nullable
	RemovedServices RemovedServices `json:"removedServices,omitempty"`

	// How long an old version keeps its pods after its last invocation, in seconds. Defaults to 300.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	DrainDelaySeconds *int64 `json:"drainDelaySeconds,omitempty"`

	// The most pods that a draining version keeps. If this is absent, the version keeps all the pods that it had.
	// +kubebuilder:validation:Minimum=1
	DrainingReplicas int32 `json:"drainingReplicas,omitempty"`

	// Moves suspended and backing-off invocations from old versions to the latest, so that old versions end.
	// The latest version's code must be able to replay their journals.
	MoveInvocations *MoveInvocations `json:"moveInvocations,omitempty"`

	// Publishes each service's running and due invocations as the operator's metric
	// restate_operator_service_backlog, for an autoscaler. That costs Restate one query every 15 seconds.
	PublishBacklog bool `json:"publishBacklog,omitempty"`

	// What deleting this object does. drain, the default, waits for invocations, then deregisters
	// and removes each version. background does the same after this object has gone, and a new object of
	// the same name takes the versions back. force does not wait. abandon removes the versions without calling
	// Restate. orphan leaves them running and registered, for a successor of the same name.
	// +nullable
	DeletePolicy DeletePolicy `json:"deletePolicy,omitempty"`

	// The deadline of a deletion that drains.
	// +nullable
	Drain Drain `json:"drain,omitempty,omitzero"`
}

// Endpoint names a Restate admin API, in exactly one of four ways.
// +kubebuilder:validation:XValidation:rule="(has(self.cluster) ? 1 : 0) + (has(self.cloud) ? 1 : 0) + (has(self.service) ? 1 : 0) + (has(self.url) ? 1 : 0) == 1",message="set exactly one of cluster, cloud, service and url"
type Endpoint struct {
	// The name of a RestateCluster. The pods get the label that its NetworkPolicies ask for.
	Cluster string `json:"cluster,omitempty"`

	// The name of a RestateCloudEnvironment.
	Cloud string `json:"cloud,omitempty"`

	// A Service in front of the admin API.
	Service *ServiceReference `json:"service,omitempty"`

	// The admin API's URL. A path is used as a prefix.
	URL string `json:"url,omitempty"`
}

// ServiceReference names a Service in front of a Restate admin API.
type ServiceReference struct {
	// The Service's name.
	Name string `json:"name"`

	// The Service's namespace.
	Namespace string `json:"namespace"`

	// The Service's port. Defaults to 9070.
	// +nullable
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// A prefix of the admin API's paths.
	// +nullable
	Path string `json:"path,omitempty"`
}

// Drain is the deadline of a deletion that drains.
type Drain struct {
	// Seconds from the deletion to the deadline. Defaults to 3600.
	// +nullable
	// +kubebuilder:validation:Minimum=0
	TimeoutSeconds *int64 `json:"timeoutSeconds,omitempty"`

	// What happens at the deadline. hold, the default, reports the deletion as overdue and keeps waiting. force
	// removes the versions, and their invocations cannot finish.
	// +nullable
	OnTimeout OnTimeout `json:"onTimeout,omitempty"`
}

// TunnelMode says how Restate Cloud reaches pods.
// +kubebuilder:validation:Enum=external;in-process
type TunnelMode string

// The values of TunnelMode.
const (
	TunnelExternal  TunnelMode = "external"
	TunnelInProcess TunnelMode = "in-process"
)

// RemovedServices says what happens to a service that the current version no longer offers.
// +kubebuilder:validation:Enum=Keep;Drain
type RemovedServices string

// The values of RemovedServices.
const (
	KeepRemovedServices  RemovedServices = "Keep"
	DrainRemovedServices RemovedServices = "Drain"
)

// DeletePolicy says what deleting a RestateDeployment does.
// +kubebuilder:validation:Enum=drain;background;force;abandon;orphan
type DeletePolicy string

// The values of DeletePolicy.
const (
	DeleteDrain      DeletePolicy = "drain"
	DeleteBackground DeletePolicy = "background"
	DeleteForce      DeletePolicy = "force"
	DeleteAbandon    DeletePolicy = "abandon"
	DeleteOrphan     DeletePolicy = "orphan"
)

// OnTimeout says what a draining deletion does at its deadline.
// +kubebuilder:validation:Enum=hold;force
type OnTimeout string

// The values of OnTimeout.
const (
	OnTimeoutHold  OnTimeout = "hold"
	OnTimeoutForce OnTimeout = "force"
)
