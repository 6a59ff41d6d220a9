package apply

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// blank returns an object of the same type, with nothing but its kind and name.
func blank[T client.Object](like T) T {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	object.GetObjectKind().SetGroupVersionKind(scheme.KindOf(like))
	object.SetNamespace(like.GetNamespace())
	object.SetName(like.GetName())
	return object
}

// convert replaces the content of a typed or unstructured object.
func convert(from client.Object, into client.Object) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return json.Unmarshal(data, into)
}

// MetadataOf returns an object that receives only the metadata of a reply. That comes as protobuf, and costs a fraction
// of a whole object in JSON.
func MetadataOf(like client.Object) *metav1.PartialObjectMetadata {
	reply := &metav1.PartialObjectMetadata{}
	reply.SetGroupVersionKind(scheme.KindOf(like))
	reply.Namespace, reply.Name = like.GetNamespace(), like.GetName()
	return reply
}
