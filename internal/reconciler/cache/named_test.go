package cache

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

func inShop(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: name}
}

// namedFixture has the ConfigMaps "a" and "b", which nobody reads yet.
type namedFixture struct {
	*fixture
	named *ConfigMaps
}

func withNamed(t *testing.T, name string, test func(namedFixture)) {
	t.Helper()
	withFixture(t, name, func(f *fixture) {
		f.create(configMap("shop", "a", ""), configMap("shop", "b", ""), configMap("bank", "a", ""))
		test(namedFixture{fixture: f, named: NewNamed[corev1.ConfigMap](f.cache)})
	})
}

func (f namedFixture) get(reader, name string) (object *corev1.ConfigMap, err error) {
	f.Helper()
	f.await(func() { object, err = f.named.Get(f.Context(), inShop(reader), inShop(name)) })
	return object, err
}

// read expects a reader to find a ConfigMap, and drops what the first list has enqueued.
func (f namedFixture) read(reader, name string) {
	f.Helper()
	if object, err := f.get(reader, name); err != nil || object == nil || client.ObjectKeyFromObject(object) != inShop(name) {
		f.Fatalf("reading %s gave %v and %v", name, object, err)
	}
	f.heard()
}

func (f namedFixture) change(namespace, name string) {
	kubemodel.Edit(f.server, configMap(namespace, name, ""), touch)
}

// stall holds back the first list of "a" until the returned function is called.
func (f namedFixture) stall() (resume func()) {
	resumed := make(chan struct{})
	f.api.admit = func(ctx context.Context, options *client.ListOptions) error {
		if name, _ := options.FieldSelector.RequiresExactMatch("metadata.name"); name == "a" {
			select {
			case <-resumed:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return func() { close(resumed) }
}

func TestANamedWatch(t *testing.T) {
	withNamed(t, "is shared, and enqueues the readers of its object only", func(f namedFixture) {
		f.read("cart", "a")
		f.read("till", "a")
		f.read("door", "b")
		f.expectOpenWatches(2)

		f.change("bank", "a")
		f.expectEnqueued()
		f.change("shop", "a")
		f.expectEnqueued("cart", "till")
	})
	withNamed(t, "enqueues the reader of a missing object when that is created", func(f namedFixture) {
		if object, err := f.get("cart", "later"); object != nil || err != nil {
			f.Fatalf("got %v and %v", object, err)
		}
		f.create(configMap("shop", "later", ""))
		f.expectEnqueued("cart")
		f.read("cart", "later")
	})
	withNamed(t, "ends when its last reader releases it, and can start again", func(f namedFixture) {
		f.read("cart", "a")
		f.read("till", "a")
		f.named.Release(inShop("cart"))
		f.change("shop", "a")
		f.expectEnqueued("till")

		f.named.Release(inShop("till"))
		f.expectOpenWatches(0)
		f.read("cart", "a")
		f.expectOpenWatches(1)
	})
	withNamed(t, "outlasts a lease only if it was read under that lease", func(f namedFixture) {
		f.read("cart", "a")
		f.read("cart", "b")
		lease := f.named.Lease(inShop("cart"))
		_, err := lease.Get(f.Context(), inShop("b"))
		f.must(err)
		lease.ReleaseUnread()

		f.expectOpenWatches(1)
		f.change("shop", "b")
		f.expectEnqueued("cart")
	})
	withNamed(t, "is tried again after its first list has failed", func(f namedFixture) {
		f.api.admit = refuseWith(errForbidden)
		if _, err := f.get("cart", "a"); !errors.Is(err, errForbidden) {
			f.Fatalf("got %v", err)
		}
		f.api.admit = nil
		f.read("cart", "a")
		f.expectOpenWatches(1)
	})
}

func TestASlowFirstList(t *testing.T) {
	withNamed(t, "blocks neither the Get of another object nor a Release", func(f namedFixture) {
		resume := f.stall()
		slow := make(chan error, 1)
		go func() {
			_, err := f.named.Get(f.Context(), inShop("cart"), inShop("a"))
			slow <- err
		}()
		f.pass(time.Minute)
		// synctest cannot see past a goroutine that waits for a mutex, so the calls below would hang and not fail.
		if !f.named.mu.TryLock() {
			f.Fatal("the lock is held during the first list")
		}
		f.named.mu.Unlock()

		f.read("till", "b")
		f.named.Release(inShop("till"))
		f.expectOpenWatches(0)
		if len(slow) > 0 {
			f.Fatalf("the slow Get returned %v before its list", <-slow)
		}

		resume()
		f.expectOpenWatches(1)
		f.must(<-slow)
	})
	withNamed(t, "outlasts a reader's timeout, and enqueues that reader when it ends", func(f namedFixture) {
		resume := f.stall()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		_, err := f.named.Get(ctx, inShop("cart"), inShop("a"))
		if want := "watching ConfigMap shop/a: context deadline exceeded"; err == nil || err.Error() != want {
			f.Fatalf("got %v, want %s", err, want)
		}

		resume()
		f.expectEnqueued("cart")
	})
}
