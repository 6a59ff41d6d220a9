package build

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

const portName = "restate"

// Service returns a version's Service. It takes its selector from the ReplicaSet, because the RestateDeployment's
// selector may have changed since this version was created.
func Service(d *v1beta1.RestateDeployment, replicaSet *appsv1.ReplicaSet) *corev1.Service {
	target, _ := TargetPort(replicaSet)
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: replicaSet.Name, Namespace: d.Namespace,
			Labels: inherit.From(d.Labels, OwnLabels(d)), Annotations: inherit.From(d.Annotations),
			OwnerReferences: []metav1.OwnerReference{kube.OwnerReference(replicaSet, true)},
		},
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: inherit.Merge(AllowLabelsOf(replicaSet), replicaSet.Spec.Selector.MatchLabels),
			Ports: []corev1.ServicePort{{
				Name:       portName,
				Protocol:   corev1.ProtocolTCP,
				Port:       v1beta1.ServicePort,
				TargetPort: intstr.FromInt32(target),
			}},
		},
	}
}

// AllowLabelsOf returns the labels by which clusters' NetworkPolicies select a version's pods. Its Service must select
// by them too, because the policy agent of EKS allows a ClusterIP only if a rule matches the Service's own selector.
func AllowLabelsOf(replicaSet *appsv1.ReplicaSet) map[string]string {
	labels := maps.Clone(replicaSet.Spec.Template.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.HasPrefix(key, meta.AllowLabelPrefix) })
	return labels
}

// TargetPort returns the port of the pods that Restate is to call: the one named restate, or else the first that a
// container declares, or else the SDKs' default. It is a guess unless it has that name.
func TargetPort(replicaSet *appsv1.ReplicaSet) (port int32, isGuess bool) {
	ports := containerPorts(replicaSet)
	if len(ports) == 0 {
		return v1beta1.ServicePort, true
	}
	named := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == portName })
	return ports[max(named, 0)].ContainerPort, named < 0
}

// LatestService returns the Service whose name stays the same across versions, selecting the given version's pods.
// That version's RestateVersion is its second owner, so that the Service survives a foreground deletion.
func LatestService(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, replicaSet *appsv1.ReplicaSet,
) *corev1.Service {
	service := Service(d, replicaSet)
	service.Name = d.LatestServiceName()
	service.OwnerReferences = []metav1.OwnerReference{kube.OwnerReference(d, true), kube.OwnerReference(record, false)}

	var ports []corev1.ServicePort
	for _, port := range containerPorts(replicaSet) {
		protocol := cmp.Or(port.Protocol, corev1.ProtocolTCP)
		isSamePort := func(p corev1.ServicePort) bool { return p.Port == port.ContainerPort && p.Protocol == protocol }
		if slices.ContainsFunc(ports, isSamePort) {
			continue
		}
		name := port.Name
		if name == "" || slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == name }) {
			name = fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port.ContainerPort)
		}
		ports = append(ports, corev1.ServicePort{
			Name: name, Protocol: protocol, Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	if len(ports) > 0 {
		service.Spec.Ports = ports
	}
	return service
}

// Autoscaler returns the HorizontalPodAutoscaler of an old version that still has work.
func Autoscaler(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) (*unstructured.Unstructured, error) {
	spec, err := decode(d.Spec.Autoscaling.Raw)
	if err != nil {
		return nil, err
	}
	spec["scaleTargetRef"] = map[string]any{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": record.Name}
	minReplicas, isNumber := spec["minReplicas"].(int64)
	if isNumber && minReplicas < 1 {
		spec["minReplicas"] = int64(1)
	}
	autoscaler := child(autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler"), record, spec)
	autoscaler.SetLabels(OwnLabels(d))
	autoscaler.SetOwnerReferences(Owners(d, record))
	return autoscaler, nil
}

func containerPorts(replicaSet *appsv1.ReplicaSet) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range ownContainers(replicaSet) {
		ports = append(ports, container.Ports...)
	}
	return ports
}

// ownContainers leaves out the containers that admission has added. A sidecar that comes first would otherwise get
// Restate's calls.
func ownContainers(replicaSet *appsv1.ReplicaSet) []corev1.Container {
	stored := replicaSet.Spec.Template.Spec.Containers
	if len(stored) == 1 {
		return stored
	}
	var declared struct {
		Spec struct{ Containers []struct{ Name string } }
	}
	// The annotation begins with the template that the spec had, and may go on with the digests of its config.
	text := strings.NewReader(replicaSet.Annotations[meta.PodTemplateAnnotation])
	if json.NewDecoder(text).Decode(&declared) != nil {
		return stored
	}
	return slices.DeleteFunc(slices.Clone(stored), func(container corev1.Container) bool {
		return !slices.Contains(declared.Spec.Containers, struct{ Name string }{container.Name})
	})
}

// child returns an untyped object that has the version's name and namespace.
func child(
	kind schema.GroupVersionKind, record *v1alpha1.RestateVersion, spec map[string]any,
) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(record.Namespace)
	object.SetName(record.Name)
	return object
}
