// Package inspect explains a cluster's objects, from what the Kubernetes API shows.
package inspect

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

// Operator is an installed operator: this one or the Rust one, which takes the same variables.
type Operator struct {
	Deployment appsv1.Deployment
	// variables holds its settings by the name of their environment variable, even those that are given as flags.
	variables map[string]string
}

// FindOperators looks for operators in a namespace, or in all.
func FindOperators(ctx context.Context, c client.Reader, namespace string) ([]Operator, error) {
	var deployments appsv1.DeploymentList
	if err := c.List(ctx, &deployments, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	var operators []Operator
	for _, deployment := range deployments.Items {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			if !strings.Contains(deployment.Name+" "+container.Name+" "+container.Image, meta.Operator) {
				continue
			}
			operator := Operator{Deployment: deployment, variables: map[string]string{}}
			if err := operator.readSettings(ctx, c, container); err != nil {
				return nil, err
			}
			_, isOperator := operator.Setting("operator-namespace")
			if isOperator {
				operators = append(operators, operator)
			}
		}
	}
	return operators, nil
}

func (o *Operator) readSettings(ctx context.Context, c client.Reader, container corev1.Container) error {
	for _, variable := range container.Env {
		value := variable.Value
		from := variable.ValueFrom
		switch {
		case from == nil:
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			value = o.Deployment.Namespace
		case from.FieldRef != nil:
			key := strings.TrimPrefix(from.FieldRef.FieldPath, "metadata.labels['")
			key = strings.TrimSuffix(key, "']")
			value = o.Deployment.Spec.Template.Labels[key]
		case from.ConfigMapKeyRef != nil:
			var source corev1.ConfigMap
			key := client.ObjectKey{Namespace: o.Deployment.Namespace, Name: from.ConfigMapKeyRef.Name}
			if err := c.Get(ctx, key, &source); client.IgnoreNotFound(err) != nil {
				return err
			}
			value = source.Data[from.ConfigMapKeyRef.Key]
		}
		o.variables[variable.Name] = value
	}
	// The final "--" makes a flag at the end look like one that another flag follows: neither has a value.
	words := slices.Concat(container.Command, container.Args, []string{"--"})
	for i, word := range words[:len(words)-1] {
		flag, isFlag := strings.CutPrefix(word, "--")
		if !isFlag {
			continue
		}
		name, value, joined := strings.Cut(flag, "=")
		if !joined {
			value = words[i+1]
			if strings.HasPrefix(value, "--") {
				value = "true"
			}
		}
		o.variables[settings.VariableOf(name)] = value
	}
	return nil
}

// Setting returns the value that the operator has for one of its flags, if it is set.
func (o *Operator) Setting(flag string) (string, bool) {
	value := o.variables[settings.VariableOf(flag)]
	return value, value != ""
}

func (o *Operator) String() string {
	return "Deployment " + o.Deployment.Namespace + "/" + o.Deployment.Name
}

func (o *Operator) enabled(flag string) bool {
	value, _ := o.Setting(flag)
	enabled, _ := strconv.ParseBool(value)
	return enabled
}

func (o *Operator) list(flag string) []string {
	value, _ := o.Setting(flag)
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}

func (o *Operator) scope() preflight.Scope {
	namespace, _ := o.Setting("operator-namespace")
	_, decidesOnPolicies := o.Setting("manage-network-policies")
	return preflight.Scope{
		Namespace:   namespace,
		Watched:     o.list("watch-namespaces"),
		LeaderElect: o.enabled("leader-elect"),

		WithoutNetworkPolicies: decidesOnPolicies && !o.enabled("manage-network-policies"),
	}
}

// runningPods returns the operator's running pods. It ignores readiness, because a pod that waits for a CRD or a
// permission runs but is not ready.
func (o *Operator) runningPods(ctx context.Context, c client.Reader) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(o.Deployment.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	matching := client.MatchingLabelsSelector{Selector: selector}
	err = c.List(ctx, &pods, client.InNamespace(o.Deployment.Namespace), matching)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		hasStoppedContainer := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return s.State.Running == nil
		})
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || hasStoppedContainer
	}), err
}
