package remote

import (
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

// These labels are set only with distinctSelectors. workloadLabel tells a target's workloads apart, and servesLabel
// keeps Services from selecting the pods of its Jobs.
const (
	workloadLabel = "operator.restate.dev/workload"
	servesLabel   = "operator.restate.dev/serves"
)

func (b *builder) ownerSelector() map[string]string {
	return map[string]string{OwnerLabel: b.target.GetName()}
}

func (b *builder) workloadSelector(name string) map[string]string {
	if !b.Reconcile.Remote.DistinctSelectors {
		return b.ownerSelector()
	}
	return inherit.Merge(b.ownerSelector(), map[string]string{workloadLabel: name, servesLabel: "true"})
}

// serviceSelector selects the pods of the workload that is named like the Service, or else those of all Deployments
// and StatefulSets. Without distinctSelectors, it selects the pods of all of the target's workloads.
func (b *builder) serviceSelector(name string) map[string]string {
	var servers, jobs []string
	for _, entry := range b.entries {
		var workload string
		fields, _ := entry["fields"].(map[string]any)
		for key, value := range fields {
			if strings.EqualFold(key, "name") {
				workload = text(value)
			}
		}
		switch text(entry["type"]) {
		case "deployment", "statefulset":
			servers = append(servers, workload)
		case "job", "cronjob":
			jobs = append(jobs, workload)
		}
	}
	if !b.Reconcile.Remote.DistinctSelectors && len(servers)+len(jobs) > 1 {
		workloads := strings.Join(slices.Concat(servers, jobs), ", ")
		b.warn("Service %s selects the pods of all workloads: %s. remote.distinctSelectors keeps them apart",
			name, workloads)
	}
	selector := b.workloadSelector(name)
	if !slices.Contains(servers, name) {
		delete(selector, workloadLabel)
	}
	return selector
}

func podTemplate(
	labels map[string]string, container corev1.Container, restart corev1.RestartPolicy,
) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: inherit.Merge(labels, map[string]string{ManagedLabel: "true"})},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, RestartPolicy: restart},
	}
}

// server is what a Deployment and a StatefulSet have in common.
type server struct {
	common
	Image    string
	Replicas *int32
	Port     int32
	Env      map[string]string
}

func (s server) pods(b *builder, command []string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	container := corev1.Container{Name: s.Name, Image: s.Image, Command: command}
	if s.Port != 0 {
		container.Ports = []corev1.ContainerPort{{ContainerPort: s.Port, Protocol: corev1.ProtocolTCP}}
	}
	// The variables are sorted, because a change in their order would restart the pods.
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: s.Env[name]})
	}
	selector := b.workloadSelector(s.Name)
	return &metav1.LabelSelector{MatchLabels: selector}, podTemplate(selector, container, "")
}

type deployment struct {
	server
	Command []string
}

func (d deployment) build(b *builder) (client.Object, error) {
	spec := appsv1.DeploymentSpec{Replicas: b.count("replicas", d.Replicas, 1)}
	spec.Selector, spec.Template = d.pods(b, d.Command)
	return &appsv1.Deployment{Spec: spec}, required("image", d.Image)
}

type statefulSet struct {
	server
	ServiceName string
}

func (s statefulSet) build(b *builder) (client.Object, error) {
	spec := appsv1.StatefulSetSpec{
		Replicas:            b.count("replicas", s.Replicas, 1),
		ServiceName:         s.ServiceName,
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
	}
	spec.Selector, spec.Template = s.pods(b, nil)
	return &appsv1.StatefulSet{Spec: spec}, required("image", s.Image)
}

// task is what a Job and a CronJob have in common.
type task struct {
	common
	Image         string
	Command, Args []string
}

func (t task) pods(b *builder) corev1.PodTemplateSpec {
	container := corev1.Container{Name: t.Name, Image: t.Image, Command: t.Command, Args: t.Args}
	return podTemplate(b.ownerSelector(), container, corev1.RestartPolicyOnFailure)
}

type job struct {
	task
	BackoffLimit *int32
}

func (j job) build(b *builder) (client.Object, error) {
	spec := batchv1.JobSpec{BackoffLimit: b.count("backoffLimit", j.BackoffLimit, 3), Template: j.pods(b)}
	return &batchv1.Job{Spec: spec}, required("image", j.Image)
}

type cronJob struct {
	task
	Schedule, ConcurrencyPolicy string
	Suspend                     bool
}

func (c cronJob) build(b *builder) (client.Object, error) {
	pods := c.pods(b)
	spec := batchv1.CronJobSpec{Schedule: c.Schedule, Suspend: &c.Suspend, JobTemplate: batchv1.JobTemplateSpec{
		ObjectMeta: pods.ObjectMeta, Spec: batchv1.JobSpec{Template: pods},
	}}
	var err error
	policy := c.ConcurrencyPolicy
	if policy != "" {
		capitalized := strings.ToUpper(policy[:1]) + strings.ToLower(policy[1:])
		spec.ConcurrencyPolicy, err = pick(b, "concurrencyPolicy", batchv1.ConcurrencyPolicy(capitalized),
			batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	}
	return &batchv1.CronJob{Spec: spec}, errors.Join(err, required("image", c.Image), required("schedule", c.Schedule))
}
