package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/inherit"
	"github.com/restate-gitops/restate-operator/internal/scheme"
)

// Create creates an object, and updates it with the reply.
func (w *Writer) Create(ctx context.Context, object client.Object) error {
	if err := w.client.Create(ctx, object, client.FieldOwner(meta.Operator)); err != nil {
		return fmt.Errorf("creating %s: %w", describe(object), err)
	}
	w.log.WroteAt(w.owner, object)
	return nil
}

// EditOption changes what an edit sends, if it sends anything.
type EditOption func(base, edited client.Object)

// Untracked makes the API server stop tracking an object's field managers, which saves a third of
// the cost of each write. It is for objects that only the operator writes, and that it never applies.
func Untracked(_, edited client.Object) { edited.SetManagedFields([]metav1.ManagedFieldsEntry{{}}) }

// Edit changes a copy of live, sends the difference if there is one, and returns the result.
// It fails if the object has changed since it was read.
func Edit[T client.Object](ctx context.Context, w *Writer, live T, change func(T), opts ...EditOption) (T, error) {
	// What the base lacks ends up in the patch, where it is a precondition.
	return Amend(ctx, w, live, change, append(opts, func(base, _ client.Object) { base.SetResourceVersion("") })...)
}

// Amend is Edit for changes that do not depend on the rest of the object.
func Amend[T client.Object](ctx context.Context, w *Writer, live T, change func(T), opts ...EditOption) (T, error) {
	edited := live.DeepCopyObject().(T)
	change(edited)
	if reflect.DeepEqual(live, edited) {
		return live, nil
	}
	base := live.DeepCopyObject().(T)
	base.SetUID("")
	for _, set := range opts {
		set(base, edited)
	}
	difference, err := client.MergeFrom(base).Data(edited)
	if err != nil {
		return live, err
	}
	reply := blank(live)
	err = w.client.Patch(ctx, reply, client.RawPatch(types.MergePatchType, difference), client.FieldOwner(meta.Operator))
	if err != nil {
		return live, fmt.Errorf("changing %s: %w", describe(live), err)
	}
	w.log.WroteAt(w.owner, reply)
	return reply, nil
}

// SetAnnotation changes an object in memory. An empty value removes the annotation.
func SetAnnotation(object metav1.Object, key, value string) {
	annotations := object.GetAnnotations()
	if value != "" {
		object.SetAnnotations(inherit.Merge(annotations, map[string]string{key: value}))
	} else if _, set := annotations[key]; set {
		delete(annotations, key)
		object.SetAnnotations(annotations)
	}
}

// PatchStatus sends a merge patch to this very object's status, and returns the object as it then is.
func (w *Writer) PatchStatus(ctx context.Context, live client.Object, status json.RawMessage) (*unstructured.Unstructured, error) {
	reply := identity(live)
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, live.GetUID(), status)
	if err := w.client.Status().Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(meta.Operator)); err != nil {
		return nil, err
	}
	w.log.WroteAt(w.owner, reply)
	return reply, nil
}

// Annotate sets the annotations that a field manager owns on an object, unless it has them already.
func (w *Writer) Annotate(ctx context.Context, live client.Object, manager string, annotations map[string]string) error {
	for key, value := range annotations {
		if current, ok := live.GetAnnotations()[key]; !ok || current != value {
			manifest := identity(live)
			manifest.SetAnnotations(annotations)
			return w.applyPart(ctx, manifest, manager)
		}
	}
	return nil
}

// ApplySpec sets the fields of spec that a field manager owns on an object.
func (w *Writer) ApplySpec(ctx context.Context, live client.Object, manager string, spec json.RawMessage) error {
	manifest := identity(live)
	var fields map[string]any
	if err := json.Unmarshal(spec, &fields); err != nil {
		return err
	}
	manifest.Object["spec"] = fields
	return w.applyPart(ctx, manifest, manager)
}

func (w *Writer) applyPart(ctx context.Context, manifest *unstructured.Unstructured, manager string) error {
	if err := serverSideApply(ctx, w.client, manifest, manager); err != nil {
		return fmt.Errorf("changing %s: %w", describe(manifest), err)
	}
	w.log.WroteAt(w.owner, manifest)
	return nil
}

// Scale sets a workload's replicas through its scale subresource.
func (w *Writer) Scale(ctx context.Context, live client.Object, manager string, replicas int32) error {
	// The typed Scale would leave out a count of zero.
	body, err := json.Marshal(map[string]any{
		"apiVersion": "autoscaling/v1", "kind": "Scale",
		"metadata": metav1.ObjectMeta{Name: live.GetName(), Namespace: live.GetNamespace(), UID: live.GetUID()},
		"spec":     map[string]int32{"replicas": replicas},
	})
	if err != nil {
		return err
	}
	scaled, reply := live.DeepCopyObject().(client.Object), &autoscalingv1.Scale{}
	err = w.client.SubResource("scale").Patch(ctx, scaled, client.RawPatch(types.ApplyPatchType, body),
		client.WithSubResourceBody(reply), client.FieldOwner(manager), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("scaling %s to %d: %w", describe(live), replicas, err)
	}
	scaled.SetResourceVersion(reply.ResourceVersion)
	w.log.WroteAt(w.owner, scaled)
	return nil
}

// Delete deletes this very object, and not a successor of the same name.
func (w *Writer) Delete(ctx context.Context, live client.Object, propagation metav1.DeletionPropagation) error {
	return w.delete(ctx, live, client.Preconditions{UID: new(live.GetUID())}, propagation)
}

// DeleteUnchanged is Delete for an object that must still be as it was read.
func (w *Writer) DeleteUnchanged(ctx context.Context, live client.Object, propagation metav1.DeletionPropagation) error {
	return w.delete(ctx, live, client.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}, propagation)
}

func (w *Writer) delete(ctx context.Context, live client.Object, only client.Preconditions, propagation metav1.DeletionPropagation) error {
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	err := w.client.Delete(ctx, identity(live), only, client.PropagationPolicy(propagation))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", describe(live), err)
	}
	w.log.Deleted(w.owner, live)
	delete(w.memories, keyOf(live))
	return nil
}

// Remove deletes the child that has the kind, name and owners of unwanted, if it is cached and ours.
func (w *Writer) Remove(ctx context.Context, unwanted client.Object) error {
	child := keyOf(unwanted)
	live := w.cache.Lookup(child.kind, child.key)
	if live == nil || !Ours(live, unwanted) {
		return nil
	}
	return w.Delete(ctx, live, metav1.DeletePropagationBackground)
}

// Drop forgets a child that the garbage collector will remove.
func (w *Writer) Drop(child client.Object) { delete(w.memories, keyOf(child)) }

// identity names an object by its UID too, so that applying a part can never create it.
func identity(live client.Object) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(scheme.KindOf(live))
	manifest.SetNamespace(live.GetNamespace())
	manifest.SetName(live.GetName())
	manifest.SetUID(live.GetUID())
	return manifest
}
