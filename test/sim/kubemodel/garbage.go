package kubemodel

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// collectGarbage deletes the objects that have no owner left, and ends foreground and orphaning deletions.
func (s *Server) collectGarbage() {
	all := s.All("")
	byUID := make(map[types.UID]client.Object, len(all))
	for _, object := range all {
		byUID[object.GetUID()] = object
	}
	for _, object := range all {
		s.collect(object, byUID)
	}
	// None of the operator's owner references blocks its owner's deletion.
	for _, object := range all {
		s.dropFinalizer(object, metav1.FinalizerDeleteDependents)
		s.dropFinalizer(object, metav1.FinalizerOrphanDependents)
	}
}

func (s *Server) collect(object client.Object, byUID map[types.UID]client.Object) {
	var living []metav1.OwnerReference
	orphaned := false
	for _, reference := range object.GetOwnerReferences() {
		owner := byUID[reference.UID]
		switch {
		case owner == nil, slices.Contains(owner.GetFinalizers(), metav1.FinalizerDeleteDependents):
		case slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents):
			orphaned = true
		default:
			living = append(living, reference)
		}
	}
	switch {
	case len(living) == len(object.GetOwnerReferences()):
	case len(living) > 0 || orphaned:
		Edit(s, object, func(object client.Object) { object.SetOwnerReferences(living) })
	default:
		s.Delete(Kubernetes, object, metav1.DeletePropagationBackground)
	}
}

func (s *Server) dropFinalizer(object client.Object, finalizer string) {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		return
	}
	Edit(s, object, func(object client.Object) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == finalizer }))
	})
}

// emptyNamespaces deletes everything in a terminating namespace, and then lets the namespace go.
func (s *Server) emptyNamespaces() {
	for _, namespace := range List[corev1.Namespace](s, "") {
		if namespace.DeletionTimestamp == nil {
			continue
		}
		content := s.All(namespace.Name)
		for _, object := range content {
			s.Delete(Kubernetes, object, metav1.DeletePropagationBackground)
		}
		if len(content) == 0 {
			s.dropFinalizer(namespace, namespaceFinalizer)
		}
	}
}
