package build

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAServiceLeadsToTheUsersContainerAndMatchesTheClustersPolicy(t *testing.T) {
	d, made, err := record(t, `{restate: {register: {cluster: prod}}, template: {spec: {containers: [{name: app, ports: [{containerPort: 8000}]}]}}}`)
	if err != nil {
		t.Fatal(err)
	}
	manifest, err := ReplicaSet(d, made, 1)
	if err != nil {
		t.Fatal(err)
	}
	stored := &appsv1.ReplicaSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, stored); err != nil {
		t.Fatal(err)
	}
	pod := &stored.Spec.Template.Spec
	pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "injected", Ports: []corev1.ContainerPort{{ContainerPort: 15090}}})

	spec := Service(d, stored).Spec

	if spec.Ports[0].TargetPort.IntVal != 8000 || spec.Selector["allow.restate.dev/prod"] != "true" {
		t.Errorf("the Service leads to port %d of %v", spec.Ports[0].TargetPort.IntVal, spec.Selector)
	}
}
