package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// finalizerError is the Rust operator's name for a failure in the error metric.
const finalizerError = "FinalizerError"

func (r *Reconciler[T]) isOurFinalizer(name string) bool {
	return slices.Contains(r.finalizers, name) || slices.Contains(r.Released, name)
}

func (r *Reconciler[T]) addFinalizers(ctx context.Context, request *Request[T]) result.Result {
	present := request.Object.GetFinalizers()
	lacking := slices.DeleteFunc(slices.Clone(r.finalizers), func(name string) bool {
		return slices.Contains(present, name)
	})
	if len(lacking) == 0 {
		return result.Result{}
	}
	return r.setFinalizers(ctx, request, slices.Concat(present, lacking))
}

// removeFinalizers removes the operator's finalizers, so that the deletion can finish.
func (r *Reconciler[T]) removeFinalizers(ctx context.Context, request *Request[T], res result.Result) result.Result {
	present := request.Object.GetFinalizers()
	if !slices.ContainsFunc(present, r.isOurFinalizer) {
		// Only another controller's finalizer keeps the object, so its status is still worth writing.
		return res
	}
	others := slices.DeleteFunc(slices.Clone(present), r.isOurFinalizer)
	if removed := r.setFinalizers(ctx, request, others); removed.Blocks() {
		return removed
	}
	// A stand-in must know of the object's last calls, whose effects may not show yet.
	if r.standIns == nil {
		r.controller.Forget(request.Key)
	}
	return result.KeepStatus()
}

// setFinalizers writes under an optimistic lock, because a merge patch replaces the whole list.
func (r *Reconciler[T]) setFinalizers(ctx context.Context, request *Request[T], finalizers []string) result.Result {
	data, err := json.Marshal(map[string]map[string]any{
		"metadata": {"finalizers": finalizers, "resourceVersion": request.Object.GetResourceVersion()},
	})
	reply := r.newReply(request.Key)
	if err == nil {
		patch := client.RawPatch(types.MergePatchType, data)
		err = r.shared.Client.Patch(ctx, reply, patch, client.FieldOwner(meta.Operator))
	}
	if err != nil {
		failed := result.Of(fmt.Errorf("writing the finalizer: %w", err))
		failed.ErrorName = finalizerError
		return failed
	}
	r.writes.WroteAt(request.Key, reply)
	request.Object.SetFinalizers(finalizers)
	request.Object.SetResourceVersion(reply.GetResourceVersion())
	return result.Result{}
}
