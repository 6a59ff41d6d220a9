package v1beta1

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// RestateCloudEnvironment connects to an environment of Restate Cloud. It runs a tunnel in the
// operator's namespace, and lets RestateDeployments register there.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rce,categories=restate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environmentId`
// +kubebuilder:printcolumn:name=Region,type=string,JSONPath=`.spec.region`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule="oldSelf.hasValue() || (self.metadata.name.size() <= 56 && !self.metadata.name.contains('.'))",optionalOldSelf=true,message="metadata.name names the Service tunnel-NAME: use at most 56 characters and no dots"
type RestateCloudEnvironment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The environment to connect to.
	Spec RestateCloudEnvironmentSpec `json:"spec"`

	// What the operator last observed.
	// +kubebuilder:default={"observedGeneration":-1}
	Status RestateCloudEnvironmentStatus `json:"status,omitempty,omitzero"`
}

// RestateCloudEnvironmentSpec describes an environment of Restate Cloud.
type RestateCloudEnvironmentSpec struct {
	// The environment's id, with or without the prefix env_.
	EnvironmentID string `json:"environmentId"`

	// The environment's region, such as us or eu.
	Region string `json:"region"`

	// The key that verifies the environment's requests. It starts with publickeyv1_ and is not secret.
	SigningPublicKey string `json:"signingPublicKey"`

	// The credentials for the admin API and the tunnel.
	Authentication Authentication `json:"authentication"`

	// Replaces https://tunnel.REGION.restate.cloud:9080 in registered URLs. The port defaults to 9080.
	// +nullable
	ProxyBaseURL string `json:"proxyBaseUrl,omitempty"`

	// The namespaces whose RestateDeployments may use this environment. Absent or empty means all.
	// +nullable
	// +listType=set
	AllowedNamespaces []string `json:"allowedNamespaces,omitempty"`

	// The namespaces whose RestateDeployments may register, by their labels. Absent means all. If allowedNamespaces
	// is set too, a namespace must satisfy both.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn'] ? has(e.values) && size(e.values) > 0 : e.operator in ['Exists', 'DoesNotExist'] && (!has(e.values) || size(e.values) == 0))",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Listed, the default, protects only the services that a RestateDeployment lists in spec.services. Namespace also
	// keeps a RestateDeployment from taking any service that another namespace serves.
	ServiceOwnership meta.ServiceOwnership `json:"serviceOwnership,omitempty"`

	// The tunnel pods. They run even if this is absent.
	// +nullable
	Tunnel Tunnel `json:"tunnel,omitempty,omitzero"`
}

// Allows reports whether allowedNamespaces lets a namespace use the environment.
func (s *RestateCloudEnvironmentSpec) Allows(namespace string) bool {
	return len(s.AllowedNamespaces) == 0 || slices.Contains(s.AllowedNamespaces, namespace)
}

// Authentication holds the credentials of an environment.
type Authentication struct {
	// The Secret in the operator's namespace that holds the API token. A new token restarts the tunnel.
	Secret SecretReference `json:"secret"`
}

// SecretReference names one key of a Secret.
type SecretReference struct {
	// The Secret's name.
	Name string `json:"name"`

	// The key within the Secret.
	Key string `json:"key"`
}

// Tunnel describes the pods through which Restate Cloud reaches services.
type Tunnel struct {
	// The tunnel's name in registered URLs. Defaults to this object's UID, which is lost when the
	// object is recreated. Changing it strands invocations that are pinned to the old URLs.
	// +nullable
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-_A-Za-z0-9]*$`
	Name string `json:"name,omitempty"`

	// Also serves the environment's ingress (8080) and admin API (9070), without authentication.
	// +nullable
	RemoteProxy bool `json:"remoteProxy,omitempty"`

	// Who may reach the ports of remoteProxy. Absent or empty means every pod.
	// +nullable
	// +listType=atomic
	RemoteProxyPeers []networkingv1.NetworkPolicyPeer `json:"remoteProxyPeers,omitempty"`

	// The number of pods. Defaults to 1. Use 0 if all services tunnel in-process.
	// +nullable
	Replicas *int32 `json:"replicas,omitempty"`

	// Adds a PodDisruptionBudget that lets one pod be evicted at a time.
	// +nullable
	PodDisruptionBudget bool `json:"podDisruptionBudget,omitempty"`

	// The tunnel client's image. Defaults to the operator's --tunnel-client-default-image.
	// +nullable
	Image string `json:"image,omitempty"`

	// When to pull the image: Always, IfNotPresent or Never.
	// +nullable
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// Secrets in the operator's namespace for pulling the image.
	// +nullable
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Environment of the tunnel client. An entry replaces the operator's entry of the same name.
	// +nullable
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty"`

	// CPU and memory. Defaults to requests of 1 CPU and 1Gi, and limits of 2 CPUs and 2Gi.
	// +nullable
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// Makes the pods meet the Pod Security level restricted.
	// +nullable
	RestrictedPods bool `json:"restrictedPods,omitempty"`

	// Leaves the user and group ids of the pods to the platform, as OpenShift requires.
	// +nullable
	PlatformUserIDs bool `json:"platformUserIds,omitempty"`

	// The pods' DNS policy. Defaults to ClusterFirst.
	// +nullable
	DNSPolicy corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// The pods' extra DNS settings.
	// +nullable
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`

	// Labels that a node must have to run the pods.
	// +mapType=atomic
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// The pods' scheduling constraints.
	// +nullable
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Taints that the pods tolerate.
	// +nullable
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// How the pods spread over zones or nodes.
	// +nullable
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

// RestateCloudEnvironmentStatus is what the operator last observed of an environment.
type RestateCloudEnvironmentStatus struct {
	meta.Status `json:",inline"`
}

// RestateCloudEnvironmentList is a list of RestateCloudEnvironments.
//
// +kubebuilder:object:root=true
type RestateCloudEnvironmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RestateCloudEnvironment `json:"items"`
}

// CommonStatus returns the part of status that all kinds share.
func (e *RestateCloudEnvironment) CommonStatus() *meta.Status { return &e.Status.Status }

// GetConditions returns the status conditions.
func (e *RestateCloudEnvironment) GetConditions() []metav1.Condition { return e.Status.Conditions }

// SetConditions replaces the status conditions.
func (e *RestateCloudEnvironment) SetConditions(conditions []metav1.Condition) {
	e.Status.Conditions = conditions
}
