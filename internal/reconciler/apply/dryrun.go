package apply

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// DryRunner asks the API server what an apply would do. It has no way to change anything.
type DryRunner struct{ client client.Writer }

// NewDryRunner returns a DryRunner that uses a client.
func NewDryRunner(c client.Writer) DryRunner { return DryRunner{client: c} }

// Preview returns what an apply would make of a child.
func Preview[T client.Object](ctx context.Context, dryRun DryRunner, desired T) (T, error) {
	preview := desired.DeepCopyObject().(T)
	manifest, err := kube.Manifest(desired)
	if err != nil {
		return preview, err
	}
	err = dryRun.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest),
		client.DryRunAll, client.FieldOwner(meta.Operator), client.ForceOwnership)
	if err != nil {
		return preview, fmt.Errorf("checking %s: %w", kube.Describe(desired), err)
	}
	return preview, convert(manifest, preview)
}

// HoldTemplate keeps a workload's pods from restarting over differences that can wait: the labels and
// annotations that GitOps tools left on an adopted pod template, the security settings that the Rust operator
// gave it, and whatever keep copies from it.
// Unless the template has to change for another reason, desired is given those leftovers. live is nil if
// there is no workload yet.
func HoldTemplate[T client.Object](
	ctx context.Context, dryRun DryRunner, desired, live T,
	templateOf func(T) *corev1.PodTemplateSpec, keep func(held, live *corev1.PodTemplateSpec),
) error {
	wanted := templateOf(desired)
	digest := kube.TemplateDigest(wanted)
	kube.SetAnnotation(desired, meta.TemplateDigestAnnotation, digest)
	if reflect.ValueOf(live).IsNil() {
		return nil
	}

	running := templateOf(live)
	candidate := desired.DeepCopyObject().(T)
	held := templateOf(candidate)
	held.Labels = inherit.Merge(inherit.ToolKeys(running.Labels), held.Labels)
	held.Annotations = inherit.Merge(inherit.ToolKeys(running.Annotations), held.Annotations)
	// After a change of our own template, a setting that it lacks may be one that the spec has turned off.
	noted := live.GetAnnotations()[meta.TemplateDigestAnnotation]
	if noted == "" || noted == digest {
		pods.KeepHardening(&held.Spec, running.Spec)
	}
	if keep != nil {
		keep(held, running)
	}
	if equality.Semantic.DeepEqual(held, wanted) {
		return nil
	}
	// Only the API server knows what defaults and other writers make of a template. The digest
	// records that it was asked about this one.
	if noted != digest {
		preview, err := Preview(ctx, dryRun, candidate)
		if err != nil || !equality.Semantic.DeepEqual(templateOf(preview), running) {
			return err
		}
	}
	*wanted = *held
	return nil
}
