package v1

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// Security describes a cluster's network access, keys and cloud identities.
type Security struct {
	// Extra annotations of the Service named restate.
	// +nullable
	ServiceAnnotations map[string]string `json:"serviceAnnotations,omitempty"`

	// Extra annotations of the ServiceAccount. With the operator's --gcp-workload-identity,
	// iam.gke.io/gcp-service-account also binds that Google service account.
	// +nullable
	ServiceAccountAnnotations map[string]string `json:"serviceAccountAnnotations,omitempty"`

	// Removes all of the operator's NetworkPolicies from the cluster's namespace.
	// +nullable
	DisableNetworkPolicies bool `json:"disableNetworkPolicies,omitempty"`

	// Who may reach each port. An absent list admits nobody, and an empty list admits everybody.
	// +nullable
	NetworkPeers NetworkPeers `json:"networkPeers,omitempty,omitzero"`

	// Admits the operator to the admin port, which it needs to register services. Defaults to true.
	// +nullable
	AllowOperatorAccessToAdmin *bool `json:"allowOperatorAccessToAdmin,omitempty"`

	// The namespaces whose RestateDeployments may register, by their labels. Absent means all. The versions of a
	// namespace that is no longer selected go on serving and draining.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn'] ? has(e.values) && size(e.values) > 0 : e.operator in ['Exists', 'DoesNotExist'] && (!has(e.values) || size(e.values) == 0))",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Listed, the default, protects only the services that a RestateDeployment lists in spec.services. Namespace also
	// keeps a RestateDeployment from taking any service that another namespace serves.
	ServiceOwnership meta.ServiceOwnership `json:"serviceOwnership,omitempty"`

	// What the pods may reach besides DNS, public addresses, each other and pods labelled
	// allow.restate.dev/NAME. One empty rule allows everything.
	// +nullable
	NetworkEgressRules []EgressRule `json:"networkEgressRules,omitempty"`

	// The key with which Restate signs its requests to services.
	// +nullable
	RequestSigningPrivateKey *SigningKey `json:"requestSigningPrivateKey,omitempty"`

	// Certificate authorities that Restate trusts besides the public ones.
	// +nullable
	TrustedCACerts []SecretKey `json:"trustedCaCerts,omitempty"`

	// Restarts the pods when the content of a trustedCaCerts Secret changes. The operator then needs
	// permission to get, list and watch those Secrets.
	// +nullable
	RestartOnTrustedCAChange bool `json:"restartOnTrustedCaChange,omitempty"`

	// The IAM role that the pods assume through EKS Pod Identity. It needs the operator's
	// --aws-pod-identity-association-cluster and the ACK EKS controller.
	// +nullable
	AWSPodIdentityAssociationRoleARN string `json:"awsPodIdentityAssociationRoleArn,omitempty"`

	// AWS security groups of the pods. It needs the VPC resource controller.
	// +nullable
	AWSPodSecurityGroups []string `json:"awsPodSecurityGroups,omitempty"`

	// Gives the pods an Azure managed identity that may use the blobs under the cluster's name. It needs the
	// operator's --azure-wi-* flags and Azure Service Operator. A change restarts the pods.
	// +nullable
	AzureWorkloadIdentity bool `json:"azureWorkloadIdentity,omitempty"`

	// Makes the operator's containers meet the Pod Security level restricted. A change restarts the pods.
	// +nullable
	RestrictedPods bool `json:"restrictedPods,omitempty"`

	// Leaves the user and group ids of the pods to the platform, as OpenShift requires. A change restarts the pods.
	// +nullable
	PlatformUserIDs bool `json:"platformUserIds,omitempty"`

	// How the operator and its Jobs call the node port while the mode in config's table [tls] is prefer or require.
	// The nodes then also advertise https addresses, which restarts them.
	// +nullable
	NodePortTLS *NodePortTLS `json:"nodePortTls,omitempty"`

	// Changes which public addresses the pods may reach: it excludes the shared range 100.64.0.0/10, and adds
	// public IPv6 addresses.
	// +nullable
	StrictPublicEgress bool `json:"strictPublicEgress,omitempty"`
}

// NodePortTLS names a client certificate for the node port.
type NodePortTLS struct {
	// A Secret in the cluster's namespace with the keys tls.crt and tls.key, and with ca.crt for the authority that
	// has signed the nodes' certificates. The operator needs permission to list and watch that Secret.
	// +kubebuilder:validation:MinLength=1
	SecretName string `json:"secretName"`
}

// NetworkPeers says who may reach each port. A nil list admits nobody, and an empty one everybody.
type NetworkPeers struct {
	// Who may invoke services, on port 8080.
	// +nullable
	// +optional
	// +listType=atomic
	Ingress []networkingv1.NetworkPolicyPeer `json:"ingress,omitzero"`

	// Who may use the admin API, on port 9070.
	// +nullable
	// +optional
	// +listType=atomic
	Admin []networkingv1.NetworkPolicyPeer `json:"admin,omitzero"`

	// Who may reach the node port 5122, which also serves metrics. The cluster's own pods always may.
	// +nullable
	// +optional
	// +listType=atomic
	Node []networkingv1.NetworkPolicyPeer `json:"node,omitzero"`

	// The old name of the field node. It is used only when node is absent.
	// +nullable
	// +optional
	// +listType=atomic
	Metrics []networkingv1.NetworkPolicyPeer `json:"metrics,omitzero"`
}

// EgressRule allows traffic that matches both its ports and its destinations.
type EgressRule struct {
	// Destination ports. Absent or empty means all.
	// +nullable
	// +listType=atomic
	Ports []networkingv1.NetworkPolicyPort `json:"ports,omitempty"`

	// Destinations. Absent or empty means all.
	// +nullable
	// +listType=atomic
	To []networkingv1.NetworkPolicyPeer `json:"to,omitempty"`
}

// SigningKey names the source of a request signing key. Set one of secret and secretProvider.
type SigningKey struct {
	// The signing scheme. Only v1 exists.
	Version string `json:"version"`

	// A Secret that holds the key in PEM form.
	// +nullable
	Secret *SecretKey `json:"secret,omitempty"`

	// A Secrets Store CSI provider that mounts the key.
	// +nullable
	SecretProvider *SecretProvider `json:"secretProvider,omitempty"`
}

// SecretKey names one key of a Secret in the cluster's namespace.
type SecretKey struct {
	// The Secret's name.
	SecretName string `json:"secretName"`

	// The key within the Secret.
	Key string `json:"key"`
}

// SecretProvider describes a SecretProviderClass.
type SecretProvider struct {
	// The key's file within the mounted volume.
	Path string `json:"path"`

	// The provider's name, such as aws or vault.
	// +nullable
	Provider string `json:"provider,omitempty"`

	// The provider's parameters.
	// +nullable
	Parameters map[string]string `json:"parameters,omitempty"`
}
