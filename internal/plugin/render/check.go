package render

import (
	"errors"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	clusterbuild "github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/plugin/admit"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// checker finds what a CRD lets through, and the API server would refuse or drop in a child.
type checker struct {
	item     *Item
	problems []admit.Problem
	// misfits are the fields whose value has the wrong type.
	misfits []string
}

func (c *checker) add(field, message string) {
	c.problems = append(c.problems, admit.Problem{Field: field, Message: message})
}

func (c *checker) addMisfit(err error) {
	misfit, isInField := errors.AsType[*manifest.FieldError](err)
	if !isInField {
		misfit = &manifest.FieldError{Message: err.Error()}
	}
	c.add(misfit.Field, misfit.Message)
	c.misfits = append(c.misfits, misfit.Field)
}

// check decodes the item, and checks it.
func check(item *Item) *checker {
	c := &checker{item: item}
	if err := item.decode(); err != nil {
		c.addMisfit(err)
	}
	switch typed := item.Typed.(type) {
	case *v1beta1.RestateDeployment:
		c.deployment(typed)
	case *v1.RestateCluster:
		c.cluster(typed)
	case *v1beta1.RestateCloudEnvironment:
		c.selector("spec.namespaceSelector", typed.Spec.NamespaceSelector)
		var pod admit.Pod
		pod.Env("spec.tunnel.env", typed.Spec.Tunnel.Env)
		pod.Resources("spec.tunnel.resources", ptr.Deref(typed.Spec.Tunnel.Resources, corev1.ResourceRequirements{}))
		c.problems = append(c.problems, pod.Problems...)
	case *v1alpha1.RemoteOperator:
		_, problems := remote.Parse(typed)
		for _, problem := range problems {
			c.add(problem.Field, problem.Message)
		}
	}
	return c
}

// part decodes a field for which the CRD has no schema, and reports whether it fits.
func (c *checker) part(field string, data []byte, into any) bool {
	unknown, err := c.item.DecodePart(field, data, into)
	if err != nil {
		c.addMisfit(err)
	}
	for _, path := range unknown {
		c.add(path, "unknown field")
	}
	// What a mistyped field leaves missing is no second mistake.
	return err == nil && len(unknown) == 0
}

func (c *checker) labels(at string, labels map[string]string) {
	for _, err := range metav1validation.ValidateLabels(labels, field.NewPath(at)) {
		c.add(at, err.ErrorBody())
	}
}

func (c *checker) selector(at string, selector *metav1.LabelSelector) {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		c.add(at, err.Error())
	}
}

func (c *checker) pod(field string, spec corev1.PodSpec, isKnative bool, policies ...corev1.RestartPolicy) {
	var pod admit.Pod
	pod.Spec(field, spec, isKnative)
	c.problems = append(c.problems, pod.Problems...)
	if spec.RestartPolicy != "" && !slices.Contains(policies, spec.RestartPolicy) {
		c.add(field+".restartPolicy", fmt.Sprint("must be one of ", policies))
	}
}

func (c *checker) deployment(d *v1beta1.RestateDeployment) {
	var template struct {
		corev1.PodSpec `json:",inline"`
		// A Knative revision has these too.
		ContainerConcurrency        *int64 `json:"containerConcurrency"`
		TimeoutSeconds              *int64 `json:"timeoutSeconds"`
		ResponseStartTimeoutSeconds *int64 `json:"responseStartTimeoutSeconds"`
		IdleTimeoutSeconds          *int64 `json:"idleTimeoutSeconds"`
	}
	if raw := d.Spec.Template.Spec.Raw; raw != nil && c.part("spec.template.spec", raw, &template) {
		c.pod("spec.template.spec", template.PodSpec, d.Spec.Mode() == v1beta1.KnativeMode, corev1.RestartPolicyAlways)
	}
	if metadata := d.Spec.Template.Metadata; metadata != nil {
		c.labels("spec.template.metadata.labels", metadata.Labels)
	}

	var scaling autoscalingv2.HorizontalPodAutoscalerSpec
	if d.Spec.Autoscaling != nil && c.part("spec.autoscaling", d.Spec.Autoscaling.Raw, &scaling) {
		if scaling.MaxReplicas < max(ptr.Deref(scaling.MinReplicas, 1), 1) {
			c.add("spec.autoscaling.maxReplicas", "must be set, to at least 1 and at least minReplicas")
		}
	}
	for i, gate := range d.Spec.Rollout.Gates {
		c.job(fmt.Sprintf("spec.rollout.gates[%d].job", i), gate.Job)
	}
	for i, check := range d.Spec.Rollout.Checks() {
		c.job(fmt.Sprintf("spec.rollout.analysis.checks[%d].job", i), check.Job)
	}
}

func (c *checker) job(at string, template *runtime.RawExtension) {
	var job batchv1.JobTemplateSpec
	if template != nil && c.part(at, template.Raw, &job) {
		c.pod(at+".spec.template.spec", job.Spec.Template.Spec, false,
			corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure)
	}
}

func (c *checker) cluster(cluster *v1.RestateCluster) {
	compute := cluster.Spec.Compute
	bare := cluster.DeepCopy()
	bare.Spec.Compute.ExtraVolumes = nil
	nodes := clusterbuild.Builder{Cluster: bare}.StatefulSet()
	var pod admit.Pod
	for _, volume := range nodes.Spec.Template.Spec.Volumes {
		pod.HasVolume(volume.Name)
	}
	for _, claim := range nodes.Spec.VolumeClaimTemplates {
		pod.HasVolume(claim.Name)
	}
	pod.Volumes("spec.compute.extraVolumes", compute.ExtraVolumes)
	pod.Mounts("spec.compute.extraVolumeMounts", compute.ExtraVolumeMounts)
	pod.Env("spec.compute.env", compute.Env)
	pod.Resources("spec.compute.resources", compute.Resources)
	for i, sidecar := range compute.Sidecars {
		pod.Container(fmt.Sprintf("spec.compute.sidecars[%d]", i), sidecar)
	}
	c.problems = append(c.problems, pod.Problems...)
	c.labels("spec.compute.labels", compute.Labels)
	c.selector("spec.security.namespaceSelector", cluster.Spec.Security.NamespaceSelector)
}
