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
			Object: cache.Unstructured(managed.GroupVersionKind()), Namespaces: r.within(managed.Resource, r.access.Reach.Children),
			Selector: labels.SelectorFromSet(labels.Set{remote.ManagedLabel: "true"}), Parent: r.parentOf,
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

// isRelevantUpdate is true of every change of a target but our own, and of our own if cleanup or a gate now judges otherwise.
func (r *Runner) isRelevantUpdate(before, after client.Object) bool {
	if !reflect.DeepEqual(r.theirs(before), r.theirs(after)) {
		return true
	}
	guards := []remote.Guard{r.spec.Runtime.Cleanup.Guard, r.spec.PreReconcile.EnqueueGate.Guard, r.spec.PreReconcile.ReconcileGate.Guard}
	return slices.ContainsFunc(guards, func(guard remote.Guard) bool {
		holds := func(object client.Object) bool {
			holds, _ := guard.Holds(r.spec.Scope(object.(*unstructured.Unstructured).Object, r.settings.Process, time.Now()))
			return holds
		}
		return guard.IsSet() && holds(before) != holds(after)
	})
}

// theirs returns a target's metadata without what this controller writes. Its managed fields show another's write to status.
func (r *Runner) theirs(object client.Object) metav1.ObjectMeta {
	metadata := metav1.ObjectMeta{
		UID: object.GetUID(), Generation: object.GetGeneration(), DeletionTimestamp: object.GetDeletionTimestamp(), OwnerReferences: object.GetOwnerReferences(),
		Labels: map[string]string{}, Annotations: map[string]string{},
		Finalizers: append([]string{}, slices.DeleteFunc(object.GetFinalizers(), r.isOurs)...),
		ManagedFields: append([]metav1.ManagedFieldsEntry{}, slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == meta.Operator || entry.Subresource != "status"
		})...),
	}
	maps.Copy(metadata.Labels, object.GetLabels())
	maps.Copy(metadata.Annotations, object.GetAnnotations())
	delete(metadata.Labels, remote.ManagedLabel)
	for _, key := range []string{remote.ManagedByAnnotation, remote.ManagedSinceAnnotation, remote.CleanupAnnotation, v1alpha1.CallAnnotation} {
		delete(metadata.Annotations, key)
	}
	return metadata
}

// watchOthers gives each entry of observe.watch a cache, since a kind can be named twice, or be a managed one.
func (r *Runner) watchOthers(ctx, lifetime context.Context) error {
	for _, entry := range r.spec.Observe.Watch {
		others := cache.New(lifetime, r.access.Shared.Client, cache.Listener{Enqueue: r.reconciler.Enqueue, Advanced: func() {}})
		err := others.Watch(ctx, cache.Source{
			Object: cache.Unstructured(entry.GroupVersionKind()), Namespaces: r.within(entry.Resource, entry.Namespaces(r.access.Reach)),
			IgnoreAdds: !entry.Includes("create"), IgnoreDeletes: !entry.Includes("delete"),
			UpdatePredicate: func(before, after client.Object) bool {
				return entry.Includes("update") && before.GetResourceVersion() != after.GetResourceVersion()
			},
			MapFunc: func(changed client.Object) []types.NamespacedName { return r.concernedBy(entry, changed) },
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// concernedBy returns the target that owns a watched object, or else those in its namespace. An entry that names a namespace concerns all.
func (r *Runner) concernedBy(entry remote.Watch, changed client.Object) (keys []types.NamespacedName) {
	if entry.Name != "" && entry.Name != changed.GetName() {
		return nil
	}
	if owner, owned := r.parentOf(changed); owned {
		return []types.NamespacedName{owner}
	}
	for _, object := range r.all() {
		if entry.Namespace != "" || changed.GetNamespace() == "" || object.GetNamespace() == "" || object.GetNamespace() == changed.GetNamespace() {
			keys = append(keys, client.ObjectKeyFromObject(object))
		}
	}
	return keys
}
