package build

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

func replicaSetSpec(d *v1beta1.RestateDeployment, inputs hash.Inputs, hash string) (workloadSpec, error) {
	hashLabel := map[string]string{meta.PodTemplateHashLabel: hash}
	spec := workloadSpec{
		Selector:        &metav1.LabelSelector{},
		MinReadySeconds: d.Spec.MinReadySeconds,
		Template:        podTemplate{Metadata: templateMetadata(d), Spec: d.Spec.Template.Spec.Raw},
	}
	if d.Spec.Selector != nil {
		spec.Selector = d.Spec.Selector.DeepCopy()
	}
	spec.Selector.MatchLabels = inherit.Merge(spec.Selector.MatchLabels, hashLabel)
	spec.Template.Metadata.Labels = inherit.Merge(spec.Template.Metadata.Labels, hashLabel, allowLabel(inputs))

	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return spec, invalidSpec("spec.selector is not valid: %v", err)
	}
	if !selector.Matches(labels.Set(spec.Template.Metadata.Labels)) {
		return spec, invalidSpec("spec.selector does not match spec.template.metadata.labels, so it would select no pod")
	}
	if inputs.Tunnel != nil {
		spec.Template.Spec, err = withTunnel(spec.Template.Spec, d.VersionName(hash), inputs.Tunnel)
	}
	return spec, err
}

// withTunnel tells every container how to open its tunnel.
func withTunnel(podSpec []byte, name string, tunnel *hash.Tunnel) ([]byte, error) {
	variables := []corev1.EnvVar{
		{Name: "RESTATE_INPROC_TUNNEL_NAME", Value: name},
		{Name: "RESTATE_INPROC_ENVIRONMENT_ID", Value: tunnel.EnvironmentID},
		{Name: "RESTATE_INPROC_CLOUD_REGION", Value: tunnel.Region},
		{Name: "RESTATE_INPROC_SIGNING_PUBLIC_KEY", Value: tunnel.SigningPublicKey},
	}
	pod, err := decode(podSpec)
	if err != nil {
		return nil, invalidSpec("spec.template.spec is not a pod spec: %v", err)
	}
	regular, _ := pod["containers"].([]any)
	initial, _ := pod["initContainers"].([]any)
	for _, item := range slices.Concat(regular, initial) {
		container, isObject := item.(map[string]any)
		env, isList := container["env"].([]any)
		if !isObject || (!isList && container["env"] != nil) {
			return nil, urls.Invalid("Each container in spec.template.spec must be an object whose env is a list")
		}
		for _, variable := range variables {
			if hasVariable(env, variable.Name) {
				return nil, urls.Invalid(
					"A container sets %s, which the operator sets for an in-process tunnel. Remove it", variable.Name)
			}
			env = append(env, variable)
		}
		container["env"] = env
	}
	return json.Marshal(pod)
}

func hasVariable(env []any, name string) bool {
	return slices.ContainsFunc(env, func(entry any) bool {
		declared, _ := entry.(map[string]any)
		return declared["name"] == name
	})
}

// ReplicaSet returns a version's ReplicaSet. It is untyped, so that the pod spec reaches the API
// server as the user wrote it.
func ReplicaSet(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, replicas int32,
) (*unstructured.Unstructured, error) {
	if IsTrimmed(record) {
		return nil, fmt.Errorf("the record of %s lacks its pod template", record.Name)
	}
	spec, err := decode(record.Spec.Workload.Raw)
	if err != nil {
		return nil, err
	}
	spec["replicas"] = int64(replicas)
	podLabels, _, _ := unstructured.NestedStringMap(spec, "template", "metadata", "labels")
	annotations := map[string]string{meta.PodTemplateAnnotation: record.Spec.Template}
	if record.Spec.InProcessTunnel {
		annotations[meta.TunnelNameAnnotation] = record.Name
	}

	replicaSet := child(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), record, spec)
	replicaSet.SetLabels(inherit.Merge(podLabels, OwnLabels(d)))
	replicaSet.SetAnnotations(inherit.From(d.Annotations, annotations))
	replicaSet.SetOwnerReferences(Owners(d, record))
	return replicaSet, nil
}

// SelectorString returns a selector in the form of the scale subresource: labels by key, then expressions.
func SelectorString(selector *metav1.LabelSelector) string {
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		terms = append(terms, key+"="+selector.MatchLabels[key])
	}
	for _, expression := range selector.MatchExpressions {
		terms = append(terms, metav1.FormatLabelSelector(&metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{expression},
		}))
	}
	return strings.Join(terms, ",")
}
