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

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// exchange is the client that Flux's ssa gets for one apply. It answers the read from what is
// already known, skips a dry run whose answer is known, and keeps the written object, which ssa drops.
// It depends on the order of ssa's calls and on how ssa detects drift. The tests of this package pin both.
type exchange struct {
	client.Client
	live    client.Object
	manager string
	// noForce drops the option to force, which ssa always sets.
	noForce bool
	// mustWrite is true if a write is certainly needed.
	mustWrite bool

	written *unstructured.Unstructured
	// err is the API server's own error, whose type ssa does not always keep.
	err error
}

func (e *exchange) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if e.live == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	live, err := kube.ToUnstructured(e.live)
	if err != nil {
		return err
	}
	into.(*unstructured.Unstructured).Object = live.Object
	return nil
}

// Patch sends ssa's dry run and its apply.
func (e *exchange) Patch(
	ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption,
) error {
	patchOptions := new(client.PatchOptions).ApplyOptions(opts)
	dryRun := len(patchOptions.DryRun) > 0
	if dryRun && e.mustWrite {
		// The object is left without a resource version, which ssa takes as drift.
		return nil
	}
	if e.noForce {
		opts = slices.DeleteFunc(opts, func(option client.PatchOption) bool { return option == client.ForceOwnership })
	}
	e.err = e.Client.Patch(ctx, object, patch, opts...)
	if e.err != nil {
		return e.err
	}
	if !dryRun {
		e.written = object.(*unstructured.Unstructured)
		return nil
	}
	return e.correctDryRun(object.(*unstructured.Unstructured))
}

// correctDryRun edits the result of a dry run where ssa's own comparison with the live object would be wrong.
func (e *exchange) correctDryRun(preview *unstructured.Unstructured) error {
	sameOwners := reflect.DeepEqual(preview.GetOwnerReferences(), e.live.GetOwnerReferences())
	sameFields := bytes.Equal(kube.AppliedFields(preview, e.manager), kube.AppliedFields(e.live, e.manager))
	if !sameOwners || !sameFields {
		// ssa compares neither, so make it write. Drift is noticed only in fields that the operator owns.
		preview.SetResourceVersion("")
		return nil
	}
	if preview.GetGeneration() == 0 || preview.GetResourceVersion() != e.live.GetResourceVersion() {
		return nil
	}

	live, err := kube.ToUnstructured(e.live)
	if err != nil {
		return err
	}
	digest := preview.GetAnnotations()[meta.TemplateDigestAnnotation]
	sameTemplate := digest != "" && digest == live.GetAnnotations()[meta.TemplateDigestAnnotation]
	// With an equal generation the API server sees no change of spec. ssa might, because the cached copy
	// came as protobuf, which has no kind in a StatefulSet's claim templates.
	// With an equal digest, a change of the template is the work of a webhook that is newer than the
	// workload. Writing it would restart the pods only because the operator has restarted.
	if preview.GetGeneration() == live.GetGeneration() || (sameTemplate && sameBesideTemplate(preview, live)) {
		preview.Object["spec"] = live.Object["spec"]
	}
	return nil
}

// sameBesideTemplate reports whether two workloads have equal specs, apart from their templates.
func sameBesideTemplate(a, b *unstructured.Unstructured) bool {
	rest := func(workload *unstructured.Unstructured) map[string]any {
		spec, _, _ := unstructured.NestedMap(workload.Object, "spec")
		delete(spec, "template")
		// These cannot change, and differ by how they were encoded.
		delete(spec, "volumeClaimTemplates")
		return spec
	}
	return reflect.DeepEqual(rest(a), rest(b))
}
