package reconciler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Request is one reconcile of one object.
type Request[T Object] struct {
	Key types.NamespacedName
	// Object is the reconcile's own copy. Its status is written when the reconcile ends.
	Object T
	// Stored is the object as the reconcile found it, and is read-only.
	Stored T
	// IsStandIn is true if the object is gone, and a StandInController has made this one.
	IsStandIn bool
	Now       time.Time

	Reader
	Writer *apply.Writer

	recorder  *events.Recorder
	memory    *memory
	warnings  sets.Set[string]
	confirmed bool
	// checkLive compares the object with what the API server has under its name.
	checkLive func(ctx context.Context, request *Request[T], live metav1.Object) error
}

// Reader reads Kubernetes, and has no way to write.
type Reader struct {
	Cache *cache.Cache
	// API reads from the API server, with no cache.
	API client.Reader
	// DryRun asks the API server what an apply would do.
	DryRun apply.DryRunner
}

// Current returns the object that has the kind and the name of another, or nil. The cache holds only
// objects with the operator's labels, so after a cache miss it asks the API server.
func (r Reader) Current(ctx context.Context, like client.Object) (client.Object, error) {
	return apply.Current(ctx, r.Cache, r.API, like)
}

// Pods lists pods by their labels. They are needed too seldom to be cached.
func (r Reader) Pods(ctx context.Context, namespace string, labels map[string]string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.API.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels(labels))
	return pods.Items, err
}

// memory is what is kept about an object between reconciles. Losing it is harmless.
type memory struct {
	uid               types.UID
	faults            int
	clock             waitClock
	warnings          sets.Set[string]
	deletionAnnounced bool
	rustOperator      rustOperatorDetector
	// statusInDoubt is true after a write of status that got no reply. The cache may not show it yet, and its event
	// will start no reconcile.
	statusInDoubt bool
}

func (r *Reconciler[T]) newRequest(stored T, isStandIn bool) *Request[T] {
	key := client.ObjectKeyFromObject(stored)
	now := time.Now()
	metrics.Reconciliations.Inc()
	r.shared.LastReconcile.Store(&now)

	loaded, _ := r.memories.Load(key)
	remembered, _ := loaded.(*memory)
	if remembered == nil || remembered.uid != stored.GetUID() {
		remembered = &memory{uid: stored.GetUID()}
		r.memories.Store(key, remembered)
	}
	object := stored.DeepCopyObject().(T)
	if r.dynamic == nil {
		r.shared.Uninherited.Hide(object)
	}
	checkLive := confirmObject[T]
	if isStandIn {
		checkLive = r.confirmStandIn
	}
	return &Request[T]{
		Key:       key,
		Object:    object,
		Stored:    stored,
		IsStandIn: isStandIn,
		Now:       now,
		Reader:    Reader{Cache: r.Cache, API: r.shared.Client, DryRun: apply.NewDryRunner(r.shared.Client)},
		Writer:    r.applier.For(key),

		recorder:  r.shared.Events,
		memory:    remembered,
		warnings:  sets.New[string](),
		checkLive: checkLive,
	}
}

// Event records a Normal event about something that the reconcile did.
func (r *Request[T]) Event(reason meta.Reason, format string, args ...any) {
	r.record(r.Object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Record records any event, whether or not it is a repeat.
func (r *Request[T]) Record(eventType string, reason meta.Reason, note string) {
	r.record(r.Object, eventType, reason, note)
}

// Warn records a Warning event, unless the previous reconcile gave the same warning.
func (r *Request[T]) Warn(reason meta.Reason, format string, args ...any) {
	r.warnAbout(r.Object, reason, fmt.Sprintf(format, args...))
}

func (r *Request[T]) warnAbout(object client.Object, reason meta.Reason, note string) {
	if !r.memory.warnings.Has(note) && !r.warnings.Has(note) {
		r.record(object, corev1.EventTypeWarning, reason, note)
	}
	r.warnings.Insert(note)
}

func (r *Request[T]) record(object client.Object, eventType string, reason meta.Reason, note string) {
	event := events.Event{
		Regarding: events.About(object),
		Type:      eventType,
		Reason:    reason,
		Action:    "Reconcile",
		Note:      note,
	}
	if r.Object.GetDeletionTimestamp() != nil {
		event.Action = "Deleting"
	}
	r.recorder.Record(event)
}

// NewGeneration reports whether status does not describe this spec yet. Advice about a spec is given
// only then, so that a restart does not repeat it.
func (r *Request[T]) NewGeneration() bool {
	return r.Stored.CommonStatus().ObservedGeneration != r.Stored.GetGeneration()
}

// Confirm asks the API server whether the object is still as the reconcile found it. Call it before
// anything that cannot be undone: a cache can lag behind writes that this process did not make.
func (r *Request[T]) Confirm(ctx context.Context) error {
	if r.confirmed {
		return nil
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(scheme.KindOf(r.Object))
	if err := r.API.Get(ctx, r.Key, live); client.IgnoreNotFound(err) != nil {
		return err
	}
	err := r.checkLive(ctx, r, live)
	r.confirmed = err == nil
	return err
}

func confirmObject[T Object](_ context.Context, r *Request[T], live metav1.Object) error {
	if live.GetUID() != r.Object.GetUID() || live.GetGeneration() != r.Object.GetGeneration() || meta.Suspended(live) {
		return result.Outdated(r.Key.Name)
	}
	return nil
}
