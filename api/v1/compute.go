package v1

import corev1 "k8s.io/api/core/v1"

// Compute describes the pods that run Restate.
type Compute struct {
	// The number of nodes. If it is absent the operator leaves the StatefulSet's count alone, which starts at 1.
	// Lowering it drains the nodes that are removed; see cluster.scaleDown. 0 stops the cluster, and keeps its data.
	// +nullable
	Replicas *int32 `json:"replicas,omitempty"`

	// Any new value restarts the nodes, one at a time.
	RestartedAt string `json:"restartedAt,omitempty"`

	// The Restate server image.
	Image string `json:"image"`

	// When to pull the image: Always, IfNotPresent or Never.
	// +nullable
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// Secrets in the cluster's namespace for pulling images. The operator's Jobs use them too.
	// +nullable
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Replaces the image's entry point.
	// +nullable
	Command []string `json:"command,omitempty"`

	// Replaces the image's arguments.
	// +nullable
	Args []string `json:"args,omitempty"`

	// Environment of the Restate container. An entry replaces the operator's entry of the same name.
	// +nullable
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty"`

	// CPU and memory of the Restate container.
	// +nullable
	Resources corev1.ResourceRequirements `json:"resources,omitempty,omitzero"`

	// Hooks of the Restate container.
	// +nullable
	Lifecycle *corev1.Lifecycle `json:"lifecycle,omitempty"`

	// Extra labels of the pods.
	// +nullable
	Labels map[string]string `json:"labels,omitempty"`

	// Extra annotations of the pods.
	// +nullable
	Annotations map[string]string `json:"annotations,omitempty"`

	// The pods' DNS policy. Defaults to ClusterFirst.
	// +nullable
	DNSPolicy corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// The pods' extra DNS settings.
	// +nullable
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`

	// Labels that a node must have to run the pods and the operator's Jobs.
	// +mapType=atomic
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// The pods' scheduling constraints. The operator's Jobs get its nodeAffinity.
	// +nullable
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Taints that the pods and the operator's Jobs tolerate.
	// +nullable
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// How the pods spread over zones or nodes.
	// +nullable
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// The PriorityClass of the pods and the operator's Jobs.
	// +nullable
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// How long a pod may take to stop, in seconds. Defaults to 60.
	// +nullable
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// Containers that run beside Restate, as init containers with restartPolicy Always.
	// +nullable
	Sidecars []corev1.Container `json:"sidecars,omitempty"`

	// Extra volumes of the pods. The names storage, tmp and config are reserved.
	// +nullable
	ExtraVolumes []corev1.Volume `json:"extraVolumes,omitempty"`

	// Extra mounts of the Restate container.
	// +nullable
	ExtraVolumeMounts []corev1.VolumeMount `json:"extraVolumeMounts,omitempty"`
}

// Helpers fits the operator's own containers to a namespace that has a quota, a mesh or other policies.
type Helpers struct {
	// CPU and memory of each of these containers. With security.trustedCaCerts or cluster.zones, a change restarts
	// the nodes.
	// +nullable
	Resources corev1.ResourceRequirements `json:"resources,omitempty,omitzero"`

	// Extra labels of the Jobs and their pods, which do not get compute.labels.
	// +nullable
	Labels map[string]string `json:"labels,omitempty"`

	// Extra annotations of the Jobs and their pods, which do not get compute.annotations.
	// +nullable
	Annotations map[string]string `json:"annotations,omitempty"`
}
