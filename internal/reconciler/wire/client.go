// Package wire makes two kinds of request more cheaply than client-go does.
//
// Custom resources and untyped objects come as JSON, which client-go reads up to a dozen times: to frame it, to find
// its kind, and to fill an object. With pod templates in them, that is a third of the operator's CPU.
package wire

import (
	"context"
	"encoding/json"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

const acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," +
	runtime.ContentTypeJSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// Client is controller-runtime's client, with what Create and Watch need.
type Client struct {
	client.WithWatch
	api rest.Interface
}

// NewClient returns a client that does not read from a cache. options must have the HTTP client.
func NewClient(config *rest.Config, options client.Options) (Client, error) {
	usual, err := client.NewWithWatch(config, options)
	if err != nil {
		return Client{}, err
	}
	api, err := rest.UnversionedRESTClientForConfigAndClient(metadata.ConfigFor(config), options.HTTPClient)
	return Client{WithWatch: usual, api: api}, err
}

// Create creates an object, and returns at least its metadata. c may be any client, but only a Client saves the rest.
func Create(ctx context.Context, c client.Client, object client.Object, manager string) (client.Object, error) {
	lean, isLean := c.(Client)
	if !isLean {
		created := object.DeepCopyObject().(client.Object)
		return created, c.Create(ctx, created, client.FieldOwner(manager))
	}
	kind := scheme.KindOf(object)
	request, err := lean.request(http.MethodPost, kind, object.GetNamespace())
	if err != nil {
		return nil, err
	}
	withKind := object.DeepCopyObject()
	withKind.GetObjectKind().SetGroupVersionKind(kind)
	body, err := json.Marshal(withKind)
	if err != nil {
		return nil, err
	}
	created := &metav1.PartialObjectMetadata{}
	err = request.SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", acceptMetadata).
		Param("fieldManager", manager).Body(body).Do(ctx).Into(created)
	created.SetGroupVersionKind(kind)
	return created, err
}

// request is about all objects of a kind in a namespace, or in the cluster if that is empty.
func (c Client) request(method string, kind schema.GroupVersionKind, namespace string) (*rest.Request, error) {
	mapping, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	prefix := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		prefix = path.Join("/api", kind.Version)
	}
	request := c.api.Verb(method).AbsPath(prefix)
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(mapping.Resource.Resource), nil
}
