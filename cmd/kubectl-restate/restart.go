package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

type restartOptions struct {
	*connection
	*follower
	version, maxUnavailable string
}

func restartCommand(k *connection) *cobra.Command {
	o := &restartOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "restart KIND/NAME",
		Short: "Replace a deployment's pods a few at a time with no new version, or roll a cluster's nodes",
		Long: "Evicts the pods of one version a few at a time, for as long as this command runs. " +
			"For a cluster it asks the operator to roll the nodes.",
		Example: `  kubectl restate restart rsd/greeter --max-unavailable 2
  kubectl restate restart rsc/prod`,
	}
	o.follower = followFlags(cmd)
	cmd.Flags().StringVar(&o.version, "version", "", "The version to restart. Defaults to the one that serves")
	cmd.Flags().StringVar(&o.maxUnavailable, "max-unavailable", "25%", "How many pods of a version may be down at once")
	return steerPods(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		switch kind := object.GetKind(); {
		case kind == v1beta1.DeploymentKind:
			return o.restartDeployment(cmd, object.GetName())
		case kind == v1.ClusterKind && o.version == "" && !cmd.Flags().Changed("max-unavailable"):
			return o.rollCluster(cmd, object)
		}
		return errors.New("give rsd/NAME, or rsc/NAME without --version and --max-unavailable")
	})
}

func (o *restartOptions) rollCluster(cmd *cobra.Command, object *unstructured.Unstructured) error {
	if meta.Suspended(object) {
		return fmt.Errorf("%s is suspended. Resume it first", render.KeyOf(object))
	}
	replicas, isSet, _ := unstructured.NestedInt64(object.Object, "spec", "compute", "replicas")
	if isSet && replicas == 0 {
		return fmt.Errorf("%s has no nodes, because spec.compute.replicas is 0", render.KeyOf(object))
	}
	name, token := object.GetName(), newToken()
	if err := o.annotateAndSay(cmd, object, meta.RestartAnnotation, &token, "is asked to roll its nodes"); err != nil {
		return err
	}
	goesOn := "The request stands. To follow it: kubectl restate status rsc/" + name
	return o.follow(cmd, goesOn, func(ctx context.Context) (recovery.Progress, error) {
		// The pods are read first, so that a Ready from before the roll does not count for its end.
		pods, err := o.reach.Pods(ctx, name, v1.SelectorLabels(name))
		if err != nil {
			return recovery.Progress{}, err
		}
		c := &v1.RestateCluster{}
		if err := o.Client.Get(ctx, client.ObjectKey{Name: name}, c); err != nil {
			return recovery.Progress{}, err
		}
		isOld := func(pod corev1.Pod) bool {
			return !strings.HasSuffix(pod.Annotations[meta.RestartedAtAnnotation], token)
		}
		progress := recovery.Progress{Message: conditions.GetMessage(c, meta.ReadyCondition)}
		switch {
		case conditions.IsStalled(c):
			progress.Outcome = recovery.Failed
		case conditions.IsReady(c) && slices.ContainsFunc(pods, isOld):
			progress.Message = "Waiting for the operator"
		case conditions.IsReady(c):
			progress.Outcome = recovery.Succeeded
		}
		return progress, nil
	})
}

func (o *restartOptions) restartDeployment(cmd *cobra.Command, name string) error {
	limit := intstr.Parse(o.maxUnavailable)
	if scaled, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, true); err != nil || scaled < 1 {
		return fmt.Errorf("--max-unavailable is %q. Give a number or a percentage above 0, such as 2 or 25%%",
			o.maxUnavailable)
	}
	if !o.wait {
		return errors.New("this command evicts a deployment's pods itself, so it must wait. Leave out --wait=false")
	}
	records, err := o.versionsOf(cmd.Context(), name)
	if err != nil {
		return err
	}
	record, err := incident.NamedOrServing(records, o.version)
	if err != nil {
		return err
	}
	replicaSets, err := o.replicaSetsOf(cmd.Context(), record)
	if err != nil {
		return err
	}
	replicaSets = slices.DeleteFunc(replicaSets, func(r appsv1.ReplicaSet) bool { return *r.Spec.Replicas == 0 })
	if len(replicaSets) == 0 {
		cmd.Println("There are no pods to restart.")
	}
	for _, replicaSet := range replicaSets {
		if err := o.restartPods(cmd, &replicaSet, limit); err != nil {
			return err
		}
	}
	return nil
}

func (o *restartOptions) restartPods(
	cmd *cobra.Command, replicaSet *appsv1.ReplicaSet, limit intstr.IntOrString,
) error {
	pods, err := o.podsOf(cmd.Context(), replicaSet, replicaSet.Spec.Selector)
	if err != nil {
		return err
	}
	scaled, _ := intstr.GetScaledValueFromIntOrPercent(&limit, int(*replicaSet.Spec.Replicas), false) // It was checked.
	restart := incident.Restart{Old: sets.New[types.UID](), MaxUnavailable: max(scaled, 1)}
	for _, pod := range pods {
		restart.Old.Insert(pod.UID)
	}
	const stops = "No further pod is evicted. If the new ones do not get ready, kubectl restate why says why."
	return o.follow(cmd, stops, func(ctx context.Context) (recovery.Progress, error) {
		if err := o.Client.Get(ctx, client.ObjectKeyFromObject(replicaSet), replicaSet); err != nil {
			gone := recovery.Progress{Outcome: recovery.Succeeded, Message: replicaSet.Name + " is gone"}
			return gone, client.IgnoreNotFound(err)
		}
		pods, err := o.podsOf(ctx, replicaSet, replicaSet.Spec.Selector)
		if err != nil {
			return recovery.Progress{}, err
		}
		next, left, isDone := restart.Next(pods, int(*replicaSet.Spec.Replicas))
		if isDone {
			return recovery.Progress{Outcome: recovery.Succeeded, Message: replicaSet.Name + " is restarted"}, nil
		}
		refusal, err := o.evict(ctx, next)
		replaced := fmt.Sprintf("%s: %d of %d pods are evicted%s", replicaSet.Name, len(restart.Old)-left,
			len(restart.Old), refusal)
		return recovery.Progress{Message: replaced}, err
	})
}

// evict honours PodDisruptionBudgets. refusal is a clause about one that says to wait.
func (o *restartOptions) evict(ctx context.Context, pods []corev1.Pod) (refusal string, _ error) {
	for _, pod := range pods {
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}
		// The client would otherwise wait out each refusal ten times, in silence.
		err := o.Core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(ctx).Error()
		if apierrors.IsTooManyRequests(err) {
			return ", and a PodDisruptionBudget holds back the next", nil
		} else if client.IgnoreNotFound(err) != nil {
			return "", err
		}
	}
	return "", nil
}
