// Package cache keeps one controller's view of the Kubernetes API.
//
// A reconcile must not act on a cache that lacks the writes of the one before it. controller-runtime offers
// that guarantee as the client option EnableReadYourWritesConsistency, but as of v0.25 it does not fit:
//   - Its documentation calls it experimental, and says that it does not work correctly for a resource
//     with more than one namespace configured. The operator can be confined to a list of namespaces.
//   - A write holds back only reads of the same representation. The operator applies children as
//     unstructured objects and reads them as typed ones.
//   - It blocks the read, and so a worker. Here the reconcile is skipped, and enqueued again when the
//     cache has caught up. See [Writes].
//
// This cache also lets each controller select its own children of a kind, and keeps one object that
// cannot be decoded from stopping the informer of all others.
package cache

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// ParentIndex finds children by the "namespace/name" of the object that they belong to.
const ParentIndex = "parent"

// Indexes gives, for the name of each index, the values under which an object is found in it.
type Indexes map[string]func(client.Object) []string

// Source describes what to cache of one kind, and which objects to enqueue when one of them changes.
type Source struct {
	// Object is an empty object of the kind. An unstructured one must name its kind.
	Object client.Object
	// Namespaces to watch. None means all, and is right for cluster-scoped kinds.
	Namespaces []string
	// Selector limits the cache to labelled objects. Nil means all.
	Selector labels.Selector
	// Trim, if set, drops from an object what the controller never reads, before it is cached. It may be called
	// again on its own result.
	Trim func(client.Object)
	// Parent names the object that a child belongs to. It fills ParentIndex, and is enqueued on a change.
	Parent func(client.Object) (types.NamespacedName, bool)
	// Indexes are further ways to find objects.
	Indexes Indexes
	// MapFunc names further objects to enqueue on a change.
	MapFunc func(client.Object) []types.NamespacedName
	// UpdatePredicate reports whether an update enqueues anything. Nil means that every update does.
	UpdatePredicate func(before, after client.Object) bool
	// IgnoreAdds and IgnoreDeletes keep those changes from enqueuing anything.
	IgnoreAdds, IgnoreDeletes bool
}

func (s Source) selects(object client.Object) bool {
	return s.Selector == nil || s.Selector.Matches(labels.Set(object.GetLabels()))
}

// Listener is notified of a cache's changes.
type Listener struct {
	// Enqueue asks for a reconcile of an object.
	Enqueue func(types.NamespacedName)
	// Advanced is called after each change, even one that enqueues nothing.
	Advanced func()
}

// Cache holds the objects that one controller watches. Its objects are shared: copy before changing one.
type Cache struct {
	// lifetime ends the informers, which outlive the reconcile that may start them.
	lifetime context.Context //nolint:containedctx // See above.
	client   client.WithWatch
	listener Listener

	mu    sync.RWMutex
	kinds map[schema.GroupVersionKind]*watched
	// absent holds the kinds that could not be watched, and why.
	absent map[schema.GroupVersionKind]absence

	// starting lets callers that want the same kind share one first list, and keeps other kinds from waiting for it.
	starting singleflight.Group
}

type watched struct {
	selector  labels.Selector
	resource  schema.GroupVersionResource
	informers map[string]toolscache.SharedIndexInformer
}

// New returns an empty cache whose informers run until lifetime ends.
func New(lifetime context.Context, c client.WithWatch, listener Listener) *Cache {
	return &Cache{
		lifetime: lifetime,
		client:   c,
		listener: listener,
		kinds:    map[schema.GroupVersionKind]*watched{},
		absent:   map[schema.GroupVersionKind]absence{},
	}
}

// Lifetime returns the context that the informers run in.
func (c *Cache) Lifetime() context.Context { return c.lifetime }

// Lookup returns a cached object, or nil.
func (c *Cache) Lookup(kind schema.GroupVersionKind, key types.NamespacedName) client.Object {
	informer := c.informer(kind, key.Namespace)
	if informer == nil {
		return nil
	}
	item, _, _ := informer.GetStore().GetByKey(toolscache.NamespacedNameAsObjectName(key).String())
	object, _ := item.(client.Object)
	return object
}

// Find returns the cached objects with a value in an index, by name. An empty index means all.
func (c *Cache) Find(kind schema.GroupVersionKind, index, value string) []client.Object {
	var found []client.Object
	for _, informer := range c.kind(kind).informers {
		var items []any
		if index == "" {
			items = informer.GetStore().List()
		} else {
			items, _ = informer.GetIndexer().ByIndex(index, value)
		}
		for _, item := range items {
			found = append(found, item.(client.Object))
		}
	}
	slices.SortFunc(found, func(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return found
}

// Covers reports whether the cache will come to hold an object.
func (c *Cache) Covers(object client.Object) bool {
	kind := scheme.KindOf(object)
	if c.informer(kind, object.GetNamespace()) == nil {
		return false
	}
	return c.kind(kind).selector.Matches(labels.Set(object.GetLabels()))
}

// Reached returns the resource version up to which the cache shows a kind in a namespace.
func (c *Cache) Reached(kind schema.GroupVersionKind, namespace string) string {
	return reached(c.informer(kind, namespace))
}

// Positions reports the resource version that each informer has reached.
func (c *Cache) Positions(report func(resource schema.GroupVersionResource, namespace, resourceVersion string)) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, kind := range c.kinds {
		for namespace, informer := range kind.informers {
			report(kind.resource, namespace, reached(informer))
		}
	}
}

func reached(informer toolscache.SharedIndexInformer) string {
	// The store knows its resource version only with client-go's AtomicFIFO feature. The fallback is the
	// reflector's, which can be slightly ahead of what the store holds.
	return cmp.Or(informer.GetStore().LastStoreSyncResourceVersion(), informer.LastSyncResourceVersion())
}

func (c *Cache) kind(kind schema.GroupVersionKind) *watched {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if found := c.kinds[kind]; found != nil {
		return found
	}
	return &watched{}
}

func (c *Cache) informer(kind schema.GroupVersionKind, namespace string) toolscache.SharedIndexInformer {
	informers := c.kind(kind).informers
	if informer, ok := informers[namespace]; ok {
		return informer
	}
	return informers[""]
}

// Object is a pointer to a typed Kubernetes object.
type Object[T any] interface {
	*T
	client.Object
}

// Get returns a cached object of a typed kind, or nil.
func Get[T any, P Object[T]](c *Cache, namespace, name string) P {
	object, _ := c.Lookup(scheme.KindOf(P(new(T))), types.NamespacedName{Namespace: namespace, Name: name}).(P)
	return object
}

// Find returns the cached objects of a typed kind with a value in an index. An empty index means all.
func Find[T any, P Object[T]](c *Cache, index, value string) []P {
	objects := c.Find(scheme.KindOf(P(new(T))), index, value)
	typed := make([]P, len(objects))
	for i, object := range objects {
		typed[i] = object.(P)
	}
	return typed
}

// Children returns the cached objects of a typed kind that belong to a parent.
func Children[T any, P Object[T]](c *Cache, parent client.Object) []P {
	return Find[T, P](c, ParentIndex, client.ObjectKeyFromObject(parent).String())
}

// HasAny reports whether any cached object of a typed kind has a value in an index. Its cost grows with the number of
// different values, and not with that of the objects.
func HasAny[T any, P Object[T]](c *Cache, index string) bool {
	for _, informer := range c.kind(scheme.KindOf(P(new(T)))).informers {
		if len(informer.GetIndexer().ListIndexFuncValues(index)) > 0 {
			return true
		}
	}
	return false
}
