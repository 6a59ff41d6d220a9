//go:build linux

package harness

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// DefaultDeny is a NetworkPolicy that denies all that no other allows.
const DefaultDeny = `---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny},
  spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}`

// Sidecar names the container that governance puts first. Its tag looks like a version of Restate on purpose.
const (
	Sidecar      = "mesh-proxy"
	sidecarImage = "idler:1.24.0"
)

// governed holds the names of the governed namespaces.
var governed sync.Map

// StartGovernance lets tests call Govern. It puts the operator under a default-deny policy too, with the rules that
// the manual gives for that.
func StartGovernance(ctx context.Context) error {
	if _, err := Bed.Kubectl(ctx, DefaultDeny, "apply", "-n", bed.OperatorNamespace, "-f", "-", "-f", GovernedExample("operator.yaml")); err != nil {
		return err
	}
	return StartWebhook(ctx, "governance", govern, "deployments", "jobs", "replicasets", "statefulsets")
}

// GovernedExample returns the path of one of the manual's examples for such a namespace.
func GovernedExample(file string) string { return bed.Path("docs", "examples", "governed", file) }

// Govern makes the test's namespace as strict as one of a large company: Pod Security restricted, a quota on CPU and
// memory, a default-deny policy, and a webhook that changes every pod and pod template.
func (w *World) Govern() {
	w.Helper()
	governed.Store(w.Name, true)
	w.Kubectl("", "label", "namespace", w.Name, "pod-security.kubernetes.io/enforce=restricted")
	w.Kubectl(DefaultDeny, "apply", "-f", "-")

	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "compute"}}
	quota.Spec.Hard, quota.Status.Used = corev1.ResourceList{}, corev1.ResourceList{}
	for _, name := range []corev1.ResourceName{corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory} {
		quota.Spec.Hard[name], quota.Status.Used[name] = resource.MustParse("1T"), resource.Quantity{}
	}
	// Admission goes by the status. Its controller watches every kind, so the bed does without that.
	status := corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Status.Used}
	w.Create(quota)
	quota.Status = status
	w.Must(Bed.Client.Status().Update(w.Context(), quota))

	const unlimited = `{"spec": {"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "containers": [
  {"name": "a", "image": "a", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`
	w.Eventually(func() error {
		output, _ := Bed.Kubectl(w.Context(), "", "-n", w.Name, "run", "probe", "--image=a", "--dry-run=server", "--overrides", unlimited)
		return Differ("whether the quota is enforced, given "+output, strings.Contains(output, "failed quota"), true)
	})
}

// FitsGovernance returns the patch with which the manual's example fits a cluster to such a namespace.
func (c *Cluster) FitsGovernance() string {
	c.Helper()
	example := c.Merge(c.ReadFile(GovernedExample("cluster.yaml")), `{metadata: null, spec: {storage: null, compute: {image: null}}}`)
	patch, err := yaml.Marshal(example)
	c.Must(err)
	return string(patch)
}

// govern is idempotent, as a real webhook must be. It sees a template again at each update, and then each pod.
func govern(object client.Object) error {
	if _, isGoverned := governed.Load(object.GetNamespace()); !isGoverned {
		return nil
	}
	labels, pod := podOf(object)
	toleration := corev1.Toleration{Key: "example.com/pool", Operator: corev1.TolerationOpExists}
	if !slices.Contains(pod.Tolerations, toleration) {
		pod.Tolerations = append(pod.Tolerations, toleration)
	}
	if pod.Containers[0].Name != Sidecar && labels["sidecar.istio.io/inject"] != "false" {
		pod.Containers = slices.Insert(pod.Containers, 0, sidecar(pod.RestartPolicy))
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			const mirror = "mirror.example.com/"
			c := &containers[i]
			c.Image = mirror + strings.TrimPrefix(c.Image, mirror)
			c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
			c.SecurityContext.Privileged = new(false)
		}
	}
	return nil
}

func podOf(object client.Object) (labels map[string]string, spec *corev1.PodSpec) {
	var template *corev1.PodTemplateSpec
	switch object := object.(type) {
	case *corev1.Pod:
		return object.Labels, &object.Spec
	case *appsv1.Deployment:
		template = &object.Spec.Template
	case *appsv1.ReplicaSet:
		template = &object.Spec.Template
	case *appsv1.StatefulSet:
		template = &object.Spec.Template
	case *batchv1.Job:
		template = &object.Spec.Template
	}
	return template.Labels, &template.Spec
}

// sidecar ends at once in the pod of a Job, as one does that is told when its work is done.
func sidecar(policy corev1.RestartPolicy) corev1.Container {
	container := corev1.Container{
		Name: Sidecar, Image: sidecarImage, Ports: []corev1.ContainerPort{{ContainerPort: 9090}},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if policy == corev1.RestartPolicyNever {
		container.Command = []string{"true"}
	}
	return container
}
