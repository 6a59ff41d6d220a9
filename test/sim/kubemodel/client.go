package kubemodel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// Name is the API server's name in an engine.Call.
const Name = "kubernetes"

// Client is the operator's connection to the Server.
type Client struct {
	// WithWatch is nil, so that a method which the model lacks panics.
	client.WithWatch
	Server *Server
	Link   *engine.Link
	// OnEvent, if set, gets the events that the operator records. They are not stored.
	OnEvent func(*eventsv1.Event)
}

// Scheme returns the operator's scheme.
func (c *Client) Scheme() *runtime.Scheme { return scheme.Scheme }

// RESTMapper returns a mapper that knows every kind.
func (c *Client) RESTMapper() apimeta.RESTMapper { return mapper{} }

// send carries a request about one object, and copies the reply into that object.
func (c *Client) send(
	ctx context.Context, verb string, writes bool, object client.Object, serve func() (client.Object, error),
) error {
	name := fmt.Sprintf("%s %s %s", verb, scheme.KindOf(object).Kind, client.ObjectKeyFromObject(object))
	var reply client.Object
	err := c.Link.Call(ctx, engine.Call{Server: Name, Name: name, Write: writes}, func() (err error) {
		reply, err = serve()
		return err
	})
	if err == nil && reply != nil {
		copyInto(object, reply)
	}
	return err
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if !slices.Contains(clusterScoped, scheme.KindOf(object).Kind) {
		object.SetNamespace(key.Namespace)
	}
	object.SetName(key.Name)
	return c.send(ctx, "get", false, object, func() (client.Object, error) {
		if stored := c.Server.Current(object); stored != nil {
			return stored, nil
		}
		return nil, apierrors.NewNotFound(resourceOf(scheme.KindOf(object)), key.Name)
	})
}

// query is what a list or a watch asks for.
type query struct {
	kind schema.GroupVersionKind
	client.ListOptions
	untyped bool
}

func newQuery(list client.ObjectList, opts []client.ListOption) query {
	q := query{kind: scheme.KindOf(list)}
	q.kind.Kind = strings.TrimSuffix(q.kind.Kind, "List")
	_, q.untyped = list.(*unstructured.UnstructuredList)
	q.ApplyOptions(opts)
	return q
}

func (q query) String() string {
	return fmt.Sprint(q.kind.Kind, " ", q.Namespace, " ", q.LabelSelector, " ", q.FieldSelector)
}

func (q query) matches(object client.Object) bool {
	if object == nil || (q.Namespace != "" && object.GetNamespace() != q.Namespace) {
		return false
	}
	if q.FieldSelector != nil && !q.FieldSelector.Matches(fields.Set{"metadata.name": object.GetName()}) {
		return false
	}
	return q.LabelSelector == nil || q.LabelSelector.Matches(labels.Set(object.GetLabels()))
}

// item returns a copy of an object in the type that the caller asked for.
func (q query) item(stored client.Object) client.Object {
	item := empty(q.kind)
	if q.untyped {
		item = &unstructured.Unstructured{}
	}
	copyInto(item, stored)
	return item
}

func (s *Server) list(q query) []runtime.Object {
	var items []runtime.Object
	for _, stored := range s.objects[q.kind] {
		if q.matches(stored) {
			items = append(items, q.item(stored))
		}
	}
	return items
}

// List reads objects.
func (c *Client) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	q := newQuery(list, opts)
	return c.Link.Call(ctx, engine.Call{Server: Name, Name: "list " + q.String()}, func() error {
		return apimeta.SetList(list, c.Server.list(q))
	})
}

// Create creates an object.
func (c *Client) Create(ctx context.Context, object client.Object, opts ...client.CreateOption) error {
	options := new(client.CreateOptions).ApplyOptions(opts)
	r := request{actor: Operator, manager: options.FieldManager, dryRun: len(options.DryRun) > 0}
	return c.send(ctx, "create", !r.dryRun, object, func() (client.Object, error) {
		event, isEvent := object.(*eventsv1.Event)
		if !isEvent {
			return c.Server.create(r, object)
		}
		if c.OnEvent != nil {
			c.OnEvent(event)
		}
		return nil, nil
	})
}

// Patch patches an object.
func (c *Client) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.patch(ctx, object, patch, "", new(client.PatchOptions).ApplyOptions(opts))
}

func (c *Client) patch(
	ctx context.Context, object client.Object, patch client.Patch, subresource string, options *client.PatchOptions,
) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	r := request{
		actor: Operator, manager: options.FieldManager, subresource: subresource,
		force: ptr.Deref(options.Force, false), dryRun: len(options.DryRun) > 0,
	}
	return c.send(ctx, strings.TrimSpace("patch "+subresource), !r.dryRun, object, func() (client.Object, error) {
		if _, isEvent := object.(*eventsv1.Event); isEvent {
			return nil, nil
		}
		return c.Server.patch(r, object, patch.Type(), data)
	})
}

// Apply applies a configuration that was made from an unstructured object.
func (c *Client) Apply(ctx context.Context, configuration runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	options := new(client.ApplyOptions).ApplyOptions(opts)
	content := configuration.(runtime.Unstructured)
	object := &unstructured.Unstructured{Object: content.UnstructuredContent()}
	patch := client.RawPatch(types.ApplyPatchType, must(json.Marshal(object)))
	err := c.patch(ctx, object, patch, "",
		&client.PatchOptions{DryRun: options.DryRun, Force: options.Force, FieldManager: options.FieldManager})
	content.SetUnstructuredContent(object.Object)
	return err
}

// Delete deletes an object.
func (c *Client) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	options := new(client.DeleteOptions).ApplyOptions(opts)
	only := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	return c.send(ctx, "delete", true, object, func() (client.Object, error) {
		resource, stored := resourceOf(scheme.KindOf(object)), c.Server.Current(object)
		if stored == nil {
			return nil, apierrors.NewNotFound(resource, object.GetName())
		}
		uid, version := stored.GetUID(), stored.GetResourceVersion()
		if ptr.Deref(only.UID, uid) != uid || ptr.Deref(only.ResourceVersion, version) != version {
			return nil, apierrors.NewConflict(resource, object.GetName(), errors.New("a precondition failed"))
		}
		c.Server.Delete(Operator, stored, ptr.Deref(options.PropagationPolicy, metav1.DeletePropagationBackground))
		return nil, nil
	})
}

// Status returns the writer of the status subresource.
func (c *Client) Status() client.SubResourceWriter { return c.SubResource("status") }

// SubResource returns a client that can patch a subresource.
func (c *Client) SubResource(name string) client.SubResourceClient {
	return subresourceClient{parent: c, name: name}
}

type subresourceClient struct {
	client.SubResourceClient
	parent *Client
	name   string
}

func (s subresourceClient) Patch(
	ctx context.Context, object client.Object, patch client.Patch, opts ...client.SubResourcePatchOption,
) error {
	options := new(client.SubResourcePatchOptions).ApplyOptions(opts)
	scale, isScale := options.SubResourceBody.(*autoscalingv1.Scale)
	if !isScale {
		return s.parent.patch(ctx, object, patch, s.name, &options.PatchOptions)
	}
	workload := clone(object)
	err := s.parent.patch(ctx, workload, patch, s.name, &options.PatchOptions)
	scale.ResourceVersion = workload.GetResourceVersion()
	return err
}
