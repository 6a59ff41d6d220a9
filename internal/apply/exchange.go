package apply

import (
	"bytes"
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// exchange is the client that Flux's ssa gets for one apply. It answers the read from what is
// already known, skips a dry run whose verdict is known, and keeps the result, which ssa drops.
type exchange struct {
	client.Client
	live    client.Object
	manager string
	// gentle drops the option to force, which ssa always sets.
	gentle bool
	// differs is true if a write is certainly needed.
	differs bool

	written *unstructured.Unstructured
	// err is the API server's own error, whose type ssa does not always keep.
	err error
}

func (e *exchange) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if e.live == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	live, err := toUnstructured(e.live)
	if err != nil {
		return err
	}
	into.(*unstructured.Unstructured).Object = live.Object
	return nil
}

// Patch tells ssa that a write is needed by leaving a dry run's result without a resource version.
func (e *exchange) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	dryRun := len(new(client.PatchOptions).ApplyOptions(opts).DryRun) > 0
	if dryRun && e.differs {
		return nil
	}
	if e.gentle {
		opts = slices.DeleteFunc(opts, func(option client.PatchOption) bool { return option == client.ForceOwnership })
	}
	if e.err = e.Client.Patch(ctx, object, patch, opts...); e.err != nil {
		return e.err
	}
	switch {
	case !dryRun:
		e.written = object.(*unstructured.Unstructured)
	case !reflect.DeepEqual(object.GetOwnerReferences(), e.live.GetOwnerReferences()),
		!bytes.Equal(appliedFields(object, e.manager), appliedFields(e.live, e.manager)):
		// ssa's drift check overlooks both. Without the fields, a later edit would go unnoticed.
		object.SetResourceVersion("")
	case object.GetGeneration() > 0 && object.GetGeneration() == e.live.GetGeneration() && object.GetResourceVersion() == e.live.GetResourceVersion():
		// The API server sees no change of spec. ssa might, because the cached copy came as protobuf,
		// which has no kind in a StatefulSet's claim templates.
		cached, err := toUnstructured(e.live)
		if err != nil {
			return err
		}
		object.(*unstructured.Unstructured).Object["spec"] = cached.Object["spec"]
	}
	return nil
}
