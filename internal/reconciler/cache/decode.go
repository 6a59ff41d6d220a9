package cache

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// unreadableAnnotation exists in the cache only. It is no valid key, so no stored object can have it.
const unreadableAnnotation = "unreadable spec"

// Unreadable returns why a cached object's spec could not be decoded, or "".
func Unreadable(object client.Object) string { return object.GetAnnotations()[unreadableAnnotation] }

// decodeLeniently gives one of our own objects its Go type, unless it has that. An older schema let in values that the
// type refuses, such as a quantity of "1 GB". Decoding whole lists would let one such object stop
// the informer for all, so it is cached without its spec instead.
func decodeLeniently(object client.Object) (client.Object, error) {
	if raw, isUnstructured := object.(*unstructured.Unstructured); isUnstructured {
		data, err := json.Marshal(raw.Object)
		if err != nil {
			return nil, err
		}
		if object, err = decode(raw.GroupVersionKind(), data); err != nil {
			object, err = decodeWithoutSpec(raw.GroupVersionKind(), data, err)
		}
		if err != nil {
			return nil, err
		}
	}
	// Managed fields are large. Only the entries that show an autoscaler at work are read.
	var scalers []metav1.ManagedFieldsEntry
	for _, entry := range object.GetManagedFields() {
		if kube.HasScaled(entry) {
			scalers = append(scalers, entry)
		}
	}
	object.SetManagedFields(scalers)
	return object, nil
}

func decodeWithoutSpec(kind schema.GroupVersionKind, data []byte, cause error) (client.Object, error) {
	var parts map[string]json.RawMessage
	if err := json.Unmarshal(data, &parts); err != nil {
		return nil, err
	}
	delete(parts, "spec")
	data, _ = json.Marshal(parts) // The parts were decoded from JSON.
	object, err := decode(kind, data)
	if err == nil {
		kube.SetAnnotation(object, unreadableAnnotation, cause.Error())
	}
	return object, err
}

func decode(kind schema.GroupVersionKind, data []byte) (client.Object, error) {
	object, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	return object.(client.Object), json.Unmarshal(data, object)
}
