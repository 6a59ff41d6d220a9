package cache

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Client is a client that can also decode the watch events of the operator's own kinds directly.
//
// Custom resources come as JSON, which client-go reads a dozen times for each event: to frame it, to find each kind, and
// to fill an unstructured object. With pod templates in them, that is a fifth of the operator's CPU.
type Client struct {
	client.WithWatch
	Config *rest.Config
	HTTP   *http.Client
}

func (c Client) watchOwnKind(
	ctx context.Context, kind schema.GroupVersionKind, options *client.ListOptions,
) (apiwatch.Interface, error) {
	mapping, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	api, err := apiutil.RESTClientForGVK(kind, false, true, c.Config, serializer.NewCodecFactory(scheme.Scheme), c.HTTP)
	if err != nil {
		return nil, err
	}
	parameters := options.AsListOptions()
	parameters.Watch = true
	body, err := api.Get().
		NamespaceIfScoped(options.Namespace, options.Namespace != "").
		Resource(mapping.Resource.Resource).
		SpecificallyVersionedParams(parameters, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return apiwatch.NewStreamWatcher(&eventDecoder{kind: kind, body: body, events: json.NewDecoder(body)}, reporter), nil
}

type eventDecoder struct {
	kind   schema.GroupVersionKind
	body   io.Closer
	events *json.Decoder
}

func (d *eventDecoder) Decode() (apiwatch.EventType, runtime.Object, error) {
	var event struct {
		Type   apiwatch.EventType
		Object json.RawMessage
	}
	if err := d.events.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == apiwatch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	object, err := decodeLeniently(d.kind, event.Object)
	return event.Type, object, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }
