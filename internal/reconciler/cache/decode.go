package cache

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// unreadableAnnotation exists in the cache only. It is no valid key, so no stored object can have it.
const unreadableAnnotation = "unreadable spec"

// Unreadable returns why a cached object's spec could not be decoded, or "".
func Unreadable(object client.Object) string { return object.GetAnnotations()[unreadableAnnotation] }

// decodeLeniently gives one of our own objects its Go type. An older schema let in values that the
// type refuses, such as a quantity of "1 GB". Decoding whole lists would let one such object stop
// the informer for all, so it is cached without its spec instead.
func decodeLeniently(item any) (any, error) {
	raw, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil
	}
	object, err := decode(raw)
	if err != nil {
		delete(raw.Object, "spec")
		cause := map[string]string{unreadableAnnotation: err.Error()}
		raw.SetAnnotations(inherit.Merge(raw.GetAnnotations(), cause))
		object, err = decode(raw)
		if err != nil {
			return nil, err
		}
	}
	// Managed fields are large. Only the entries that show an autoscaler at work are read.
	object.SetManagedFields(slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return !kube.HasScaled(entry)
	}))
	return object, nil
}

func decode(raw *unstructured.Unstructured) (client.Object, error) {
	object, err := scheme.Scheme.New(raw.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(raw.Object)
	if err != nil {
		return nil, err
	}
	return object.(client.Object), json.Unmarshal(data, object)
}
