package cache

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Progress is what Writes needs to know of a cache.
type Progress interface {
	Covers(object client.Object) bool
	Reached(kind schema.GroupVersionKind, namespace string) string
	Lookup(kind schema.GroupVersionKind, key types.NamespacedName) client.Object
}

// Writes remembers the writes that were made for each object until the cache shows them. That keeps a
// reconcile from acting on a cache that has not seen the writes of the last one.
type Writes struct {
	cache Progress
	wake  func(types.NamespacedName)

	mu     sync.Mutex
	unseen map[types.NamespacedName][]write
	// skipped holds when each object began to wait.
	skipped map[types.NamespacedName]time.Time
}

type write struct {
	kind            schema.GroupVersionKind
	key             types.NamespacedName
	resourceVersion string
	// deleted stands in for the resource version, which the reply to a delete lacks.
	deleted types.UID
}

// NewWrites returns a Writes that calls wake when a skipped object may run again.
func NewWrites(cache Progress, wake func(types.NamespacedName)) *Writes {
	return &Writes{
		cache:   cache,
		wake:    wake,
		unseen:  map[types.NamespacedName][]write{},
		skipped: map[types.NamespacedName]time.Time{},
	}
}

// WroteAt records that a pass of owner left written at its resource version.
func (s *Writes) WroteAt(owner types.NamespacedName, written client.Object) {
	s.record(owner, written, write{resourceVersion: written.GetResourceVersion()})
}

// Deleted records that a pass of owner deleted an object.
func (s *Writes) Deleted(owner types.NamespacedName, deleted client.Object) {
	s.record(owner, deleted, write{deleted: deleted.GetUID()})
}

func (s *Writes) record(owner types.NamespacedName, object client.Object, w write) {
	// Waiting for a write that the cache will never show would block the owner for good.
	if !s.cache.Covers(object) {
		return
	}
	w.kind, w.key = scheme.KindOf(object), client.ObjectKeyFromObject(object)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unseen[owner] = append(s.unseen[owner], w)
}

// EnsureReady reports whether the cache shows all of owner's writes. If not, owner is woken once it does.
func (s *Writes) EnsureReady(owner types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.caughtUp(owner) {
		s.skipped[owner] = cmp.Or(s.skipped[owner], time.Now())
		return false
	}
	s.forget(owner)
	return true
}

// Clear forgets an object's writes.
func (s *Writes) Clear(owner types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(owner)
}

// Advanced wakes the skipped objects whose writes the cache now shows.
func (s *Writes) Advanced() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for owner := range s.skipped {
		if s.caughtUp(owner) {
			s.forget(owner)
			s.wake(owner)
		}
	}
}

// LongestWait returns how long the object that was skipped first has been waiting.
func (s *Writes) LongestWait() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	var longest time.Duration
	for _, since := range s.skipped {
		longest = max(longest, time.Since(since))
	}
	return longest
}

func (s *Writes) forget(owner types.NamespacedName) {
	delete(s.unseen, owner)
	delete(s.skipped, owner)
}

func (s *Writes) caughtUp(owner types.NamespacedName) bool {
	for _, w := range s.unseen[owner] {
		if !s.shows(w) {
			return false
		}
	}
	return true
}

func (s *Writes) shows(w write) bool {
	if w.deleted != "" {
		cached := s.cache.Lookup(w.kind, w.key)
		return cached == nil || cached.GetUID() != w.deleted || cached.GetDeletionTimestamp() != nil
	}
	order, err := resourceversion.CompareResourceVersion(s.cache.Reached(w.kind, w.key.Namespace), w.resourceVersion)
	// An API server whose versions do not compare gives nothing to wait for.
	return err != nil || order >= 0
}
