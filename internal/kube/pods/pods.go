// Package pods holds what the pod templates of Restate and of the tunnel have in common.
package pods

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// H2C is the appProtocol of Restate's ports.
const H2C = "kubernetes.io/h2c"

// Named returns a pod's container, or an empty one. A position says nothing, since admission can put a sidecar first.
func Named(pod corev1.PodSpec, name string) corev1.Container {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

// HealthProbe returns a probe that sends GET /health to a port.
func HealthProbe(port, initialDelaySeconds int32) *corev1.Probe {
	request := &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(port)}
	return &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{HTTPGet: request},
		InitialDelaySeconds: initialDelaySeconds,
	}
}

// Env puts the user's variables between the operator's two lists. A variable that the user sets replaces the
// operator's variable of the same name.
func Env(before, user, after []corev1.EnvVar) []corev1.EnvVar {
	overridden := func(ours corev1.EnvVar) bool {
		return slices.ContainsFunc(user, func(theirs corev1.EnvVar) bool { return theirs.Name == ours.Name })
	}
	before = slices.DeleteFunc(slices.Clone(before), overridden)
	after = slices.DeleteFunc(slices.Clone(after), overridden)
	return slices.Concat(before, user, after)
}

// SecretFile is a volume with one key of a Secret as one file. mode may be nil.
func SecretFile(volume, secret, key, path string, mode *int32) corev1.Volume {
	return corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: secret, Items: []corev1.KeyToPath{{Key: key, Path: path, Mode: mode}},
	}}}
}

// DisruptionBudget lets one of the selected pods be evicted at a time.
func DisruptionBudget(metadata metav1.ObjectMeta, selector map[string]string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metadata, Spec: policyv1.PodDisruptionBudgetSpec{
		MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: selector},
	}}
}

// TCP returns NetworkPolicy ports.
func TCP(ports ...int32) []networkingv1.NetworkPolicyPort {
	var all []networkingv1.NetworkPolicyPort
	for _, port := range ports {
		all = append(all, networkingv1.NetworkPolicyPort{
			Protocol: new(corev1.ProtocolTCP),
			Port:     new(intstr.FromInt32(port)),
		})
	}
	return all
}

// Literal keeps Kubernetes from expanding $(NAME) in a variable's value.
func Literal(value string) string { return strings.ReplaceAll(value, "$", "$$") }
