package main

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
)

// podsOf returns the pods that a ReplicaSet or a Job controls. Its selector alone may match others too.
func (k *connection) podsOf(
	ctx context.Context, owner client.Object, selector *metav1.LabelSelector,
) ([]corev1.Pod, error) {
	pods, err := k.reach.Pods(ctx, owner.GetNamespace(), selector.MatchLabels)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, owner) }), err
}

// replicaSetsOf returns a version's own ReplicaSet, or those that Knative has made for it.
func (k *connection) replicaSetsOf(ctx context.Context, record *v1alpha1.RestateVersion) ([]appsv1.ReplicaSet, error) {
	var selector client.ListOption = client.MatchingFields{"metadata.name": record.Name}
	if record.Spec.Mode == v1beta1.KnativeMode {
		selector = client.MatchingLabels{"serving.knative.dev/configuration": record.Name}
	}
	var list appsv1.ReplicaSetList
	err := k.Client.List(ctx, &list, client.InNamespace(record.Namespace), selector)
	return list.Items, err
}

func (k *connection) podsOfVersion(ctx context.Context, record *v1alpha1.RestateVersion) (all []corev1.Pod, _ error) {
	replicaSets, err := k.replicaSetsOf(ctx, record)
	for _, replicaSet := range replicaSets {
		pods, err := k.podsOf(ctx, &replicaSet, replicaSet.Spec.Selector)
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return all, err
}

// podsOfGate returns those of the newest Job of a version's gate or check.
func (k *connection) podsOfGate(
	ctx context.Context, record *v1alpha1.RestateVersion, gate string,
) ([]corev1.Pod, error) {
	var list batchv1.JobList
	if err := k.Client.List(ctx, &list, client.InNamespace(record.Namespace)); err != nil {
		return nil, err
	}
	jobs := slices.DeleteFunc(list.Items, func(job batchv1.Job) bool {
		return !metav1.IsControlledBy(&job, record) || !build.IsJobOf(job.Name, record, gate)
	})
	if len(jobs) == 0 {
		return nil, fmt.Errorf("%s has no Job of a gate or a check named %s. "+
			"Check the name. A Job that has not begun, or that was stopped, has no log",
			record.Name, gate)
	}
	newest := slices.MaxFunc(jobs, func(a, b batchv1.Job) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return k.podsOf(ctx, &newest, newest.Spec.Selector)
}
