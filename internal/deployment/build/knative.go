package build

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Knative's kinds.
var (
	knativeServing    = schema.GroupVersion{Group: "serving.knative.dev", Version: "v1"}
	ConfigurationKind = knativeServing.WithKind("Configuration")
	RouteKind         = knativeServing.WithKind("Route")
	RevisionKind      = knativeServing.WithKind("Revision")
)

// MinScaleAnnotation sets the minimum number of pods of a Revision.
const MinScaleAnnotation = "autoscaling.knative.dev/min-scale"

var managedBy = map[string]string{meta.ManagedByLabel: meta.Operator}

// configurationSpec returns the spec of a Knative Configuration. Its output must not change between releases of the
// operator, because any difference makes Knative start a new Revision.
func configurationSpec(d *v1beta1.RestateDeployment, inputs hash.Inputs, _ string) (workloadSpec, error) {
	knative := d.Spec.Knative
	if knative == nil {
		return workloadSpec{}, urls.Invalid("deploymentMode knative needs spec.knative. An empty one, {}, is enough")
	}
	if err := checkRevisionPorts(d.Spec.Template.Spec.Raw); err != nil {
		return workloadSpec{}, err
	}
	scaling := map[string]string{MinScaleAnnotation: strconv.Itoa(int(ptr.Deref(knative.MinScale, 0)))}
	if knative.MaxScale != nil {
		scaling["autoscaling.knative.dev/max-scale"] = strconv.Itoa(int(*knative.MaxScale))
	}
	if knative.Target != nil {
		scaling["autoscaling.knative.dev/target"] = strconv.Itoa(int(*knative.Target))
	}
	metadata := templateMetadata(d)
	metadata.Labels = inherit.Merge(metadata.Labels, managedBy, allowLabel(inputs))
	owner := map[string]string{meta.DeploymentAnnotation: d.Name}
	metadata.Annotations = inherit.Merge(scaling, metadata.Annotations, owner)
	return workloadSpec{Template: podTemplate{Metadata: metadata, Spec: d.Spec.Template.Spec.Raw}}, nil
}

func checkRevisionPorts(revisionSpec []byte) error {
	var pod corev1.PodSpec
	if err := json.Unmarshal(revisionSpec, &pod); err != nil {
		return urls.Invalid("spec.template.spec is not a Knative revision spec: %v", err)
	}
	serving := slices.DeleteFunc(pod.Containers, func(c corev1.Container) bool { return len(c.Ports) == 0 })
	if len(serving) != 1 {
		return urls.Invalid(
			"Knative needs exactly one container with ports, and spec.template.spec has %d", len(serving))
	}
	namesProtocol := func(port corev1.ContainerPort) bool {
		return strings.HasPrefix(port.Name, "h2c") || strings.HasPrefix(port.Name, "http1")
	}
	if !slices.ContainsFunc(serving[0].Ports, namesProtocol) {
		return urls.Invalid("Knative takes the protocol from the port's name. "+
			"Name the port of container %s h2c or http1", serving[0].Name)
	}
	return nil
}

// Configuration returns a version's Knative Configuration.
func Configuration(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) (*unstructured.Unstructured, error) {
	spec, err := decode(record.Spec.Workload.Raw)
	if err != nil {
		return nil, err
	}
	annotations := inherit.From(d.Annotations, map[string]string{
		meta.DeploymentAnnotation: d.Name,
		meta.TagAnnotation:        strings.TrimPrefix(record.Name, d.VersionName("")),
	})
	// Knative accepts this annotation only on a Route.
	delete(annotations, "serving.knative.dev/rollout-duration")
	if record.Spec.Template != "" {
		annotations[meta.PodTemplateAnnotation] = record.Spec.Template
	}
	configuration := child(ConfigurationKind, record, spec)
	configuration.SetLabels(inherit.From(d.Labels, managedBy))
	configuration.SetAnnotations(annotations)
	configuration.SetOwnerReferences(Owners(d, record))
	return configuration, nil
}

// Route returns the cluster-local Route to a version's Configuration.
func Route(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, configuration kube.Object,
) *unstructured.Unstructured {
	traffic := map[string]any{"configurationName": record.Name, "latestRevision": true, "percent": int64(100)}
	route := child(RouteKind, record, map[string]any{"traffic": []any{traffic}})
	visibility := map[string]string{"networking.knative.dev/visibility": "cluster-local"}
	route.SetLabels(inherit.From(d.Labels, managedBy, visibility))
	route.SetAnnotations(inherit.From(d.Annotations, map[string]string{meta.DeploymentAnnotation: d.Name}))
	route.SetOwnerReferences([]metav1.OwnerReference{kube.OwnerReference(configuration, true)})
	return route
}
