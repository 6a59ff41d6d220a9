package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/reconciler/wire"
)

// RecheckInterval is how often to try again to watch a kind that is not installed or not allowed.
const RecheckInterval = 10 * time.Second

type absence struct {
	cause error
	seen  time.Time
}

// Watch starts caching a kind, unless it has already, and waits until the cache is filled.
// A reconcile calls it for an optional API, so that one installed after the operator's start is found.
func (c *Cache) Watch(ctx context.Context, source Source) error {
	kind := scheme.KindOf(source.Object)
	if c.kind(kind).informers != nil {
		return nil
	}
	_, err, _ := c.starting.Do(kind.String(), func() (any, error) {
		return nil, c.startOnce(ctx, kind, source)
	})
	return err
}

func (c *Cache) startOnce(ctx context.Context, kind schema.GroupVersionKind, source Source) error {
	c.mu.RLock()
	started := c.kinds[kind] != nil
	known := c.absent[kind]
	c.mu.RUnlock()
	if started {
		return nil
	}
	if time.Since(known.seen) < RecheckInterval/2 {
		return known.cause
	}

	err := c.start(ctx, kind, source)
	if err != nil {
		err = ExplainAbsence(source.Object, fmt.Errorf("watching %s: %w", kind.GroupKind(), err))
	}
	if Unavailable(err) {
		c.mu.Lock()
		c.absent[kind] = absence{cause: err, seen: time.Now()}
		c.mu.Unlock()
	}
	return err
}

// ExplainAbsence replaces the error of a list by a wait, if it means that an object's kind is not installed.
func ExplainAbsence(object client.Object, err error) error {
	if !apimeta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return err
	}
	const message = "The spec needs the API of %s, which is not installed. Install its CRD and its controller"
	return result.Missing(meta.APINotInstalled, message, scheme.KindOf(object).GroupKind()).RecheckAfter(RecheckInterval)
}

// Unavailable reports whether an error from Watch means that the kind is not installed or not allowed.
func Unavailable(err error) bool {
	return result.Of(err).Reason == meta.APINotInstalled || apierrors.IsForbidden(err)
}

func (c *Cache) start(ctx context.Context, kind schema.GroupVersionKind, source Source) error {
	mapping, err := c.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	started := &watched{
		selector:  source.Selector,
		resource:  mapping.Resource,
		informers: map[string]toolscache.SharedIndexInformer{},
	}
	if started.selector == nil {
		started.selector = labels.Everything()
	}
	namespaces := source.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}

	selector := client.MatchingLabelsSelector{Selector: started.selector}
	running, stop := context.WithCancel(c.lifetime)
	for _, namespace := range namespaces {
		informer := newInformer(c.client, source, namespace, selector)
		if err := run(ctx, running, informer, mapping.Resource); err != nil {
			stop()
			return err
		}
		started.informers[namespace] = informer
	}
	context.AfterFunc(c.lifetime, stop)

	c.mu.Lock()
	c.kinds[kind] = started
	c.mu.Unlock()
	for _, informer := range started.informers {
		if _, err := informer.AddEventHandler(c.handler(source)); err != nil {
			return err
		}
	}
	return nil
}

// run starts an informer and waits for its first list. An error before that list is returned, and not
// retried. ctx limits the wait, and running limits the life of the informer.
func run(
	ctx, running context.Context, informer toolscache.SharedIndexInformer, resource schema.GroupVersionResource,
) error {
	failed := make(chan error, 1)
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if errors.Is(err, io.EOF) || apierrors.IsResourceExpired(err) || ctx.Err() != nil {
			return
		}
		metrics.WatchErrors.WithLabelValues(resource.Group, resource.Version, resource.Resource).Inc()
		if informer.HasSynced() {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		}
		select {
		case failed <- err:
		default:
		}
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(running)
	select {
	case <-informer.HasSyncedChecker().Done():
		return nil
	case err := <-failed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newInformer(
	c client.WithWatch, source Source, namespace string, selector client.ListOption,
) toolscache.SharedIndexInformer {
	kind := scheme.KindOf(source.Object)
	_, untyped := source.Object.(*unstructured.Unstructured)
	// The operator's own kinds are decoded one by one, so that one object which does not fit its type stops no other.
	lenient := !untyped && strings.HasSuffix(kind.Group, "restate.dev")
	listed := source.Object
	if lenient {
		listed = Unstructured(kind)
	}
	lean, isLean := c.(wire.Client)
	watchesTyped := lenient && isLean
	watched := listed
	if watchesTyped {
		watched = source.Object
	}

	transform := func(item any) (_ any, err error) {
		object, isObject := item.(client.Object)
		if !isObject {
			return item, nil
		}
		if lenient {
			object, err = decodeLeniently(object)
		}
		if err == nil && source.Trim != nil {
			source.Trim(object)
		}
		return object, err
	}
	listWatch := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			options := &client.ListOptions{Namespace: namespace, Continue: raw.Continue}
			selector.ApplyToList(options)
			return listPage(ctx, c, newList(listed), options, transform)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (apiwatch.Interface, error) {
			options := &client.ListOptions{Raw: &raw, Namespace: namespace}
			selector.ApplyToList(options)
			if watchesTyped {
				return lean.WatchTyped(ctx, kind, options, decodeWithoutSpec)
			}
			return c.Watch(ctx, newList(listed), options)
		},
	}
	informerOptions := toolscache.SharedIndexInformerOptions{Indexers: indexers(source), ObjectDescription: kind.Kind}
	informer := toolscache.NewSharedIndexInformerWithOptions(listWatch, watched, informerOptions)
	_ = informer.SetTransform(transform) // It fails only on a running informer.
	return informer
}

// Unstructured returns an empty object of a kind that has no Go type here.
func Unstructured(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

func newList(item client.Object) client.ObjectList {
	kind := scheme.KindOf(item)
	kind.Kind += "List"
	if _, untyped := item.(*unstructured.Unstructured); untyped {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		return list
	}
	list, _ := scheme.Scheme.New(kind) // Lists are registered with their items.
	return list.(client.ObjectList)
}

func indexers(source Source) toolscache.Indexers {
	all := toolscache.Indexers{}
	for name, values := range source.Indexes {
		all[name] = func(item any) ([]string, error) { return values(item.(client.Object)), nil }
	}
	if source.Parent != nil {
		all[ParentIndex] = func(item any) ([]string, error) {
			if parent, ok := source.Parent(item.(client.Object)); ok {
				return []string{parent.String()}, nil
			}
			return nil, nil
		}
	}
	return all
}

func (c *Cache) handler(source Source) toolscache.ResourceEventHandler {
	enqueue := func(item any) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		object := item.(client.Object)
		if source.Parent != nil {
			if parent, ok := source.Parent(object); ok {
				c.listener.Enqueue(parent)
			}
		}
		if source.MapFunc != nil {
			for _, key := range source.MapFunc(object) {
				c.listener.Enqueue(key)
			}
		}
	}
	changed := func(enqueues bool) func(any) {
		return func(item any) {
			if enqueues {
				enqueue(item)
			}
			c.listener.Advanced()
		}
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed(!source.IgnoreAdds),
		DeleteFunc: changed(!source.IgnoreDeletes),
		UpdateFunc: func(before, after any) {
			if source.UpdatePredicate == nil || source.UpdatePredicate(before.(client.Object), after.(client.Object)) {
				enqueue(before)
				enqueue(after)
			}
			c.listener.Advanced()
		},
	}
}

// SpecOrMetadataChanged is a Source.UpdatePredicate that ignores status.
func SpecOrMetadataChanged(before, after client.Object) bool {
	return before.GetUID() != after.GetUID() ||
		before.GetGeneration() != after.GetGeneration() ||
		!before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!slices.Equal(before.GetFinalizers(), after.GetFinalizers()) ||
		!reflect.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}
