// Package build builds the children of a RestateDeployment. It needs no cluster.
package build

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

const (
	// templateLimit is the limit of all annotations of an object, since a workload has its template in one.
	templateLimit = 256 << 10
	// taggedTemplateLimit is for a Knative tag, which needs no such annotation. etcd takes 1.5 MiB by default.
	taggedTemplateLimit = 1400 << 10
)

// podTemplate is a pod or revision template whose spec passes through untyped.
type podTemplate struct {
	Metadata v1beta1.TemplateMetadata `json:"metadata"`
	Spec     json.RawMessage          `json:"spec"`
}

// workloadSpec is the spec of a ReplicaSet without its replicas, or the spec of a Knative Configuration.
type workloadSpec struct {
	Selector        *metav1.LabelSelector `json:"selector,omitempty"`
	MinReadySeconds int32                 `json:"minReadySeconds,omitempty"`
	Template        podTemplate           `json:"template"`
}

// Inputs returns what a deployment's version hash covers. cloud is needed for an in-process tunnel only.
func Inputs(d *v1beta1.RestateDeployment, cloud *urls.Cloud, snapshot Snapshot) (hash.Inputs, error) {
	restate := d.Spec.Restate
	template, err := hash.Text(d.Spec.Template)
	inputs := hash.Inputs{
		Template: template + snapshot.Text(), Cluster: restate.Register.Cluster,
		ServicePath: restate.ServicePath, UseHTTP11: ptr.Deref(restate.UseHTTP11, false),
	}
	if inputs.Cluster != "" && len(validation.IsDNS1123Subdomain(inputs.Cluster)) > 0 {
		return inputs, urls.Invalid("spec.restate.register.cluster is %q, which no RestateCluster can be named. "+
			"Names have lower-case letters, digits and dashes", inputs.Cluster)
	}
	if err != nil || restate.TunnelMode != v1beta1.TunnelInProcess {
		return inputs, err
	}
	if cloud == nil || d.Spec.Mode() != v1beta1.ReplicaSetMode {
		return inputs, urls.Invalid(
			"spec.restate.tunnelMode in-process needs spec.restate.register.cloud, and replicaset mode")
	}
	inputs.Tunnel, err = cloud.InProcessTunnel()
	return inputs, err
}

// Tag returns the deployment's explicit Knative tag, which names the version in place of the hash.
func Tag(d *v1beta1.RestateDeployment) string {
	if d.Spec.Mode() != v1beta1.KnativeMode || d.Spec.Knative == nil {
		return ""
	}
	return d.Spec.Knative.Tag
}

// Suffix returns the tag or hash that ends the name of the version that a deployment describes. It prefers an
// existing version with equal inputs, whatever the collision count was when that version was created. existing maps
// the names of versions to the texts of their templates, or to their digests.
func Suffix(d *v1beta1.RestateDeployment, inputs hash.Inputs, existing map[string]string) string {
	tag := Tag(d)
	if tag != "" {
		return tag
	}
	template := NewTemplate(inputs.Template)
	if slices.ContainsFunc(slices.Collect(maps.Values(existing)), template.Is) {
		for _, hash := range inputs.Hashes(d.Status.CollisionCount) {
			if template.Is(existing[d.VersionName(hash)]) {
				return hash
			}
		}
	}
	return inputs.Hash(d.Status.CollisionCount)
}

// Record returns the RestateVersion that a deployment describes, with the given hash or tag. It fails if that
// version cannot work.
func Record(
	d *v1beta1.RestateDeployment, inputs hash.Inputs, snapshot Snapshot, suffix string, now time.Time,
) (*v1alpha1.RestateVersion, error) {
	name := d.VersionName(suffix)
	problems := validation.IsDNS1035Label(name)
	if len(problems) > 0 {
		return nil, invalidSpec(
			"The version's Service cannot be named %s: %s. Create the RestateDeployment under another name",
			name, strings.Join(problems, "; "))
	}
	build := replicaSetSpec
	if d.Spec.Mode() == v1beta1.KnativeMode {
		build = configurationSpec
	}
	workload, err := build(d, inputs, suffix)
	if err != nil {
		return nil, err
	}
	workload.Template.Spec, err = snapshot.redirect(workload.Template.Spec, name)
	if err != nil {
		return nil, err
	}
	record := EmptyRecord(d, name, d.Spec.Mode(), now)
	record.Spec.InProcessTunnel = inputs.Tunnel != nil
	if Tag(d) == "" {
		record.Spec.Template = inputs.Template
	}
	if d.Spec.Mode() == v1beta1.ReplicaSetMode {
		record.Spec.Replicas = d.Spec.DesiredReplicas()
	}
	if record.Spec.Workload, err = Canonical(workload); err != nil {
		return nil, err
	}
	return record, checkSize(record)
}

// checkSize refuses a version that Kubernetes could never store.
func checkSize(record *v1alpha1.RestateVersion) error {
	size, limit := len(record.Spec.Template), templateLimit
	if size == 0 {
		size, limit = len(record.Spec.Workload.Raw), taggedTemplateLimit
	}
	if size <= limit {
		return nil
	}
	return invalidSpec("spec.template has %d KiB, and Kubernetes can store a version of at most %d KiB. "+
		"Move large values into a ConfigMap", size>>10, limit>>10)
}

// EmptyRecord returns a pending record without a workload.
func EmptyRecord(
	d *v1beta1.RestateDeployment, name string, mode v1beta1.DeploymentMode, created time.Time,
) *v1alpha1.RestateVersion {
	return &v1alpha1.RestateVersion{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: d.Namespace, Labels: OwnLabels(d)},
		Spec:       v1alpha1.RestateVersionSpec{Deployment: d.Name, Mode: mode, CreatedAt: metav1.NewMicroTime(created)},
		Status:     v1alpha1.RestateVersionStatus{State: v1beta1.VersionPending, Since: metav1.NewTime(created)},
	}
}

// Canonical encodes a value as it reads back from the API server, so that the two compare by bytes.
func Canonical(value any) (runtime.RawExtension, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return runtime.RawExtension{}, err
	}
	content, err := decode(data)
	if err != nil {
		return runtime.RawExtension{}, err
	}
	data, err = json.Marshal(content)
	return runtime.RawExtension{Raw: data}, err
}

// decode keeps integers as integers.
func decode(data []byte) (map[string]any, error) {
	var content map[string]any
	err := utiljson.Unmarshal(data, &content)
	return content, err
}

// OwnLabels are the labels by which a deployment's children are found.
func OwnLabels(d *v1beta1.RestateDeployment) map[string]string {
	return map[string]string{meta.ManagedByLabel: meta.Operator, meta.OwnedByLabel: d.Name}
}

// Owners returns the owners of a version's workload. The deployment comes first, where the Rust
// operator looks for it. The record keeps the workload alive through a foreground deletion. A
// terminating deployment is left out, since the garbage collector would only remove it again.
func Owners(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) []metav1.OwnerReference {
	owners := []metav1.OwnerReference{kube.OwnerReference(d, false), kube.OwnerReference(record, true)}
	if d.DeletionTimestamp != nil {
		return slices.Delete(owners, 0, 1)
	}
	return owners
}

// URL returns where Restate calls a version that runs as a ReplicaSet. cloud is nil outside Restate Cloud.
func URL(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, cloud *urls.Cloud, clusterDNS string,
) (string, error) {
	if cloud != nil && record.Spec.InProcessTunnel {
		return cloud.InProcess(record.Name, d.Spec.Restate.ServicePath)
	}
	inCluster, err := urls.Version(record.Name, d.Namespace, clusterDNS, d.Spec.Restate.ServicePath)
	if err != nil || cloud == nil {
		return inCluster, err
	}
	return cloud.ThroughTunnel(inCluster)
}

func templateMetadata(d *v1beta1.RestateDeployment) v1beta1.TemplateMetadata {
	return ptr.Deref(d.Spec.Template.Metadata, v1beta1.TemplateMetadata{})
}

func allowLabel(inputs hash.Inputs) map[string]string {
	if inputs.Cluster == "" {
		return nil
	}
	return map[string]string{meta.AllowLabelPrefix + inputs.Cluster: "true"}
}

func invalidSpec(format string, args ...any) error {
	return result.Invalid(meta.InvalidSpec, format, args...)
}

// EmptyWorkload returns an object that has only the kind and the name of a version's workload.
func EmptyWorkload(record *v1alpha1.RestateVersion) kube.Object {
	if record.Spec.Mode == v1beta1.KnativeMode {
		return child(ConfigurationKind, record, nil)
	}
	return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: record.Namespace, Name: record.Name}}
}
