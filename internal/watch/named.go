package watch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/scheme"
)

// Named watches each object of a kind that some reader names, and no other.
type Named[T any, P Object[T]] struct {
	cache *Cache

	mu      sync.Mutex
	watches map[types.NamespacedName]*namedWatch
}

type (
	// Secrets are those that users name.
	Secrets = Named[corev1.Secret, *corev1.Secret]
	// ConfigMaps are those that pod templates name.
	ConfigMaps = Named[corev1.ConfigMap, *corev1.ConfigMap]
)

type namedWatch struct {
	store   toolscache.Store
	stop    context.CancelFunc
	readers sets.Set[types.NamespacedName]
}

// NewNamed returns watches that wake their readers through the cache's listener.
func NewNamed[T any, P Object[T]](cache *Cache) *Named[T, P] {
	return &Named[T, P]{cache: cache, watches: map[types.NamespacedName]*namedWatch{}}
}

// Get returns an object, or nil if there is none. The reader is woken when it changes.
func (n *Named[T, P]) Get(ctx context.Context, reader, name types.NamespacedName) (P, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.watches[name]
	if w == nil {
		var err error
		if w, err = n.start(ctx, name); err != nil {
			return nil, fmt.Errorf("watching %s %s: %w", scheme.KindOf(P(new(T))).Kind, name, err)
		}
		n.watches[name] = w
	}
	w.readers.Insert(reader)
	item, _, _ := w.store.GetByKey(name.String())
	object, _ := item.(P)
	return object, nil
}

// Release ends a reader's interest in all objects but the given ones.
func (n *Named[T, P]) Release(reader types.NamespacedName, except ...types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, w := range n.watches {
		if !slices.Contains(except, name) && w.readers.Delete(reader).Len() == 0 {
			w.stop()
			delete(n.watches, name)
		}
	}
}

func (n *Named[T, P]) start(ctx context.Context, name types.NamespacedName) (*namedWatch, error) {
	running, stop := context.WithCancel(n.cache.lifetime)
	w := &namedWatch{stop: stop, readers: sets.New[types.NamespacedName]()}
	source := Source{Object: P(new(T)), Concerns: func(client.Object) []types.NamespacedName {
		n.mu.Lock()
		defer n.mu.Unlock()
		return w.readers.UnsortedList()
	}}
	informer := newInformer(n.cache.client, source, name.Namespace, client.MatchingFields{"metadata.name": name.Name})
	w.store = informer.GetStore()
	_, err := informer.AddEventHandler(n.cache.handler(source))
	if err == nil {
		resource, _ := apimeta.UnsafeGuessKindToResource(scheme.KindOf(source.Object))
		err = run(ctx, running, informer, resource)
	}
	if err != nil {
		stop()
		return nil, err
	}
	return w, nil
}
