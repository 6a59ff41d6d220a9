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
	cache   Progress
	enqueue func(types.NamespacedName)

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

// NewWrites returns a Writes that calls enqueue when a skipped object may run again.
func NewWrites(cache Progress, enqueue func(types.NamespacedName)) *Writes {
	return &Writes{
		cache:   cache,
		enqueue: enqueue,
		unseen:  map[types.NamespacedName][]write{},
		skipped: map[types.NamespacedName]time.Time{},
	}
}

// WroteAt records that a reconcile of owner wrote an object. written must have the new resource version.
func (ws *Writes) WroteAt(owner types.NamespacedName, written client.Object) {
	ws.record(owner, written, write{resourceVersion: written.GetResourceVersion()})
}

// Deleted records that a reconcile of owner deleted an object.
func (ws *Writes) Deleted(owner types.NamespacedName, deleted client.Object) {
	ws.record(owner, deleted, write{deleted: deleted.GetUID()})
}

func (ws *Writes) record(owner types.NamespacedName, object client.Object, w write) {
	// Waiting for a write that the cache will never show would block the owner for good.
	if !ws.cache.Covers(object) {
		return
	}
	w.kind = scheme.KindOf(object)
	w.key = client.ObjectKeyFromObject(object)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.unseen[owner] = append(ws.unseen[owner], w)
}

// EnsureReady reports whether the cache shows all of owner's writes. If not, owner is enqueued once it does.
func (ws *Writes) EnsureReady(owner types.NamespacedName) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if !ws.caughtUp(owner) {
		ws.skipped[owner] = cmp.Or(ws.skipped[owner], time.Now())
		return false
	}
	ws.forget(owner)
	return true
}

// Clear forgets an object's writes.
func (ws *Writes) Clear(owner types.NamespacedName) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.forget(owner)
}

// Advanced enqueues the skipped objects whose writes the cache now shows.
func (ws *Writes) Advanced() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for owner := range ws.skipped {
		if ws.caughtUp(owner) {
			ws.forget(owner)
			ws.enqueue(owner)
		}
	}
}

// LongestWait returns how long the object that was skipped first has been waiting.
func (ws *Writes) LongestWait() time.Duration {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var longest time.Duration
	for _, since := range ws.skipped {
		longest = max(longest, time.Since(since))
	}
	return longest
}

func (ws *Writes) forget(owner types.NamespacedName) {
	delete(ws.unseen, owner)
	delete(ws.skipped, owner)
}

func (ws *Writes) caughtUp(owner types.NamespacedName) bool {
	for _, w := range ws.unseen[owner] {
		if !ws.shows(w) {
			return false
		}
	}
	return true
}

func (ws *Writes) shows(w write) bool {
	if w.deleted != "" {
		cached := ws.cache.Lookup(w.kind, w.key)
		return cached == nil || cached.GetUID() != w.deleted || cached.GetDeletionTimestamp() != nil
	}
	reached := ws.cache.Reached(w.kind, w.key.Namespace)
	order, err := resourceversion.CompareResourceVersion(reached, w.resourceVersion)
	// If an API server's resource versions are not numbers, waiting for one would never end.
	return err != nil || order >= 0
}
