// Package build builds the children of a RestateCloudEnvironment. It needs no cluster.
package build

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// AppName is the name label of a tunnel's objects, and the name of its container.
const AppName = "restate-cloud-tunnel-client"

const (
	healthPort = 9090
	mountName  = "bearer-token"
	mountPath  = "/restate-bearer-token"
)

// Builder builds the tunnel of one environment.
type Builder struct {
	Environment *v1beta1.RestateCloudEnvironment
	// Namespace is the operator's.
	Namespace    string
	DefaultImage string
	// WithoutNetworkPolicies is true if the operator does not manage that kind.
	WithoutNetworkPolicies bool
}

// Check stalls an environment whose remote proxy would be more open than its spec says.
func (b Builder) Check() result.Result {
	if _, wanted := b.NetworkPolicy(); wanted && b.WithoutNetworkPolicies {
		return result.Stall(meta.NetworkPoliciesDisabled,
			"spec.tunnel.remoteProxyPeers needs a NetworkPolicy, and the operator runs with "+
				"--manage-network-policies=false. Write that policy yourself and remove the field, or turn the flag on")
	}
	return result.Result{}
}

func (b Builder) selector() map[string]string {
	return map[string]string{meta.NameLabel: AppName, meta.InstanceLabel: b.Environment.TunnelObjectName()}
}

// metadata sets no owner while the environment is being deleted, so that the garbage collector does not remove a
// tunnel that is still in use.
func (b Builder) metadata() metav1.ObjectMeta {
	e := b.Environment
	metadata := metav1.ObjectMeta{
		Name: e.TunnelObjectName(), Namespace: b.Namespace,
		Labels: inherit.From(e.Labels, b.selector()), Annotations: inherit.From(e.Annotations),
	}
	if e.DeletionTimestamp == nil {
		metadata.OwnerReferences = []metav1.OwnerReference{kube.OwnerReference(e, true)}
	}
	return metadata
}

// Deployment returns the Deployment that runs the tunnel.
func (b Builder) Deployment() *appsv1.Deployment {
	tunnel := b.Environment.Spec.Tunnel
	secret := b.Environment.Spec.Authentication.Secret
	tokenVolume := pods.SecretFile(mountName, secret.Name, secret.Key, mountName, nil)
	metadata := b.metadata()
	return &appsv1.Deployment{ObjectMeta: b.metadata(), Spec: appsv1.DeploymentSpec{
		Replicas: tunnel.Replicas,
		Selector: &metav1.LabelSelector{MatchLabels: b.selector()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: metadata.Labels, Annotations: metadata.Annotations},
			Spec: corev1.PodSpec{
				AutomountServiceAccountToken:  new(false),
				TerminationGracePeriodSeconds: new(int64(310)),
				SecurityContext:               b.security().Pod(),
				Containers:                    []corev1.Container{b.container()},
				Volumes:                       []corev1.Volume{tokenVolume},
				ImagePullSecrets:              tunnel.ImagePullSecrets,
				DNSPolicy:                     tunnel.DNSPolicy,
				DNSConfig:                     tunnel.DNSConfig,
				NodeSelector:                  tunnel.NodeSelector,
				Affinity:                      tunnel.Affinity,
				Tolerations:                   tunnel.Tolerations,
				TopologySpreadConstraints:     tunnel.TopologySpreadConstraints,
			},
		},
	}}
}

func (b Builder) security() pods.Security {
	tunnel := b.Environment.Spec.Tunnel
	return pods.Security{Restricted: tunnel.RestrictedPods, PlatformUserIDs: tunnel.PlatformUserIDs}
}

func (b Builder) container() corev1.Container {
	spec := b.Environment.Spec
	var ports []corev1.ContainerPort
	for _, port := range b.ports() {
		ports = append(ports, corev1.ContainerPort{Name: port.Name, ContainerPort: port.Port})
	}
	return corev1.Container{
		Name:            AppName,
		Image:           cmp.Or(spec.Tunnel.Image, b.DefaultImage),
		ImagePullPolicy: spec.Tunnel.ImagePullPolicy,
		Ports:           ports,
		Env: pods.Env([]corev1.EnvVar{
			{Name: "RESTATE_TUNNEL_NAME", Value: b.Environment.TunnelName()},
			{Name: "RESTATE_SIGNING_PUBLIC_KEY", Value: spec.SigningPublicKey},
			{Name: "RESTATE_ENVIRONMENT_ID", Value: spec.EnvironmentID},
			{Name: "RESTATE_CLOUD_REGION", Value: spec.Region},
			{Name: "RESTATE_BEARER_TOKEN_FILE", Value: mountPath},
			{Name: "RESTATE_REMOTE_PROXY", Value: strconv.FormatBool(spec.Tunnel.RemoteProxy)},
			{Name: "RUST_BACKTRACE", Value: "1"},
			{Name: "RUST_LIB_BACKTRACE", Value: "0"},
			{Name: "RUST_LOG", Value: "info"},
		}, spec.Tunnel.Env, nil),
		Resources: ptr.Deref(spec.Tunnel.Resources, corev1.ResourceRequirements{
			Requests: cpuAndMemory("1", "1Gi"),
			Limits:   cpuAndMemory("2", "2Gi"),
		}),
		ReadinessProbe:  pods.HealthProbe(healthPort, 0),
		SecurityContext: b.security().ReadOnlyContainer(),
		VolumeMounts: []corev1.VolumeMount{
			{Name: mountName, MountPath: mountPath, SubPath: mountName, ReadOnly: true},
		},
	}
}

func cpuAndMemory(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(cpu),
		corev1.ResourceMemory: resource.MustParse(memory),
	}
}

func (b Builder) ports() []corev1.ServicePort {
	health := corev1.ServicePort{Name: "health", Port: healthPort}
	if !b.Environment.Spec.Tunnel.RemoteProxy {
		return []corev1.ServicePort{health}
	}
	return []corev1.ServicePort{
		{Name: "ingress", Port: v1.IngressPort, AppProtocol: new(pods.H2C)},
		{Name: "admin", Port: v1.AdminPort, AppProtocol: new(pods.H2C)},
		health,
	}
}

// FollowToken restarts the pods when the token changes, because a subPath mount never updates. The digest of the
// first token is saved only on the Deployment, and not in its pod template, so that taking over a running tunnel
// restarts nothing. live may be nil, and token is empty while there is none.
func (b Builder) FollowToken(desired, live *appsv1.Deployment, token string) {
	const key = meta.TokenDigestAnnotation
	live = cmp.Or(live, &appsv1.Deployment{})
	saved := live.Annotations[key]
	running := live.Spec.Template.Annotations[key]
	if token != "" {
		sum := sha256.Sum256([]byte(b.Environment.Name + "/" + token))
		digest := hex.EncodeToString(sum[:8])
		if saved != "" && saved != digest {
			running = digest
		}
		saved = digest
	}
	if saved != "" {
		desired.Annotations = inherit.Merge(desired.Annotations, map[string]string{key: saved})
	}
	if running != "" {
		template := &desired.Spec.Template
		template.Annotations = inherit.Merge(template.Annotations, map[string]string{key: running})
	}
}

// Service returns the tunnel's Service.
func (b Builder) Service() *corev1.Service {
	return &corev1.Service{ObjectMeta: b.metadata(), Spec: corev1.ServiceSpec{Selector: b.selector(), Ports: b.ports()}}
}

// DisruptionBudget returns the tunnel's PodDisruptionBudget, and whether it is wanted.
func (b Builder) DisruptionBudget() (*policyv1.PodDisruptionBudget, bool) {
	return pods.DisruptionBudget(b.metadata(), b.selector()), b.Environment.Spec.Tunnel.PodDisruptionBudget
}

// NetworkPolicy returns the policy that guards the remote proxy, and whether it is wanted.
func (b Builder) NetworkPolicy() (*networkingv1.NetworkPolicy, bool) {
	tunnel := b.Environment.Spec.Tunnel
	return &networkingv1.NetworkPolicy{ObjectMeta: b.metadata(), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: b.selector()},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{
			{From: tunnel.RemoteProxyPeers, Ports: pods.TCP(v1.IngressPort, v1.AdminPort)},
			{Ports: pods.TCP(healthPort)},
		},
	}}, tunnel.RemoteProxy && len(tunnel.RemoteProxyPeers) > 0
}
