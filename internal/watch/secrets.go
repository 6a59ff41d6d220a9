package watch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Secrets watches each Secret that some object names, and no other.
type Secrets struct {
	cache *Cache

	mu      sync.Mutex
	watches map[types.NamespacedName]*secretWatch
}

type secretWatch struct {
	store   toolscache.Store
	stop    context.CancelFunc
	readers sets.Set[types.NamespacedName]
}

// NewSecrets returns Secrets that wake their readers through the cache's listener.
func NewSecrets(cache *Cache) *Secrets {
	return &Secrets{cache: cache, watches: map[types.NamespacedName]*secretWatch{}}
}

// Get returns a Secret, or nil if there is none. The reader is woken when it changes.
func (s *Secrets) Get(ctx context.Context, reader, name types.NamespacedName) (*corev1.Secret, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[name]
	if w == nil {
		var err error
		if w, err = s.start(ctx, name); err != nil {
			return nil, fmt.Errorf("watching Secret %s: %w", name, err)
		}
		s.watches[name] = w
	}
	w.readers.Insert(reader)
	item, _, _ := w.store.GetByKey(name.String())
	secret, _ := item.(*corev1.Secret)
	return secret, nil
}

// Release ends a reader's interest in all Secrets but the given ones.
func (s *Secrets) Release(reader types.NamespacedName, except ...types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, w := range s.watches {
		if !slices.Contains(except, name) && w.readers.Delete(reader).Len() == 0 {
			w.stop()
			delete(s.watches, name)
		}
	}
}

func (s *Secrets) start(ctx context.Context, name types.NamespacedName) (*secretWatch, error) {
	running, stop := context.WithCancel(s.cache.lifetime)
	w := &secretWatch{stop: stop, readers: sets.New[types.NamespacedName]()}
	source := Source{Object: &corev1.Secret{}, Concerns: func(client.Object) []types.NamespacedName {
		s.mu.Lock()
		defer s.mu.Unlock()
		return w.readers.UnsortedList()
	}}
	informer := newInformer(s.cache.client, source, name.Namespace, client.MatchingFields{"metadata.name": name.Name})
	w.store = informer.GetStore()
	_, err := informer.AddEventHandler(s.cache.handler(source))
	if err == nil {
		err = run(ctx, running, informer, corev1.SchemeGroupVersion.WithResource("secrets"))
	}
	if err != nil {
		stop()
		return nil, err
	}
	return w, nil
}
