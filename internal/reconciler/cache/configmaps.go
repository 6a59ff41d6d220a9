package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// contentDroppedAnnotation exists in the cache only. It is no valid key, so no stored object can have it.
const contentDroppedAnnotation = "content dropped"

// contentDropped is shared by all ConfigMaps in the cache.
var contentDropped = map[string]string{contentDroppedAnnotation: "true"}

// AllConfigMaps has one watch for any number of ConfigMaps, where [Named] has one for each.
// The cache gets every ConfigMap without its content. The content is kept here, and only while it has a reader.
type AllConfigMaps struct {
	cache  *Cache
	source Source
	// expected lists the reads that the first reconciles will make, so that the first list answers them.
	expected func(read func(reader, name types.NamespacedName))
	expect   sync.Once

	mu       sync.Mutex
	readers  readers
	contents map[types.NamespacedName]*corev1.ConfigMap
}

// NewAllConfigMaps returns a watch that starts at its first use. children names the namespaces, and says which
// of the ConfigMaps are the controller's own.
func NewAllConfigMaps(
	cache *Cache, children Source, expected func(read func(reader, name types.NamespacedName)),
) *AllConfigMaps {
	a := &AllConfigMaps{
		cache: cache, expected: expected, readers: newReaders(), contents: map[types.NamespacedName]*corev1.ConfigMap{},
	}
	a.source = Source{
		Object: &corev1.ConfigMap{}, Namespaces: children.Namespaces, MapFunc: a.readersOf,
		Trim: func(object client.Object) {
			a.trim(object.(*corev1.ConfigMap), children.selects(object))
		},
		Parent: func(object client.Object) (types.NamespacedName, bool) {
			parent, hasParent := children.Parent(object)
			return parent, hasParent && children.selects(object)
		},
	}
	return a
}

// Watch starts the watch, unless it runs already, and waits until the cache is filled.
func (a *AllConfigMaps) Watch(ctx context.Context) error {
	a.expect.Do(func() { a.expected(a.join) })
	return a.cache.Watch(ctx, a.source)
}

// Exists reports whether there is such a ConfigMap. The reader is enqueued when it changes.
func (a *AllConfigMaps) Exists(ctx context.Context, reader, name types.NamespacedName) (bool, error) {
	a.join(reader, name)
	err := a.Watch(ctx)
	return Get[corev1.ConfigMap](a.cache, name.Namespace, name.Name) != nil, err
}

// Get returns a ConfigMap's name and content, or nil if there is none. The reader is enqueued when it changes.
func (a *AllConfigMaps) Get(ctx context.Context, reader, name types.NamespacedName) (*corev1.ConfigMap, error) {
	exists, err := a.Exists(ctx, reader, name)
	if !exists || err != nil {
		return nil, err
	}
	if content := a.content(name); content != nil {
		return content, nil
	}
	// It had no reader when it last changed.
	live := &corev1.ConfigMap{}
	if err := a.cache.client.Get(ctx, name, live); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", name, err)
	}
	a.keep(live)
	return a.content(name), nil
}

// Release ends a reader's interest in all ConfigMaps but the given ones.
func (a *AllConfigMaps) Release(reader types.NamespacedName, except ...types.NamespacedName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range a.readers.release(reader, except) {
		delete(a.contents, name)
	}
}

func (a *AllConfigMaps) join(reader, name types.NamespacedName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.readers.add(reader, name)
}

func (a *AllConfigMaps) readersOf(object client.Object) []types.NamespacedName {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.readers.of[client.ObjectKeyFromObject(object)])
}

func (a *AllConfigMaps) content(name types.NamespacedName) *corev1.ConfigMap {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.contents[name]
}

// keep never goes back to an earlier content, since the watch can be behind a read from the API server.
func (a *AllConfigMaps) keep(whole *corev1.ConfigMap) {
	a.mu.Lock()
	defer a.mu.Unlock()
	name := client.ObjectKeyFromObject(whole)
	if a.readers.of[name] == nil {
		return
	}
	if kept := a.contents[name]; kept != nil {
		order, err := resourceversion.CompareResourceVersion(whole.ResourceVersion, kept.ResourceVersion)
		if err == nil && order < 0 {
			return
		}
	}
	a.contents[name] = &corev1.ConfigMap{ObjectMeta: identityOf(whole), Data: whole.Data, BinaryData: whole.BinaryData}
}

func (a *AllConfigMaps) trim(configMap *corev1.ConfigMap, isChild bool) {
	if configMap.Annotations[contentDroppedAnnotation] != "" {
		return
	}
	a.keep(configMap)
	metadata := identityOf(configMap)
	metadata.Annotations, metadata.OwnerReferences = contentDropped, configMap.OwnerReferences
	if isChild {
		kube.TrimManagedFields(configMap)
		metadata.Labels, metadata.ManagedFields = configMap.Labels, configMap.ManagedFields
	}
	*configMap = corev1.ConfigMap{ObjectMeta: metadata}
}

func identityOf(configMap *corev1.ConfigMap) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: configMap.Namespace, Name: configMap.Name, UID: configMap.UID,
		ResourceVersion: configMap.ResourceVersion, DeletionTimestamp: configMap.DeletionTimestamp,
	}
}
