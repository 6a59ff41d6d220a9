package kubemodel

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// revisionHistory is short, so that old revisions go within a story.
const revisionHistory = 3

// SyncStatefulSets is the StatefulSet controller, for the pod management policy Parallel.
func (s *Server) SyncStatefulSets() {
	for _, set := range List[appsv1.StatefulSet](s, "") {
		if set.DeletionTimestamp == nil {
			s.syncStatefulSet(set)
		}
	}
}

func (s *Server) syncStatefulSet(set *appsv1.StatefulSet) {
	s.adoptPods(set, set.Spec.Selector.MatchLabels)
	for _, revision := range List[appsv1.ControllerRevision](s, set.Namespace) {
		s.adopt(set, revision)
	}
	pods, revision := s.podsOf(set), set.Status.UpdateRevision
	if set.Status.ObservedGeneration != set.Generation {
		revision = s.recordRevision(set)
	}

	status := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation, Replicas: int32(len(pods)),
		CurrentRevision: set.Status.CurrentRevision, UpdateRevision: revision,
	}
	for _, pod := range pods {
		if IsReady(pod) {
			status.ReadyReplicas++
		}
		if pod.DeletionTimestamp == nil && pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
			status.UpdatedReplicas++
		}
		if Ordinal(pod.Name) >= *set.Spec.Replicas {
			s.Delete(Kubernetes, pod, metav1.DeletePropagationBackground)
		}
	}
	if status.CurrentRevision == "" || (status.UpdatedReplicas == status.Replicas && status.ReadyReplicas == status.Replicas) {
		status.CurrentRevision = revision
	}
	if status.String() != set.Status.String() {
		Edit(s, set, func(set *appsv1.StatefulSet) { set.Status = status })
	}

	for ordinal := range *set.Spec.Replicas {
		s.createStatefulPod(set, ordinal, revision)
	}
	if set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
		s.rollStatefulSet(set, revision)
	}
}

func (s *Server) recordRevision(set *appsv1.StatefulSet) string {
	data := must(json.Marshal(set.Spec.Template))
	name := fmt.Sprintf("%s-%.4x", set.Name, sha256.Sum256(data))
	revision := &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}, Revision: int64(s.resourceVersion)}
	revision.Namespace, revision.Name, revision.Labels = set.Namespace, name, set.Spec.Selector.MatchLabels
	revision.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, scheme.KindOf(set))}
	s.Delete(Kubernetes, revision, metav1.DeletePropagationBackground)
	s.createChild(revision)

	all := List[appsv1.ControllerRevision](s, set.Namespace)
	slices.SortFunc(all, func(a, b *appsv1.ControllerRevision) int { return int(b.Revision - a.Revision) })
	for _, old := range all[min(len(all), revisionHistory):] {
		s.Delete(Kubernetes, old, metav1.DeletePropagationBackground)
	}
	return name
}

func (s *Server) createStatefulPod(set *appsv1.StatefulSet, ordinal int32, revision string) {
	name := fmt.Sprintf("%s-%d", set.Name, ordinal)
	if Get[corev1.Pod](s, set.Namespace, name) != nil {
		return
	}
	claim := set.Spec.VolumeClaimTemplates[0].DeepCopy()
	volume := corev1.Volume{Name: claim.Name}
	claim.Namespace, claim.Name = set.Namespace, claim.Name+"-"+name
	existing := Get[corev1.PersistentVolumeClaim](s, claim.Namespace, claim.Name)
	if existing != nil && existing.DeletionTimestamp != nil {
		return
	}
	s.createChild(claim)

	pod := newPod(set, name, set.Spec.Template)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetRevisionLabel, revision)
	volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	pod.Spec.Subdomain = set.Spec.ServiceName
	s.createChild(pod)
}

// rollStatefulSet replaces the last outdated pod, once all pods after it are ready.
func (s *Server) rollStatefulSet(set *appsv1.StatefulSet, revision string) {
	for ordinal := *set.Spec.Replicas - 1; ordinal >= 0; ordinal-- {
		pod := Get[corev1.Pod](s, set.Namespace, fmt.Sprintf("%s-%d", set.Name, ordinal))
		if pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != revision {
			s.Delete(Kubernetes, pod, metav1.DeletePropagationBackground)
			return
		}
		if pod == nil || !IsReady(pod) {
			return
		}
	}
}

// Ordinal returns the number at the end of the name of a StatefulSet's pod or claim.
func Ordinal(name string) int32 {
	return int32(must(strconv.Atoi(name[strings.LastIndex(name, "-")+1:])))
}
