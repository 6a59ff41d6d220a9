package build

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ControlName names the Job that runs restatectl.
const ControlName = "restate-ctl"

// JobNames are the names of all of a cluster's Jobs. Each is also the name label of that Job and its pods.
var JobNames = slices.Concat(egressJobNames, []string{IsolationTargetName, IsolationProbeName})

// egressJobNames are those of the Jobs that may reach what the nodes may.
var egressJobNames = []string{AWSCanaryName, GCPCanaryName, AzureCanaryName, ControlName}

// jobLabels differ from the nodes' in the name, so that the nodes' Services do not select a Job's pod.
func (b Builder) jobLabels(name string) map[string]string {
	return map[string]string{meta.NameLabel: name, meta.InstanceLabel: b.Cluster.Name}
}

// job returns a Job that runs a container where a node could run, and with its ServiceAccount. The annotations say
// what it was run for, which tells it from an earlier Job of the same name.
//
// The pod does not get compute.labels, because a user's Service or disruption budget may select the nodes by them.
func (b Builder) job(name string, container corev1.Container, annotations map[string]string) *batchv1.Job {
	compute, helpers := b.Cluster.Spec.Compute, b.Cluster.Spec.Helpers
	container.Resources = helpers.Resources
	pod := corev1.PodSpec{
		ServiceAccountName: v1.ChildName,
		RestartPolicy:      corev1.RestartPolicyNever,
		Containers:         []corev1.Container{container},
		Tolerations:        compute.Tolerations,
		NodeSelector:       compute.NodeSelector,
		ImagePullSecrets:   compute.ImagePullSecrets,
		PriorityClassName:  compute.PriorityClassName,
		DNSPolicy:          compute.DNSPolicy,
		DNSConfig:          compute.DNSConfig,
	}
	// The anti-affinity that spreads the nodes could leave no machine for a Job.
	if compute.Affinity != nil && compute.Affinity.NodeAffinity != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: compute.Affinity.NodeAffinity}
	}
	if security := b.security(); security.Restricted {
		pod.SecurityContext, pod.Containers[0].SecurityContext = security.Pod(), security.ReadOnlyContainer()
	}

	podMetadata := metav1.ObjectMeta{
		Labels: inherit.Merge(helpers.Labels, b.jobLabels(name)), Annotations: helpers.Annotations,
	}
	metadata := b.metadata(name, helpers.Annotations, annotations)
	metadata.Labels = inherit.Merge(metadata.Labels, podMetadata.Labels)
	return &batchv1.Job{ObjectMeta: metadata, Spec: batchv1.JobSpec{
		BackoffLimit:          new(int32(1)),
		ActiveDeadlineSeconds: new(int64(300)),
		Template:              corev1.PodTemplateSpec{ObjectMeta: podMetadata, Spec: pod},
	}}
}

// fromOwnImage returns a helper's container with the nodes' image, which needs no further pull or permission.
func (b Builder) fromOwnImage(name string, command ...string) corev1.Container {
	compute := b.Cluster.Spec.Compute
	return corev1.Container{
		Name: name, Image: compute.Image, ImagePullPolicy: compute.ImagePullPolicy, Command: command,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          b.security().ReadOnlyContainer(),
	}
}

// script returns a container that runs a shell script with some arguments.
func (b Builder) script(name, text string, arguments ...string) corev1.Container {
	return b.fromOwnImage(name, slices.Concat([]string{"sh", "-c", pods.Literal(text), name}, arguments)...)
}

// unprivileged keeps a Job's pod from the API server, and runs it as the nodes' user.
func (b Builder) unprivileged(job *batchv1.Job) *batchv1.Job {
	pod := &job.Spec.Template.Spec
	pod.AutomountServiceAccountToken, pod.SecurityContext = new(false), b.security().Pod()
	return job
}

// Control returns the Job that runs one restatectl command against the first node, which no shrink removes.
func (b Builder) Control(command []string) *batchv1.Job {
	return b.ControlFor(nodes.Action{Command: command})
}

// ControlFor returns the Job that runs the commands of an action.
func (b Builder) ControlFor(next nodes.Action) *batchv1.Job {
	tls, through := b.controlTLS(), cmp.Or(next.Through, nodes.Name(0))
	address := b.nodeURL(through + "." + v1.HeadlessServiceName)
	if b.ClientSecretName() != "" {
		address = b.nodeURL(b.CertifiedName(through))
	}
	restatectl := func(name string, command []string) corev1.Container {
		container := b.fromOwnImage(name, "restatectl")
		container.Args = slices.Concat([]string{"--address=" + address, "--yes"}, command)
		container.Env = append([]corev1.EnvVar{{Name: "NO_COLOR", Value: "1"}}, tls.env...)
		container.VolumeMounts, container.Resources = tls.mounts, b.Cluster.Spec.Helpers.Resources
		return container
	}
	purpose := map[string]string{meta.CommandAnnotation: strings.Join(next.Command, " ")}
	job := b.unprivileged(b.job(ControlName, restatectl("restatectl", next.Command), purpose))
	pod := &job.Spec.Template.Spec
	pod.Volumes = tls.volumes
	if next.FirstCommand != nil {
		pod.InitContainers = []corev1.Container{restatectl("restatectl-first", next.FirstCommand)}
	}
	return job
}

// MetadataReset returns the Job that removes the folder of a node's metadata server. It leaves the logs and the
// partitions. It runs beside the node's pod, since the volume can be attached to only one machine.
func (b Builder) MetadataReset(node *corev1.Pod, claim string) *batchv1.Job {
	container := b.fromOwnImage("reset", "find", dataPath, "-maxdepth", "3", "-name", "lost+found", "-prune", "-o",
		"-name", "replicated-metadata-server", "-prune", "-exec", "rm", "-rf", "{}", "+")
	container.VolumeMounts = []corev1.VolumeMount{{Name: storageVolume, MountPath: dataPath}}
	purpose := map[string]string{meta.CommandAnnotation: "reset the metadata server of pod " + string(node.UID)}
	job := b.unprivileged(b.job(ControlName, container, purpose))
	pod := &job.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{{Name: storageVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}}
	itsPod := &metav1.LabelSelector{MatchLabels: map[string]string{appsv1.StatefulSetPodNameLabel: node.Name}}
	pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: itsPod, TopologyKey: corev1.LabelHostname},
		},
	}}
	return job
}

// checkHelpers finds mistakes now that Kubernetes would refuse only when a Job is needed, such as in a shrink.
func (b Builder) checkHelpers() result.Result {
	helpers, path := b.Cluster.Spec.Helpers, field.NewPath("spec", "helpers")
	mistakes := slices.Concat(
		metav1validation.ValidateLabels(helpers.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(helpers.Annotations, path.Child("annotations")))
	for name, limit := range helpers.Resources.Limits {
		if request := helpers.Resources.Requests[name]; request.Cmp(limit) > 0 {
			requests := path.Child("resources", "requests", string(name))
			mistakes = append(mistakes, field.Invalid(requests, request.String(), "must not be above its limit"))
		}
	}
	if len(mistakes) == 0 {
		return result.Result{}
	}
	// Maps have no order, and status must not change from one reconcile to the next.
	first := slices.MinFunc(mistakes, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return result.Stall(meta.InvalidSpec, "%v. Correct it", first)
}
