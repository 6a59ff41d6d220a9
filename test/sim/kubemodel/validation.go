package kubemodel

import (
	"cmp"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	validationfield "k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Finalizers that stand for what else delays the deletion of these kinds.
const (
	podFinalizer       = "model/grace-period"
	claimFinalizer     = "kubernetes.io/pvc-protection"
	snapshotFinalizer  = "model/snapshot-protection"
	namespaceFinalizer = "model/namespace-content"
)

// setDefaults sets enough of the real defaults that no stored object equals the one that was sent.
func setDefaults(object client.Object) {
	switch object := object.(type) {
	case *appsv1.ReplicaSet:
		object.Spec.Replicas = cmp.Or(object.Spec.Replicas, new(int32(1)))
		setPodDefaults(&object.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		object.Spec.Replicas = cmp.Or(object.Spec.Replicas, new(int32(1)))
		if strategy := &object.Spec.UpdateStrategy; strategy.Type == "" {
			strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
			strategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))}
		}
		setPodDefaults(&object.Spec.Template.Spec)
	case *batchv1.Job:
		setPodDefaults(&object.Spec.Template.Spec)
	case *corev1.Service:
		object.Spec.Type = cmp.Or(object.Spec.Type, corev1.ServiceTypeClusterIP)
		for i := range object.Spec.Ports {
			port := &object.Spec.Ports[i]
			port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		}
	case *corev1.Pod:
		object.Finalizers = []string{podFinalizer}
	case *corev1.PersistentVolumeClaim:
		object.Finalizers = []string{claimFinalizer}
	case *snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotContent:
		object.SetFinalizers([]string{snapshotFinalizer})
	case *corev1.Namespace:
		object.Finalizers = []string{namespaceFinalizer}
	case interface{ CommonStatus() *meta.Status }:
		status := object.CommonStatus()
		status.ObservedGeneration = cmp.Or(status.ObservedGeneration, -1)
	}
}

func setPodDefaults(pod *corev1.PodSpec) {
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyAlways)
	pod.DNSPolicy = cmp.Or(pod.DNSPolicy, corev1.DNSClusterFirst)
	for i := range pod.Containers {
		container := &pod.Containers[i]
		container.ImagePullPolicy = cmp.Or(container.ImagePullPolicy, corev1.PullIfNotPresent)
	}
}

// validateUpdate refuses a change of the immutable fields that the operator has to work around.
func validateUpdate(before, after client.Object) error {
	if after.GetUID() != before.GetUID() {
		return immutable(after, "metadata.uid")
	}
	same := equality.Semantic.DeepEqual
	switch after := after.(type) {
	case *appsv1.ReplicaSet:
		if !same(after.Spec.Selector, before.(*appsv1.ReplicaSet).Spec.Selector) {
			return immutable(after, "spec.selector")
		}
	case *appsv1.StatefulSet:
		if !same(after.Spec.VolumeClaimTemplates, before.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates) {
			return immutable(after, "spec.volumeClaimTemplates")
		}
	case *batchv1.Job:
		if !same(after.Spec.Template, before.(*batchv1.Job).Spec.Template) {
			return immutable(after, "spec.template")
		}
	case *corev1.ConfigMap:
		if after.Immutable != nil && !same(after.Data, before.(*corev1.ConfigMap).Data) {
			return immutable(after, "data")
		}
	}
	return nil
}

func immutable(object client.Object, path string) error {
	problem := validationfield.Forbidden(validationfield.NewPath(path), "field is immutable")
	return apierrors.NewInvalid(scheme.KindOf(object).GroupKind(), object.GetName(), validationfield.ErrorList{problem})
}
