package kube

import (
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Manifest returns a desired object as it is sent: with its kind, and without the empty structs that
// Go's encoding adds. Sending those would claim fields, such as targetPort, that were never set.
func Manifest(desired Object) (*unstructured.Unstructured, error) {
	manifest, err := ToUnstructured(desired)
	if err != nil {
		return nil, err
	}
	_, isUnstructured := desired.(*unstructured.Unstructured)
	if !isUnstructured {
		dropUnset(reflect.ValueOf(desired), manifest.Object)
		manifest.SetGroupVersionKind(scheme.KindOf(desired))
	}
	return manifest, nil
}

// SecretData returns what the API server stores of a Secret's data and stringData.
func SecretData(data map[string][]byte, stringData map[string]string) map[string][]byte {
	stored := map[string][]byte{}
	maps.Copy(stored, data)
	for key, value := range stringData {
		stored[key] = []byte(value)
	}
	return stored
}

// ToUnstructured returns a copy of an object, with its kind.
func ToUnstructured(object Object) (*unstructured.Unstructured, error) {
	untyped, isUnstructured := object.(*unstructured.Unstructured)
	if isUnstructured {
		return untyped.DeepCopy(), nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(scheme.KindOf(object))
	return converted, nil
}

// dropUnset removes from encoded each field that is tagged omitempty and is zero in value. The encoder
// keeps such a field if it is a struct.
func dropUnset(value reflect.Value, encoded any) {
	value = reflect.Indirect(value)
	items, isList := encoded.([]any)
	if isList && value.Kind() == reflect.Slice {
		for i, item := range items {
			dropUnset(value.Index(i), item)
		}
	}
	fields, isMap := encoded.(map[string]any)
	if !isMap || value.Kind() != reflect.Struct {
		return
	}
	for field, content := range value.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			dropUnset(content, fields)
		case strings.Contains(options, "omitempty") && content.IsZero():
			delete(fields, name)
		default:
			dropUnset(content, fields[name])
		}
	}
}
