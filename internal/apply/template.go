package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/inherit"
)

// HoldTemplate keeps a workload's pods from restarting over differences that can wait: the tool keys
// on an adopted pod template, and whatever keep copies from it. While the template would not change
// for another reason, desired is given those leftovers. live is nil if there is no workload yet.
func HoldTemplate[T client.Object](
	ctx context.Context, c client.Writer, desired, live T,
	templateOf func(T) *corev1.PodTemplateSpec, keep func(held, live *corev1.PodTemplateSpec),
) error {
	wanted := templateOf(desired)
	data, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	digest := hex.EncodeToString(sum[:8])
	desired.SetAnnotations(inherit.Merge(desired.GetAnnotations(), map[string]string{meta.TemplateDigestAnnotation: digest}))
	if reflect.ValueOf(live).IsNil() {
		return nil
	}

	running, candidate := templateOf(live), desired.DeepCopyObject().(T)
	held := templateOf(candidate)
	held.Labels = inherit.Merge(inherit.ToolKeys(running.Labels), held.Labels)
	held.Annotations = inherit.Merge(inherit.ToolKeys(running.Annotations), held.Annotations)
	if keep != nil {
		keep(held, running)
	}
	if equality.Semantic.DeepEqual(held, wanted) {
		return nil
	}
	// Only the API server knows what defaults and other writers make of a template. The digest
	// records that it was asked about this one.
	if live.GetAnnotations()[meta.TemplateDigestAnnotation] != digest {
		preview, err := Preview(ctx, c, candidate)
		if err != nil || !equality.Semantic.DeepEqual(templateOf(preview), running) {
			return err
		}
	}
	*wanted = *held
	return nil
}
