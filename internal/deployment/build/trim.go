package build

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// A version holds its pod template four times: twice in its record, and twice in its ReplicaSet. It is needed only to
// make one of the two from the other, so the caches drop it, and the controller then asks the API server.
// Nothing that is dropped here is lost by a write, since both are changed only by patches of what differs.

// digestPrefix begins what stands for a template's text. The text itself begins with a brace.
const digestPrefix = "sha256:"

// Template is a template's text, with the digest that a trimmed record has in its place.
type Template struct{ text, digest string }

// NewTemplate takes the text that a version's name is hashed from.
func NewTemplate(text string) Template { return Template{text: text, digest: digestOf(text)} }

// Is reports whether a record's spec.template is this one, whether or not the record is trimmed.
func (t Template) Is(recorded string) bool { return recorded == t.digest || recorded == t.text }

func digestOf(text string) string {
	if text == "" || strings.HasPrefix(text, digestPrefix) {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	digest := digestPrefix + hex.EncodeToString(sum[:])
	if strings.Contains(text, snapshotMark) {
		digest += snapshotMark
	}
	return digest
}

// TrimRecord leaves a pending record whole, since its ReplicaSet is about to be made from it. A version that can have
// pods keeps its workload's spec, which names its config. A Knative Configuration is applied from its record on each
// reconcile.
func TrimRecord(record *v1alpha1.RestateVersion) {
	state := record.Status.State
	if record.Spec.Mode != v1beta1.ReplicaSetMode || state == "" || state == v1beta1.VersionPending {
		return
	}
	record.Spec.Template = digestOf(record.Spec.Template)
	if state == v1beta1.VersionRetired {
		record.Spec.Workload = runtime.RawExtension{}
	}
}

// IsTrimmed reports whether a record lacks something that its workload is made from.
func IsTrimmed(record *v1alpha1.RestateVersion) bool {
	return strings.HasPrefix(record.Spec.Template, digestPrefix) || len(record.Spec.Workload.Raw) == 0
}

// IsTrimmedWorkload reports whether the cache's copy of a workload lacks something that its record is made from.
// A ReplicaSet that no record controls, such as the Rust operator's, stays whole, since it is about to get one.
func IsTrimmedWorkload(workload kube.Object) bool {
	_, isReplicaSet := workload.(*appsv1.ReplicaSet)
	controller := metav1.GetControllerOfNoCopy(workload)
	return isReplicaSet && controller != nil && controller.Kind == v1alpha1.VersionKind
}

// TrimReplicaSet keeps of the pod template what Services are built from, and the probes that explain a wrong port.
func TrimReplicaSet(replicaSet *appsv1.ReplicaSet) {
	if !IsTrimmedWorkload(replicaSet) {
		return
	}
	template := &replicaSet.Spec.Template
	template.Annotations, template.Spec = nil, corev1.PodSpec{Containers: trimmedContainers(replicaSet)}
	kube.TrimAnnotation(replicaSet, meta.PodTemplateAnnotation)
	kube.TrimManagedFields(replicaSet)
}

func trimmedContainers(replicaSet *appsv1.ReplicaSet) []corev1.Container {
	if ptr.Deref(replicaSet.Spec.Replicas, 1) == 0 {
		// Most versions are retired, and Restate calls none of those.
		return []corev1.Container{{Ports: containerPorts(replicaSet)}}
	}
	own := ownContainers(replicaSet)
	containers := make([]corev1.Container, len(own))
	for i, c := range own {
		containers[i] = corev1.Container{
			Name: c.Name, Ports: c.Ports,
			ReadinessProbe: c.ReadinessProbe, StartupProbe: c.StartupProbe, LivenessProbe: c.LivenessProbe,
		}
	}
	return containers
}
