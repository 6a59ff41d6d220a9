package kubemodel

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SyncReplicaSets is the ReplicaSet controller.
func (s *Server) SyncReplicaSets() {
	for _, set := range List[appsv1.ReplicaSet](s, "") {
		if set.DeletionTimestamp != nil {
			continue
		}
		s.adoptPods(set, set.Spec.Selector.MatchLabels)
		pods := s.scalePods(set, set.Spec.Template, int(*set.Spec.Replicas))

		status := appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, Replicas: int32(len(pods))}
		minReady := time.Duration(set.Spec.MinReadySeconds) * time.Second
		for _, pod := range pods {
			if !IsReady(pod) {
				continue
			}
			status.ReadyReplicas++
			if s.Reached(pod.Status.Conditions[0].LastTransitionTime.Add(minReady)) {
				status.AvailableReplicas++
			}
		}
		if status.String() != set.Status.String() {
			Edit(s, set, func(set *appsv1.ReplicaSet) { set.Status = status })
		}
	}
}

// scalePods creates or deletes pods until a workload has as many as it wants, and returns those that it had.
func (s *Server) scalePods(owner client.Object, template corev1.PodTemplateSpec, wanted int) []*corev1.Pod {
	pods := slices.DeleteFunc(s.podsOf(owner), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	for range wanted - len(pods) {
		s.createChild(newPod(owner, fmt.Sprintf("%s-%06d", owner.GetName(), s.resourceVersion), template))
	}
	for _, pod := range pods[min(wanted, len(pods)):] {
		s.Delete(Kubernetes, pod, metav1.DeletePropagationBackground)
	}
	return pods
}

// SyncJobs is the Job controller, for Jobs of one pod and one attempt.
func (s *Server) SyncJobs() {
	for _, job := range List[batchv1.Job](s, "") {
		if job.DeletionTimestamp != nil || len(job.Status.Conditions) > 0 {
			continue
		}
		template := *job.Spec.Template.DeepCopy()
		metav1.SetMetaDataLabel(&template.ObjectMeta, batchv1.ControllerUidLabel, string(job.UID))
		metav1.SetMetaDataLabel(&template.ObjectMeta, batchv1.JobNameLabel, job.Name)
		pods := s.scalePods(job, template, 1)

		end := batchv1.JobCondition{Status: corev1.ConditionTrue, LastTransitionTime: now()}
		deadline := job.Spec.ActiveDeadlineSeconds
		switch {
		case len(pods) > 0 && pods[0].Status.Phase == corev1.PodSucceeded:
			end.Type = batchv1.JobComplete
		case len(pods) > 0 && pods[0].Status.Phase == corev1.PodFailed:
			end.Type, end.Reason = batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded
		case deadline != nil && s.Reached(job.CreationTimestamp.Add(time.Duration(*deadline)*time.Second)):
			end.Type, end.Reason = batchv1.JobFailed, batchv1.JobReasonDeadlineExceeded
			s.scalePods(job, template, 0)
		default:
			continue
		}
		Edit(s, job, func(job *batchv1.Job) { job.Status.Conditions = []batchv1.JobCondition{end} })
	}
}
