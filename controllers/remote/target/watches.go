package target

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

func (r *Runner) targets() cache.Source {
	// A target can be the child of another.
	return cache.Source{Namespaces: r.access.Reach.Targets, Parent: r.parentOf, UpdatePredicate: r.isRelevantUpdate}
}

func (r *Runner) children() (sources []cache.Source) {
	for _, managed := range r.spec.Managed() {
		sources = append(sources, cache.Source{
			Object:     cache.Unstructured(managed.GroupVersionKind()),
			Namespaces: r.within(managed.Resource, r.access.Reach.Children),
			Selector:   labels.SelectorFromSet(labels.Set{remote.ManagedLabel: "true"}),
			Parent:     r.parentOf,
		})
	}
	return sources
}

func (r *Runner) within(resource remote.Resource, namespaces []string) []string {
	if !r.access.Namespaced[resource.GroupVersionKind().GroupKind()] {
		return nil
	}
	return namespaces
}

func (r *Runner) parentOf(child client.Object) (types.NamespacedName, bool) {
	for _, owner := range child.GetOwnerReferences() {
		if schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != r.Target() {
			continue
		}
		if r.access.Namespaced[r.Target()] {
			return types.NamespacedName{Namespace: child.GetNamespace(), Name: owner.Name}, true
		}
		return types.NamespacedName{Name: owner.Name}, true
	}
	key, marked := strings.CutPrefix(child.GetAnnotations()[v1alpha1.TargetAnnotation], r.Target().String()+"/")
	namespace, name, _ := strings.Cut(key, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}, marked
}

// isRelevantUpdate is the update predicate for targets. It ignores this controller's own writes, unless one
// changes whether the conditions of cleanup or of a gate hold.
func (r *Runner) isRelevantUpdate(before, after client.Object) bool {
	if !reflect.DeepEqual(r.foreignMetadata(before), r.foreignMetadata(after)) {
		return true
	}
	guards := []remote.Guard{
		r.spec.Runtime.Cleanup.Guard,
		r.spec.PreReconcile.EnqueueGate.Guard,
		r.spec.PreReconcile.ReconcileGate.Guard,
	}
	return slices.ContainsFunc(guards, func(guard remote.Guard) bool {
		holds := func(object client.Object) bool {
			scope := r.spec.Scope(object.(*unstructured.Unstructured).Object, r.settings.Process, time.Now())
			holds, _ := guard.Holds(scope)
			return holds
		}
		return guard.IsSet() && holds(before) != holds(after)
	})
}

// foreignMetadata returns a target's metadata without what this controller writes. It keeps the managed fields of
// other writers of status, because nothing else in the metadata shows their writes.
func (r *Runner) foreignMetadata(object client.Object) metav1.ObjectMeta {
	finalizers := slices.DeleteFunc(object.GetFinalizers(), r.isOurs)
	statusWriters := slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == meta.Operator || entry.Subresource != "status"
	})
	// The maps and the filtered lists are never nil, because reflect.DeepEqual tells nil from empty.
	metadata := metav1.ObjectMeta{
		UID:               object.GetUID(),
		Generation:        object.GetGeneration(),
		DeletionTimestamp: object.GetDeletionTimestamp(),
		OwnerReferences:   object.GetOwnerReferences(),
		Labels:            map[string]string{},
		Annotations:       map[string]string{},
		Finalizers:        append([]string{}, finalizers...),
		ManagedFields:     append([]metav1.ManagedFieldsEntry{}, statusWriters...),
	}
	maps.Copy(metadata.Labels, object.GetLabels())
	maps.Copy(metadata.Annotations, object.GetAnnotations())
	delete(metadata.Labels, remote.ManagedLabel)
	ownAnnotations := []string{
		remote.ManagedByAnnotation, remote.ManagedSinceAnnotation, remote.CleanupAnnotation, v1alpha1.CallAnnotation,
	}
	for _, key := range ownAnnotations {
		delete(metadata.Annotations, key)
	}
	return metadata
}

// watchOthers starts the watches of observe.watch. Each entry has its own cache, because a kind can be listed
// twice, or also be a managed kind, whose cache has a label selector.
func (r *Runner) watchOthers(ctx, lifetime context.Context) error {
	for _, entry := range r.spec.Observe.Watch {
		listener := cache.Listener{Enqueue: r.reconciler.Enqueue, Advanced: func() {}}
		others := cache.New(lifetime, r.access.Shared.Client, listener)
		err := others.Watch(ctx, cache.Source{
			Object:        cache.Unstructured(entry.GroupVersionKind()),
			Namespaces:    r.within(entry.Resource, entry.Namespaces(r.access.Reach)),
			IgnoreAdds:    !entry.Includes("create"),
			IgnoreDeletes: !entry.Includes("delete"),
			UpdatePredicate: func(before, after client.Object) bool {
				return entry.Includes("update") && before.GetResourceVersion() != after.GetResourceVersion()
			},
			MapFunc: func(changed client.Object) []types.NamespacedName { return r.targetsToEnqueue(entry, changed) },
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// targetsToEnqueue maps a watched object to the target that owns it, or else to the targets in its namespace. If
// the entry names a namespace, an object without an owner maps to all targets.
func (r *Runner) targetsToEnqueue(entry remote.Watch, changed client.Object) (keys []types.NamespacedName) {
	if entry.Name != "" && entry.Name != changed.GetName() {
		return nil
	}
	if owner, owned := r.parentOf(changed); owned {
		return []types.NamespacedName{owner}
	}
	affectsAll := entry.Namespace != "" || changed.GetNamespace() == ""
	for _, object := range r.all() {
		if affectsAll || object.GetNamespace() == "" || object.GetNamespace() == changed.GetNamespace() {
			keys = append(keys, client.ObjectKeyFromObject(object))
		}
	}
	return keys
}
