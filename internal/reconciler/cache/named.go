package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Named watches each object of a kind that some reader names, and no other. A watch is shared by
// its readers, and ends when the last of them releases it.
type Named[T any, P Object[T]] struct {
	cache *Cache

	mu      sync.Mutex
	readers readers
	watches map[types.NamespacedName]*namedWatch
}

type (
	// Secrets are those that users name.
	Secrets = Named[corev1.Secret, *corev1.Secret]
	// ConfigMaps are those that a RestateCluster names.
	ConfigMaps = Named[corev1.ConfigMap, *corev1.ConfigMap]
)

type namedWatch struct {
	stop context.CancelFunc

	// listed is closed once the first list has ended. store and err may be read from then on.
	listed chan struct{}
	store  toolscache.Store
	err    error
}

// NewNamed returns watches that enqueue their readers through the cache's listener.
func NewNamed[T any, P Object[T]](cache *Cache) *Named[T, P] {
	return &Named[T, P]{cache: cache, readers: newReaders(), watches: map[types.NamespacedName]*namedWatch{}}
}

// Get returns an object, or nil if there is none. The reader is enqueued when it changes.
// It holds no lock while it waits for the first list, so a slow one delays only the readers of that object.
func (n *Named[T, P]) Get(ctx context.Context, reader, name types.NamespacedName) (P, error) {
	w := n.join(reader, name)
	var err error
	select {
	case <-w.listed:
		err = w.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("watching %s %s: %w", scheme.KindOf(P(new(T))).Kind, name, err)
	}
	item, _, _ := w.store.GetByKey(name.String())
	object, _ := item.(P)
	return object, nil
}

// join adds a reader to the watch of an object, and starts that watch for its first reader.
func (n *Named[T, P]) join(reader, name types.NamespacedName) *namedWatch {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.watches[name]
	if w == nil {
		running, stop := context.WithCancel(n.cache.lifetime)
		w = &namedWatch{stop: stop, listed: make(chan struct{})}
		n.watches[name] = w
		go n.start(running, name, w)
	}
	n.readers.add(reader, name)
	return w
}

// Release ends a reader's interest in all objects but the given ones.
func (n *Named[T, P]) Release(reader types.NamespacedName, except ...types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range n.readers.release(reader, except) {
		if w := n.watches[name]; w != nil {
			w.stop()
			delete(n.watches, name)
		}
	}
}

// start runs a watch until its first list has ended. One that fails is dropped, so that the next Get tries again.
func (n *Named[T, P]) start(running context.Context, name types.NamespacedName, w *namedWatch) {
	defer close(w.listed)
	readers := func(client.Object) []types.NamespacedName {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.Clone(n.readers.of[name])
	}
	source := Source{Object: P(new(T)), MapFunc: readers}
	byName := client.MatchingFields{"metadata.name": name.Name}
	informer := newInformer(n.cache.client, source, name.Namespace, byName)
	w.store = informer.GetStore()
	_, w.err = informer.AddEventHandler(n.cache.handler(source))
	if w.err == nil {
		resource, _ := apimeta.UnsafeGuessKindToResource(scheme.KindOf(source.Object))
		w.err = run(running, running, informer, resource)
	}
	if w.err == nil {
		return
	}

	w.stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watches[name] == w {
		delete(n.watches, name)
	}
}
