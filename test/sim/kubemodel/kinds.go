package kubemodel

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

var (
	clusterScoped = []string{
		"Namespace", "Node", "RestateCluster", "RestateCloudEnvironment", "RemoteOperator", "RestateBackup",
		"VolumeSnapshotClass", "VolumeSnapshotContent",
	}
	// withoutGeneration are the kinds whose metadata.generation stays 0.
	withoutGeneration = []string{
		"ConfigMap", "Event", "HorizontalPodAutoscaler", "Namespace", "PersistentVolumeClaim", "Pod", "Secret", "Service",
		"ServiceAccount",
	}
)

// recordKind has a status that is no subresource.
const recordKind = "RestateVersion"

func isOwnKind(kind schema.GroupVersionKind) bool {
	return strings.HasSuffix(kind.Group, "restate.dev")
}

func resourceOf(kind schema.GroupVersionKind) schema.GroupResource {
	plural, _ := apimeta.UnsafeGuessKindToResource(kind)
	return plural.GroupResource()
}

// mapper knows every kind, since the model stores any.
type mapper struct{ apimeta.RESTMapper }

func (mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*apimeta.RESTMapping, error) {
	plural, _ := apimeta.UnsafeGuessKindToResource(kind.WithVersion(versions[0]))
	return &apimeta.RESTMapping{Resource: plural, GroupVersionKind: kind.WithVersion(versions[0])}, nil
}

// empty returns an object of the Go type in which a kind is stored.
func empty(kind schema.GroupVersionKind) client.Object {
	var object runtime.Object = &unstructured.Unstructured{}
	if scheme.Scheme.Recognizes(kind) {
		object = must(scheme.Scheme.New(kind))
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	return object.(client.Object)
}

// decode reads JSON into the type in which its kind is stored.
func decode(kind schema.GroupVersionKind, data []byte) (client.Object, error) {
	object := empty(kind)
	err := json.Unmarshal(data, object)
	object.GetObjectKind().SetGroupVersionKind(kind)
	return object, err
}

// overTheWire returns an object as the API server would read it, with times cut to seconds.
func overTheWire(object client.Object) (client.Object, error) {
	return decode(scheme.KindOf(object), must(json.Marshal(object)))
}

// copyInto fills a caller's object, which may be typed, unstructured or metadata only.
func copyInto(target runtime.Object, stored client.Object) {
	if reflect.TypeOf(target) == reflect.TypeOf(stored) {
		reflect.ValueOf(target).Elem().Set(reflect.ValueOf(stored.DeepCopyObject()).Elem())
		return
	}
	if untyped, ok := target.(*unstructured.Unstructured); ok {
		untyped.Object = must(runtime.DefaultUnstructuredConverter.ToUnstructured(stored))
		return
	}
	reflect.ValueOf(target).Elem().SetZero()
	utilruntime.Must(json.Unmarshal(must(json.Marshal(stored)), target))
}

// field returns an object's Spec or Status, or nil if its kind has none.
func field(object client.Object, name string) any {
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		return untyped.Object[strings.ToLower(name)]
	}
	if value := reflect.ValueOf(object).Elem().FieldByName(name); value.IsValid() {
		return value.Interface()
	}
	return nil
}

func sameField(a, b client.Object, name string) bool {
	return equality.Semantic.DeepEqual(field(a, name), field(b, name))
}

// setStatus gives an object the status of another.
func setStatus(object, from client.Object) {
	status := field(from, "Status")
	untyped, isUntyped := object.(*unstructured.Unstructured)
	switch {
	case isUntyped && status == nil:
		delete(untyped.Object, "status")
	case isUntyped:
		untyped.Object["status"] = status
	case status != nil:
		reflect.ValueOf(object).Elem().FieldByName("Status").Set(reflect.ValueOf(status))
	}
}

// WithoutStatus returns a copy of an object with no status.
func WithoutStatus(object client.Object) client.Object {
	stripped := clone(object)
	setStatus(stripped, empty(scheme.KindOf(object)))
	return stripped
}

func clone[T client.Object](object T) T { return object.DeepCopyObject().(T) }

// must is for calls that fail only if the model has a bug.
func must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}
