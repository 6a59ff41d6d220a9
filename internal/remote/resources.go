package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

// Orkestra's keys, which its servers and users rely on.
const (
	FieldManager            = "orkestra-remote"
	OwnerLabel              = "orkestra-owner"
	ManagedLabel            = "orkestra.orkspace.io/managed"
	ManagedByAnnotation     = "orkestra.orkspace.io/managed-by"
	ManagedSinceAnnotation  = "orkestra.orkspace.io/managed-since"
	CleanupAnnotation       = "orkestra.orkspace.io/cleanup-pending-since"
	DeletionProtectionLabel = "orkestra.io/deletion-protection"
)

// Child is an object to apply.
type Child struct {
	*unstructured.Unstructured
	Force bool
}

// builder turns the resources of one reply into children.
type builder struct {
	*Spec
	target     *unstructured.Unstructured
	entries    []Fields
	namespaced map[schema.GroupKind]bool
	warnings   []string
}

// Children builds and checks all resources of a reply. namespaced says that of each managed kind.
func (s *Spec) Children(target *unstructured.Unstructured, entries []Fields, namespaced map[schema.GroupKind]bool) (children []Child, warnings []string, err error) {
	b := &builder{Spec: s, target: target, entries: entries, namespaced: namespaced}
	for i, entry := range entries {
		child, err := b.child(entry)
		if err == nil && slices.ContainsFunc(children, func(other Child) bool { return Same(other, child) }) {
			err = fmt.Errorf("%s %s is there twice", child.GetKind(), child.GetName())
		}
		if err != nil {
			return nil, nil, fmt.Errorf("resource %d of the reply: %w", i+1, err)
		}
		children = append(children, child)
	}
	return children, b.warnings, nil
}

// Same reports whether two objects have one kind, namespace and name.
func Same(a, b client.Object) bool {
	return a.GetName() == b.GetName() && a.GetNamespace() == b.GetNamespace() &&
		a.GetObjectKind().GroupVersionKind().GroupKind() == b.GetObjectKind().GroupVersionKind().GroupKind()
}

func (b *builder) child(entry Fields) (Child, error) {
	child := Child{Force: b.Reconcile.ForceConflict}
	if force, isBool := entry["forceConflict"].(bool); isBool {
		child.Force = force
	}
	var err error
	if _, whole := entry["apiVersion"]; whole {
		child.Unstructured, err = fullObject(entry)
	} else {
		child.Unstructured, err = b.intent(entry)
	}
	if err != nil {
		return child, err
	}
	child.SetLabels(inherit.Merge(child.GetLabels(), map[string]string{ManagedLabel: "true"}))
	child.SetAnnotations(inherit.Merge(child.GetAnnotations(), map[string]string{ManagedByAnnotation: b.ManagedBy}))
	if err := b.place(child); err != nil {
		return child, fmt.Errorf("%s %s: %w", child.GetKind(), child.GetName(), err)
	}
	anyKindsName := func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
	return child, apivalidation.ValidateObjectMetaAccessor(child, child.GetNamespace() != "", anyKindsName, field.NewPath("metadata")).ToAggregate()
}

// fullObject keeps of the metadata only what a server may set, since it may return a child as it got it.
func fullObject(entry Fields) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{Object: maps.Clone(entry)}
	var metadata metav1.ObjectMeta
	if fields, isMap := entry["metadata"].(map[string]any); isMap {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &metadata); err != nil {
			return nil, fmt.Errorf("its metadata: %w", err)
		}
	}
	if object.GetAPIVersion() == "" || object.GetKind() == "" || metadata.Name == "" {
		return nil, errors.New("a full object needs apiVersion, kind and metadata.name")
	}
	for _, key := range []string{"forceConflict", "metadata", "status"} {
		delete(object.Object, key)
	}
	object.SetName(metadata.Name)
	object.SetNamespace(metadata.Namespace)
	object.SetLabels(metadata.Labels)
	object.SetAnnotations(metadata.Annotations)
	object.SetFinalizers(metadata.Finalizers)
	return object, nil
}

// place gives a child its namespace and its owner, if the spec lets the server write there.
func (b *builder) place(child Child) error {
	server, home := b.Reconcile.Remote, cmp.Or(b.target.GetNamespace(), metav1.NamespaceDefault)
	namespaced, managed := b.namespaced[child.GroupVersionKind().GroupKind()]
	namespace := cmp.Or(child.GetNamespace(), home)
	switch {
	case !managed:
		return errors.New("remote.managedResources does not list that kind")
	case !namespaced && !server.WriteClusterScoped:
		return errors.New("it is cluster-scoped, which needs remote.writeClusterScoped")
	case !namespaced:
		namespace = ""
	case namespace != home && !matchesAny(server.WriteNamespaces, namespace):
		return fmt.Errorf("it is in the namespace %s, which needs remote.writeNamespaces", namespace)
	}
	child.SetNamespace(namespace)
	if b.target.GetNamespace() == "" || namespace == home {
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(b.target, b.target.GroupVersionKind())})
	} else {
		child.SetAnnotations(inherit.Merge(child.GetAnnotations(), map[string]string{v1alpha1.TargetAnnotation: b.Mark(b.target)}))
	}
	return nil
}

// Mark is the value of the annotation by which a target claims a child that it cannot own.
func (s *Spec) Mark(target client.Object) string {
	return s.Target.GroupVersionKind().GroupKind().String() + "/" + target.GetNamespace() + "/" + target.GetName()
}

// Owns reports whether a child has the target as an owner.
func Owns(target, child client.Object) bool {
	return slices.ContainsFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == target.GetUID() })
}

// MayChange reports whether an existing object is the target's, or may be taken by it.
func (s *Spec) MayChange(target, live client.Object) bool {
	mark, adopt := live.GetAnnotations()[v1alpha1.TargetAnnotation], s.Reconcile.Remote.Adopt
	unowned := mark == "" && len(live.GetOwnerReferences()) == 0
	return Owns(target, live) || mark == s.Mark(target) || adopt == AdoptAny ||
		// Orkestra leaves some objects unowned, and a retained child has lost its owner.
		(unowned && (adopt == AdoptUnowned || live.GetAnnotations()[ManagedByAnnotation] == s.ManagedBy))
}
