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
	// variables are its settings, by their variables' names.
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
			if _, isOperator := operator.Setting("operator-namespace"); isOperator {
				operators = append(operators, operator)
			}
		}
	}
	return operators, nil
}

func (o *Operator) readSettings(ctx context.Context, c client.Reader, container corev1.Container) error {
	for _, variable := range container.Env {
		value, from := variable.Value, variable.ValueFrom
		switch {
		case from == nil:
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			value = o.Deployment.Namespace
		case from.FieldRef != nil:
			value = o.Deployment.Spec.Template.Labels[strings.TrimSuffix(strings.TrimPrefix(from.FieldRef.FieldPath, "metadata.labels['"), "']")]
		case from.ConfigMapKeyRef != nil:
			var source corev1.ConfigMap
			if err := c.Get(ctx, client.ObjectKey{Namespace: o.Deployment.Namespace, Name: from.ConfigMapKeyRef.Name}, &source); client.IgnoreNotFound(err) != nil {
				return err
			}
			value = source.Data[from.ConfigMapKeyRef.Key]
		}
		o.variables[variable.Name] = value
	}
	words := slices.Concat(container.Command, container.Args, []string{"--"})
	for i, word := range words[:len(words)-1] {
		if flag, isFlag := strings.CutPrefix(word, "--"); isFlag {
			name, value, joined := strings.Cut(flag, "=")
			if !joined {
				if value = words[i+1]; strings.HasPrefix(value, "--") {
					value = "true"
				}
			}
			o.variables[settings.VariableOf(name)] = value
		}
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
	return preflight.Scope{Namespace: namespace, Watched: o.list("watch-namespaces"), LeaderElect: o.enabled("leader-elect")}
}

// runningPods returns the pods that run, ready or not: one that waits for a CRD or a right is not ready.
func (o *Operator) runningPods(ctx context.Context, c client.Reader) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(o.Deployment.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = c.List(ctx, &pods, client.InNamespace(o.Deployment.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil ||
			slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running == nil })
	}), err
}
