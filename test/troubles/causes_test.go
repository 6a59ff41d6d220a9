//go:build linux

package troubles

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// trouble is one way in which a pod does not run.
type trouble struct {
	cause  diagnose.Cause
	inject mutation
	says   []string
	// cure lets the very same pod start. Without one, the pod has to be replaced.
	cure func()
}

// troubles returns each of them. What they miss is named like the test, and is in the namespace of the pods.
func troubles(w *World, namespace, image string) []trouble {
	named := metav1.ObjectMeta{Namespace: namespace, Name: w.Name}
	reference := corev1.LocalObjectReference{Name: w.Name}
	inContainer := func(change func(*corev1.Container)) mutation {
		return func(pod *corev1.Pod) error {
			change(&pod.Spec.Containers[0])
			return nil
		}
	}
	withVolume := func(source corev1.VolumeSource) mutation {
		return func(pod *corev1.Pod) error {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "extra", VolumeSource: source})
			return nil
		}
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("mistyped"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	w.Create(claim)

	return []trouble{
		{
			cause: diagnose.ImageNotPulled, says: []string{"cannot pull the image " + w.Name, "ErrImagePull"},
			inject: inContainer(func(c *corev1.Container) { c.Image = w.Name }),
			cure:   func() { Bed.Push(w.Name, image) },
		},
		{
			cause: diagnose.InvalidImage, says: []string{`malformed image name "Greeter::1"`},
			inject: inContainer(func(c *corev1.Container) { c.Image = "Greeter::1" }),
		},
		{
			cause: diagnose.Crashing, says: []string{"exit code 3"},
			inject: inContainer(func(c *corev1.Container) { c.Command, c.Args = []string{"bash", "-c", "exit 3"}, nil }),
		},
		{
			cause: diagnose.OutOfMemory, says: []string{"runs out of memory"},
			inject: inContainer(func(c *corev1.Container) {
				c.Command, c.Args = []string{"bash", "-c", "printf -v hoard %4000000s; sleep 60; true"}, nil
				c.Resources = corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Mi")}}
			}),
		},
		{
			cause: diagnose.Unschedulable, says: []string{"has no node to run on", "affinity/selector"},
			inject: func(pod *corev1.Pod) error {
				pod.Spec.NodeSelector = map[string]string{"pool": "mistyped"}
				return nil
			},
		},
		{
			cause: diagnose.ContainerNotCreated, says: []string{"CreateContainerConfigError", `"` + w.Name + `" not found`},
			inject: inContainer(func(c *corev1.Container) {
				c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: reference}}}
			}),
			cure: func() { w.Create(&corev1.Secret{ObjectMeta: named}) },
		},
		{
			cause: diagnose.VolumeNotMounted, says: []string{"cannot mount a volume", `"` + w.Name + `" not found`},
			inject: withVolume(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: reference}}),
			cure:   func() { w.Create(&corev1.ConfigMap{ObjectMeta: named}) },
		},
		{
			cause: diagnose.ClaimUnbound, says: []string{"PersistentVolumeClaim " + w.Name + " of StorageClass mistyped"},
			inject: withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.Name}}),
			cure: func() {
				w.Kubectl("", "-n", namespace, "patch", "pvc", w.Name, "--subresource=status", "-p", `{"status":{"phase":"Bound"}}`)
			},
		},
		{
			cause: diagnose.Refused, says: []string{"cannot be created", "the policy says no"},
			inject: func(*corev1.Pod) error { return errors.New("the policy says no") },
			cure:   func() {},
		},
	}
}
