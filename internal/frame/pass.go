package frame

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/events"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/scheme"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// passTimeout ends a pass whose calls all hang.
const passTimeout = 3 * time.Minute

// Pass is one reconciliation of one object.
type Pass[T Object] struct {
	Key types.NamespacedName
	// Object is the pass's own copy. The frame writes its status.
	Object T
	// Stored is the object as the pass found it, and is read-only.
	Stored T
	Now    time.Time

	Cache *watch.Cache
	// API reads past the cache.
	API    client.Reader
	Writer *apply.Writer

	recorder  *events.Recorder
	memory    *memory
	warnings  sets.Set[string]
	confirmed bool
}

// memory is what the frame keeps about an object between passes. Losing it is harmless.
type memory struct {
	uid               types.UID
	faults            int
	warnings          sets.Set[string]
	deletionAnnounced bool
	rival             rivalry
}

func (f *Frame[T]) begin(stored T) *Pass[T] {
	key, now := client.ObjectKeyFromObject(stored), time.Now()
	metrics.Reconciliations.Inc()
	f.process.LastPass.Store(&now)

	loaded, _ := f.memories.Load(key)
	remembered, _ := loaded.(*memory)
	if remembered == nil || remembered.uid != stored.GetUID() {
		remembered = &memory{uid: stored.GetUID()}
		f.memories.Store(key, remembered)
	}
	return &Pass[T]{
		Key: key, Object: stored.DeepCopyObject().(T), Stored: stored, Now: now,
		Cache: f.Cache, API: f.process.Client, Writer: f.applier.For(key),
		recorder: f.process.Events, memory: remembered, warnings: sets.New[string](),
	}
}

// Note records a Normal event about something that the pass did.
func (p *Pass[T]) Note(reason meta.Reason, format string, args ...any) {
	p.record(p.Object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Record records any event, whether or not it is a repeat.
func (p *Pass[T]) Record(eventType string, reason meta.Reason, note string) {
	p.record(p.Object, eventType, reason, note)
}

// Warn records a Warning event, unless the previous pass gave the same warning.
func (p *Pass[T]) Warn(reason meta.Reason, format string, args ...any) {
	p.WarnAbout(p.Object, reason, format, args...)
}

// WarnAbout is Warn for an event that belongs on another object.
func (p *Pass[T]) WarnAbout(object client.Object, reason meta.Reason, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !p.memory.warnings.Has(note) && !p.warnings.Has(note) {
		p.record(object, corev1.EventTypeWarning, reason, note)
	}
	p.warnings.Insert(note)
}

// NewGeneration reports whether status does not describe this spec yet. Advice about a spec is
// given only then, so that a restart does not repeat it.
func (p *Pass[T]) NewGeneration() bool {
	return p.Stored.CommonStatus().ObservedGeneration != p.Stored.GetGeneration()
}

func (p *Pass[T]) record(object client.Object, eventType string, reason meta.Reason, note string) {
	action := "Reconcile"
	if p.Object.GetDeletionTimestamp() != nil {
		action = "Deleting"
	}
	p.recorder.Record(events.Event{Regarding: events.About(object), Type: eventType, Reason: reason, Action: action, Note: note})
}

// Confirm asks the API server whether the object is still as the pass found it. Call it before
// anything that cannot be undone: a cache can lag behind writes that this process did not make.
func (p *Pass[T]) Confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(scheme.KindOf(p.Object))
	if err := p.API.Get(ctx, p.Key, live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != p.Object.GetUID() || live.Generation != p.Object.GetGeneration() || meta.Suspended(live) {
		return Outdated(p.Key.Name)
	}
	p.confirmed = true
	return nil
}

// Outdated is the error of a pass that finds its cache behind. The frame retries without a report.
func Outdated(name string) error {
	return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("the cache is behind"))
}
