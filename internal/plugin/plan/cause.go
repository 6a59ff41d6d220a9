package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// causeOfRestart names what makes two pod templates differ, or gives "" if they do not. It prefers the fields that
// the user has changed. There are none if the operator or its flags are what changes.
func (o *objectPlan) causeOfRestart(
	running, desired *corev1.PodTemplateSpec, templateOf func(client.Object) corev1.PodTemplateSpec,
) string {
	inPod := whatChanged(running, desired)
	old, updated := o.Old[o.key], o.New[o.key]
	if inPod == "" {
		return ""
	}
	if old == nil {
		return "the " + inPod
	}
	var causes []string
	for _, path := range changedFields(nil, old.Object, updated.Object) {
		// A field is a cause if the pods would differ without its change.
		without := updated.DeepCopy()
		unstructured.RemoveNestedField(without.Object, path...)
		if value, exists, _ := unstructured.NestedFieldNoCopy(old.Object, path...); exists {
			_ = unstructured.SetNestedField(without.Object, value, path...) // Its parents are maps on both sides.
		}
		typed, whole := render.Stored(without).Typed, render.Stored(updated.Unstructured).Typed
		if typed != nil && !equality.Semantic.DeepEqual(templateOf(typed), templateOf(whole)) {
			causes = append(causes, strings.Join(path, "."))
		}
	}
	return cmp.Or(list(causes), "the "+inPod)
}

// changedFields returns the paths at which two objects differ, as far down as spec.compute.image.
func changedFields(path []string, before, after map[string]any) (changed [][]string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		inner := append(slices.Clone(path), key)
		was, wasMap := before[key].(map[string]any)
		is, isMap := after[key].(map[string]any)
		isDeepest := len(inner) == 3 || (len(inner) == 2 && inner[0] == "metadata")
		switch {
		case equality.Semantic.DeepEqual(before[key], after[key]):
		case (wasMap || isMap) && !isDeepest:
			changed = append(changed, changedFields(inner, was, is)...)
		default:
			changed = append(changed, inner)
		}
	}
	return changed
}
