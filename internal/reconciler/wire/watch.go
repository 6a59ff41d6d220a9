package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Salvage makes what it can of an object whose JSON does not fit its Go type, for the given cause.
type Salvage func(kind schema.GroupVersionKind, data []byte, cause error) (client.Object, error)

// WatchTyped watches a kind that has a Go type, and decodes each event straight into that.
func (c Client) WatchTyped(
	ctx context.Context, kind schema.GroupVersionKind, options *client.ListOptions, salvage Salvage,
) (watch.Interface, error) {
	request, err := c.request(http.MethodGet, kind, options.Namespace)
	if err != nil {
		return nil, err
	}
	parameters := options.AsListOptions()
	parameters.Watch = true
	body, err := request.SetHeader("Accept", runtime.ContentTypeJSON).
		SpecificallyVersionedParams(parameters, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(newEventDecoder(kind, body, salvage), reporter), nil
}

type eventDecoder struct {
	kind    schema.GroupVersionKind
	salvage Salvage
	body    io.Closer
	events  *json.Decoder
	// unread holds the stream from the start of the next event, so that one which does not fit can be read again.
	unread bytes.Buffer
}

func newEventDecoder(kind schema.GroupVersionKind, body io.ReadCloser, salvage Salvage) *eventDecoder {
	d := &eventDecoder{kind: kind, salvage: salvage, body: body}
	d.events = json.NewDecoder(io.TeeReader(body, &d.unread))
	return d
}

type event[T any] struct {
	Type   watch.EventType
	Object T
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	object, err := scheme.Scheme.New(d.kind)
	if err != nil {
		return "", nil, err
	}
	typed, start := event[runtime.Object]{Object: object}, d.events.InputOffset()
	cause := d.events.Decode(&typed)
	data := d.unread.Next(int(d.events.InputOffset() - start))
	if cause == nil && typed.Type != watch.Error {
		return typed.Type, object, nil
	}

	var raw event[json.RawMessage]
	if json.Unmarshal(data, &raw) != nil {
		// The stream itself has ended or failed.
		return "", nil, cause
	}
	if raw.Type == watch.Error {
		status := &metav1.Status{}
		return raw.Type, status, json.Unmarshal(raw.Object, status)
	}
	object, err = d.salvage(d.kind, raw.Object, cause)
	return raw.Type, object, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }
