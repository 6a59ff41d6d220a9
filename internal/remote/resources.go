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

// These names are Orkestra's. They are kept because servers that were written for Orkestra rely on them.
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

func (b *builder) warn(format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf(format, args...))
}

// Children builds and checks all resources of a reply. namespaced has an entry for each managed kind, which says
// whether the kind is namespaced.
func (s *Spec) Children(
	target *unstructured.Unstructured, entries []Fields, namespaced map[schema.GroupKind]bool,
) (children []Child, warnings []string, err error) {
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

// Same reports whether two objects have the same kind, namespace and name.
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
	if _, isFullObject := entry["apiVersion"]; isFullObject {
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
	// Each kind has its own rule for names, so only the rule that holds for all kinds is checked here.
	checkName := func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
	isNamespaced := child.GetNamespace() != ""
	problems := apivalidation.ValidateObjectMetaAccessor(child, isNamespaced, checkName, field.NewPath("metadata"))
	return child, problems.ToAggregate()
}

// fullObject reads an entry that is a whole manifest. It drops status and the metadata that the API server sets,
// because a server may return a child exactly as it received it.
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
	server := b.Reconcile.Remote
	targetNamespace := cmp.Or(b.target.GetNamespace(), metav1.NamespaceDefault)
	namespaced, managed := b.namespaced[child.GroupVersionKind().GroupKind()]
	namespace := cmp.Or(child.GetNamespace(), targetNamespace)
	switch {
	case !managed:
		return errors.New("remote.managedResources does not list that kind")
	case !namespaced && !server.WriteClusterScoped:
		return errors.New("it is cluster-scoped, which needs remote.writeClusterScoped")
	case !namespaced:
		namespace = ""
	case namespace != targetNamespace && !matchesAny(server.WriteNamespaces, namespace):
		return fmt.Errorf("it is in the namespace %s, which needs remote.writeNamespaces", namespace)
	}
	child.SetNamespace(namespace)
	// A namespaced object can only own objects in its own namespace. Any other child gets an annotation instead.
	if b.target.GetNamespace() == "" || namespace == targetNamespace {
		owner := metav1.NewControllerRef(b.target, b.target.GroupVersionKind())
		child.SetOwnerReferences([]metav1.OwnerReference{*owner})
	} else {
		mark := map[string]string{v1alpha1.TargetAnnotation: b.Mark(b.target)}
		child.SetAnnotations(inherit.Merge(child.GetAnnotations(), mark))
	}
	return nil
}

// Mark is the value of the annotation by which a target claims a child that it cannot own.
func (s *Spec) Mark(target client.Object) string {
	return s.Target.GroupVersionKind().GroupKind().String() + "/" + target.GetNamespace() + "/" + target.GetName()
}

// Owns reports whether a child has the target as an owner.
func Owns(target, child client.Object) bool {
	isTarget := func(owner metav1.OwnerReference) bool { return owner.UID == target.GetUID() }
	return slices.ContainsFunc(child.GetOwnerReferences(), isTarget)
}

// MayChange reports whether an existing object belongs to the target, or may be adopted by it.
func (s *Spec) MayChange(target, live client.Object) bool {
	adopt := s.Reconcile.Remote.Adopt
	mark := live.GetAnnotations()[v1alpha1.TargetAnnotation]
	if Owns(target, live) || mark == s.Mark(target) || adopt == AdoptAny {
		return true
	}
	isUnowned := mark == "" && len(live.GetOwnerReferences()) == 0
	// An object can be ours without an owner: Orkestra leaves some unowned, and a retained child has lost its owner.
	isManagedByUs := live.GetAnnotations()[ManagedByAnnotation] == s.ManagedBy
	return isUnowned && (adopt == AdoptUnowned || isManagedByUs)
}
