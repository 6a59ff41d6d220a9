package cache

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type fakeCache struct {
	reached string
	holds   client.Object
}

func (c *fakeCache) Covers(object client.Object) bool               { return object.GetNamespace() == "watched" }
func (c *fakeCache) Reached(schema.GroupVersionKind, string) string { return c.reached }

func (c *fakeCache) Lookup(schema.GroupVersionKind, types.NamespacedName) client.Object {
	return c.holds
}

func TestAReconcileWaitsForItsOwnWritesOnly(t *testing.T) {
	cache, owner, enqueues := &fakeCache{reached: "9"}, types.NamespacedName{Name: "owner"}, 0
	store := NewWrites(cache, func(types.NamespacedName) { enqueues++ })
	child := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "watched", UID: "a", ResourceVersion: "10"}}
	expect := func(step string, ready bool, wantEnqueues int) {
		t.Helper()
		store.Advanced()
		if got := store.EnsureReady(owner); got != ready || enqueues != wantEnqueues {
			t.Fatalf("%s: ready is %v after %d enqueues", step, got, enqueues)
		}
	}

	store.WroteAt(owner, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "other", ResourceVersion: "99"}})
	store.WroteAt(types.NamespacedName{Name: "other"}, child)
	expect("after writes outside the cache, and of others", true, 0)
	store.WroteAt(owner, child)
	expect("after a write", false, 0)
	cache.reached, cache.holds = "10", child
	expect("once the cache shows it", true, 1)
	store.Deleted(owner, child)
	expect("after a deletion", false, 1)
	cache.holds = &corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: "successor"}}
	expect("once the cache shows a successor", true, 2)

	cache.reached = "9"
	store.WroteAt(owner, child)
	store.Clear(owner)
	expect("after Clear", true, 2)
}
