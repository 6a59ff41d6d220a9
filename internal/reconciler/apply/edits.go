package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/reconciler/wire"
)

// Create creates a child. If someone else's object has its name, the error says so.
func (w *Writer) Create(ctx context.Context, desired client.Object) error {
	created, err := wire.Create(ctx, w.client, desired, meta.Operator)
	if apierrors.IsAlreadyExists(err) {
		// If the existing object matches the cache's selector, it is the child itself and the cache is behind.
		other, _ := w.Current(ctx, desired)
		if other != nil && !w.cache.Covers(other) {
			return kube.Conflict(other)
		}
	}
	if err != nil {
		return fmt.Errorf("creating %s: %w", kube.Describe(desired), err)
	}
	w.log.WroteAt(w.owner, created)
	return nil
}

// Patch sends the difference between two states of an object.
// It never reaches a successor of the same name. If it is locked, it fails after any other change too.
func (w *Writer) Patch(ctx context.Context, before, after client.Object, locked bool) error {
	return w.patch(ctx, before, after, locked, MetadataOf(before))
}

func (w *Writer) patch(ctx context.Context, before, after client.Object, locked bool, reply client.Object) error {
	// Clearing a field in the base puts it into the patch, where the API server treats it as a precondition.
	base := before.DeepCopyObject().(client.Object)
	base.SetUID("")
	if locked {
		base.SetResourceVersion("")
	}
	difference, err := client.MergeFrom(base).Data(after)
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, difference)
	err = w.client.Patch(ctx, reply, patch, client.FieldOwner(meta.Operator))
	if err != nil {
		return fmt.Errorf("changing %s: %w", kube.Describe(before), replaced(err, before))
	}
	w.log.WroteAt(w.owner, reply)
	return nil
}

// PatchLocked changes a copy of live, sends the difference if there is one, and returns the result.
func PatchLocked[T client.Object](ctx context.Context, w *Writer, live T, change func(T)) (T, error) {
	edited := live.DeepCopyObject().(T)
	change(edited)
	if reflect.DeepEqual(live, edited) {
		return live, nil
	}
	reply := blank(live)
	if err := w.patch(ctx, live, edited, true, reply); err != nil {
		return live, err
	}
	return reply, nil
}

// replaced turns the refusal to change a UID into a conflict. It means that the object was replaced
// since it was read, and not that anything is wrong with the write.
func replaced(err error, live client.Object) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Details == nil {
		return err
	}
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if cause.Field == "metadata.uid" {
			return result.Outdated(live.GetName())
		}
	}
	return err
}

// PatchStatus sends a merge patch to this very object's status, and returns the object as it then is.
func (w *Writer) PatchStatus(
	ctx context.Context, live client.Object, status json.RawMessage,
) (*unstructured.Unstructured, error) {
	reply := identity(live)
	data := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, live.GetUID(), status)
	patch := client.RawPatch(types.MergePatchType, data)
	if err := w.client.Status().Patch(ctx, reply, patch, client.FieldOwner(meta.Operator)); err != nil {
		return nil, err
	}
	w.log.WroteAt(w.owner, reply)
	return reply, nil
}

// Annotate sets the annotations that a field manager owns on an object.
func (w *Writer) Annotate(ctx context.Context, live client.Object, manager string, values map[string]string) error {
	manifest := identity(live)
	manifest.SetAnnotations(values)
	return w.applyPart(ctx, manifest, manager)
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
	reply := MetadataOf(manifest)
	data, err := json.Marshal(manifest.Object)
	if err == nil {
		patch := client.RawPatch(types.ApplyPatchType, data)
		err = w.client.Patch(ctx, reply, patch, client.FieldOwner(manager), client.ForceOwnership)
	}
	if err != nil {
		return fmt.Errorf("changing %s: %w", kube.Describe(manifest), replaced(err, manifest))
	}
	w.log.WroteAt(w.owner, reply)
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
	scaled := live.DeepCopyObject().(client.Object)
	reply := &autoscalingv1.Scale{}
	err = w.client.SubResource("scale").Patch(ctx, scaled, client.RawPatch(types.ApplyPatchType, body),
		client.WithSubResourceBody(reply), client.FieldOwner(manager), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("scaling %s to %d: %w", kube.Describe(live), replicas, replaced(err, live))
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
func (w *Writer) DeleteUnchanged(
	ctx context.Context, live client.Object, propagation metav1.DeletionPropagation,
) error {
	unchanged := client.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
	return w.delete(ctx, live, unchanged, propagation)
}

func (w *Writer) delete(
	ctx context.Context, live client.Object, only client.Preconditions, propagation metav1.DeletionPropagation,
) error {
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	err := w.client.Delete(ctx, identity(live), only, client.PropagationPolicy(propagation))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", kube.Describe(live), err)
	}
	w.log.Deleted(w.owner, live)
	delete(w.memories, keyOf(live))
	return nil
}

// ForceDelete deletes this very pod with no grace period, also if it is terminating already.
func (w *Writer) ForceDelete(ctx context.Context, pod client.Object) error {
	err := w.client.Delete(ctx, identity(pod), client.Preconditions{UID: new(pod.GetUID())}, client.GracePeriodSeconds(0))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", kube.Describe(pod), err)
	}
	return nil
}

// DeleteIfOwned deletes the child that has the kind, name and owners of unwanted, if it is cached and ours.
func (w *Writer) DeleteIfOwned(ctx context.Context, unwanted client.Object) error {
	child := keyOf(unwanted)
	live := w.cache.Lookup(child.kind, child.key)
	if live == nil || !kube.Ours(live, unwanted) {
		return nil
	}
	return w.Delete(ctx, live, metav1.DeletePropagationBackground)
}

// identity names an object by its UID too, so that applying a part can never create it.
func identity(live client.Object) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(scheme.KindOf(live))
	manifest.SetNamespace(live.GetNamespace())
	manifest.SetName(live.GetName())
	manifest.SetUID(live.GetUID())
	return manifest
}
