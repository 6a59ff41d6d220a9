// Package kubemodel is a model of Kubernetes: an API server with watches, its garbage collector, the
// workload controllers, and pods.
package kubemodel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// Actor is who makes a change.
type Actor string

// The values of Actor.
const (
	Operator   Actor = "operator"
	User       Actor = "user"
	Kubernetes Actor = "kubernetes"
)

// Change is one write. Before is nil for a creation, and After for an object that is gone.
type Change struct {
	Actor         Actor
	Before, After client.Object
}

// Server is the API server. Its methods run on the world's goroutine. Stored objects never change, so
// copy one before you edit it.
type Server struct {
	Engine *engine.Engine
	// Admit, if set, may change or refuse what a client creates or updates.
	Admit func(object client.Object) error
	// OnChange, if set, hears of every write.
	OnChange func(Change)
	// Controllers run soon after each change.
	Controllers []func()
	// WatchLag holds watch events back while it lasts.
	WatchLag engine.Window

	// kinds are in the order of their first use, and objects are sorted by namespace and name.
	kinds           []schema.GroupVersionKind
	objects         map[schema.GroupVersionKind][]client.Object
	resourceVersion int
	watchers        []*watcher
	syncAt          time.Time
}

// NewServer returns an API server with its garbage collector.
func NewServer(e *engine.Engine) *Server {
	s := &Server{Engine: e, objects: map[schema.GroupVersionKind][]client.Object{}, resourceVersion: 1}
	s.Controllers = []func(){s.collectGarbage, s.emptyNamespaces}
	return s
}

func (s *Server) find(kind schema.GroupVersionKind, key types.NamespacedName) (position int, found bool) {
	return slices.BinarySearchFunc(s.objects[kind], key, func(object client.Object, key types.NamespacedName) int {
		if order := strings.Compare(object.GetNamespace(), key.Namespace); order != 0 {
			return order
		}
		return strings.Compare(object.GetName(), key.Name)
	})
}

// Lookup returns a stored object, or nil.
func (s *Server) Lookup(kind schema.GroupVersionKind, namespace, name string) client.Object {
	if position, found := s.find(kind, types.NamespacedName{Namespace: namespace, Name: name}); found {
		return s.objects[kind][position]
	}
	return nil
}

// Current returns the stored object that has the kind and the name of another, or nil.
func (s *Server) Current(like client.Object) client.Object {
	return s.Lookup(scheme.KindOf(like), like.GetNamespace(), like.GetName())
}

// OfKind returns the stored objects of a kind in a namespace. An empty namespace means all.
func (s *Server) OfKind(kind schema.GroupVersionKind, namespace string) []client.Object {
	return slices.DeleteFunc(slices.Clone(s.objects[kind]), func(object client.Object) bool {
		return namespace != "" && object.GetNamespace() != namespace
	})
}

// All returns every stored object in a namespace. An empty namespace means all.
func (s *Server) All(namespace string) []client.Object {
	var all []client.Object
	for _, kind := range s.kinds {
		all = append(all, s.OfKind(kind, namespace)...)
	}
	return all
}

// Object is a pointer to a typed Kubernetes object.
type Object[T any] interface {
	*T
	client.Object
}

// Get is Lookup for a typed kind.
func Get[T any, P Object[T]](s *Server, namespace, name string) P {
	object, _ := s.Lookup(scheme.KindOf(P(new(T))), namespace, name).(P)
	return object
}

// List is OfKind for a typed kind.
func List[T any, P Object[T]](s *Server, namespace string) []P {
	var typed []P
	for _, object := range s.objects[scheme.KindOf(P(new(T)))] {
		if namespace == "" || object.GetNamespace() == namespace {
			typed = append(typed, object.(P))
		}
	}
	return typed
}

// Edit changes a stored object as one of Kubernetes' controllers, past admission and field management.
func Edit[T client.Object](s *Server, object T, change func(T)) {
	stored, exists := s.Current(object).(T)
	if !exists {
		return
	}
	edited := clone(stored)
	change(edited)
	s.replace(Kubernetes, stored, edited)
}

// Create stores a new object past admission and field management. The server keeps the object.
func (s *Server) Create(actor Actor, object client.Object) error {
	if err := s.prepareCreation(object); err != nil {
		return err
	}
	s.commit(actor, nil, object)
	return nil
}

func (s *Server) prepareCreation(object client.Object) error {
	kind := scheme.KindOf(object)
	if !slices.Contains(clusterScoped, kind.Kind) {
		if err := s.checkNamespace(object); err != nil {
			return err
		}
	}
	if s.Current(object) != nil {
		return apierrors.NewAlreadyExists(resourceOf(kind), object.GetName())
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetUID(types.UID(fmt.Sprintf("uid-%d", s.resourceVersion+1)))
	object.SetCreationTimestamp(now())
	if !slices.Contains(withoutGeneration, kind.Kind) {
		object.SetGeneration(1)
	}
	setDefaults(object)
	return nil
}

func (s *Server) checkNamespace(object client.Object) error {
	namespace := Get[corev1.Namespace](s, "", object.GetNamespace())
	if namespace == nil {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), object.GetNamespace())
	}
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	resource := resourceOf(scheme.KindOf(object))
	refusal := apierrors.NewForbidden(resource, object.GetName(), errors.New("the namespace is being terminated"))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	return refusal
}

func bumpGeneration(before, after client.Object) {
	isRecord := scheme.KindOf(after).Kind == recordKind
	changed := !sameField(before, after, "Spec") || (isRecord && !sameField(before, after, "Status"))
	terminates := before.GetDeletionTimestamp() == nil && after.GetDeletionTimestamp() != nil
	if before.GetGeneration() > 0 && (changed || terminates) {
		after.SetGeneration(before.GetGeneration() + 1)
	}
}

// replace stores an update, unless it changes nothing.
func (s *Server) replace(actor Actor, before, after client.Object) {
	bumpGeneration(before, after)
	switch {
	case after.GetDeletionTimestamp() != nil && len(after.GetFinalizers()) == 0:
		s.commit(actor, before, nil)
	case !equality.Semantic.DeepEqual(before, after):
		s.commit(actor, before, after)
	}
}

// Delete deletes an object, or marks it as terminating if finalizers hold it.
func (s *Server) Delete(actor Actor, object client.Object, propagation metav1.DeletionPropagation) {
	stored := s.Current(object)
	if stored == nil || stored.GetDeletionTimestamp() != nil {
		return
	}
	deleted := clone(stored)
	deleted.SetDeletionTimestamp(new(now()))
	switch propagation {
	case metav1.DeletePropagationForeground:
		deleted.SetFinalizers(append(deleted.GetFinalizers(), metav1.FinalizerDeleteDependents))
	case metav1.DeletePropagationOrphan:
		deleted.SetFinalizers(append(deleted.GetFinalizers(), metav1.FinalizerOrphanDependents))
	}
	s.replace(actor, stored, deleted)
}

// Erase removes an object whatever holds it, as the loss of etcd does.
func (s *Server) Erase(object client.Object) {
	if stored := s.Current(object); stored != nil {
		s.commit(User, stored, nil)
	}
}

func (s *Server) commit(actor Actor, before, after client.Object) {
	s.resourceVersion++
	object := after
	if after == nil {
		object = clone(before)
	}
	object.SetResourceVersion(strconv.Itoa(s.resourceVersion))

	kind := scheme.KindOf(object)
	if _, known := s.objects[kind]; !known {
		s.kinds = append(s.kinds, kind)
	}
	position, _ := s.find(kind, client.ObjectKeyFromObject(object))
	switch {
	case before == nil:
		s.objects[kind] = slices.Insert(s.objects[kind], position, after)
	case after == nil:
		s.objects[kind] = slices.Delete(s.objects[kind], position, position+1)
	default:
		s.objects[kind][position] = after
	}

	s.notify(kind, before, after, object)
	if s.OnChange != nil {
		s.OnChange(Change{Actor: actor, Before: before, After: after})
	}
	s.SyncIn(s.Engine.Between(20*time.Millisecond, 200*time.Millisecond, "controllers"))
}

// SyncIn runs the controllers after a delay, unless they are to run sooner. A controller that still
// waits for something then asks again.
func (s *Server) SyncIn(delay time.Duration) {
	at := time.Now().Add(delay)
	if !s.syncAt.IsZero() && !s.syncAt.After(at) {
		return
	}
	s.syncAt = at
	s.Engine.After(delay, "controllers", func() {
		if !s.syncAt.Equal(at) {
			return
		}
		s.syncAt = time.Time{}
		for _, controller := range s.Controllers {
			controller()
		}
	})
}

// Reached reports whether a time has come. If not, the controllers run again then.
func (s *Server) Reached(at time.Time) bool {
	wait := time.Until(at)
	if wait > 0 {
		s.SyncIn(wait)
	}
	return wait <= 0
}

func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// createChild creates an object for one of Kubernetes' controllers, unless its namespace is going.
func (s *Server) createChild(object client.Object) {
	err := s.Create(Kubernetes, object)
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		utilruntime.Must(err)
	}
}
