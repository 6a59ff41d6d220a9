package cache

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// allFixture has the ConfigMaps "expected" and "other". Only the first is known to have a reader, "cart".
type allFixture struct {
	*fixture
	all *AllConfigMaps
}

func withAll(t *testing.T, name string, test func(allFixture)) {
	t.Helper()
	withFixture(t, name, func(f *fixture) {
		for _, name := range []string{"expected", "other"} {
			object := configMap("shop", name, "")
			object.Data = map[string]string{"name": name}
			f.create(object)
		}
		children := Source{Parent: parentOf, Selector: labels.SelectorFromSet(labels.Set{"parent": "cart"})}
		expected := func(read func(reader, name types.NamespacedName)) { read(inShop("cart"), inShop("expected")) }
		test(allFixture{fixture: f, all: NewAllConfigMaps(f.cache, children, expected)})
	})
}

// expectContent also checks how many single ConfigMaps have been read from the API server so far.
func (f allFixture) expectContent(reader, name, want string, gets int32) {
	f.Helper()
	var object *corev1.ConfigMap
	var err error
	f.await(func() { object, err = f.all.Get(f.Context(), inShop(reader), inShop(name)) })
	f.must(err)
	got := "nothing"
	if object != nil {
		got = fmt.Sprint(object.Data)
	}
	if got != want || f.api.gets.Load() != gets {
		f.Errorf("%s holds %s after %d reads, want %s after %d", name, got, f.api.gets.Load(), want, gets)
	}
	f.heard()
}

func (f allFixture) set(name, value string) {
	kubemodel.Edit(f.server, configMap("shop", name, ""), func(object *corev1.ConfigMap) { object.Data["name"] = value })
}

func TestOneWatchOnAllConfigMaps(t *testing.T) {
	withAll(t, "answers an expected read from its list, and any other with one request", func(f allFixture) {
		f.expectContent("cart", "expected", "map[name:expected]", 0)
		f.expectContent("till", "other", "map[name:other]", 1)
		f.expectContent("door", "other", "map[name:other]", 1)
		f.expectContent("door", "missing", "nothing", 1)
		f.expectOpenWatches(1)
	})
	withAll(t, "follows what is read, through a deletion too", func(f allFixture) {
		f.expectContent("cart", "expected", "map[name:expected]", 0)
		f.set("other", "changed")
		f.expectEnqueued()
		f.set("expected", "changed")
		f.expectEnqueued("cart")
		f.expectContent("cart", "expected", "map[name:changed]", 0)

		f.server.Erase(configMap("shop", "expected", ""))
		f.expectEnqueued("cart")
		f.expectContent("cart", "expected", "nothing", 0)
		f.create(configMap("shop", "expected", ""))
		f.expectEnqueued("cart")
		f.expectContent("cart", "expected", "map[]", 0)
	})
	withAll(t, "holds no content that nobody reads", func(f allFixture) {
		f.expectContent("cart", "expected", "map[name:expected]", 0)
		f.all.Release(inShop("cart"))
		f.set("expected", "changed")
		f.expectEnqueued()
		hasData := func(object *corev1.ConfigMap) bool { return object.Data != nil }
		if len(f.all.contents) > 0 || slices.ContainsFunc(Find[corev1.ConfigMap](f.cache, "", ""), hasData) {
			f.Errorf("it holds %v", f.all.contents)
		}
		f.expectContent("cart", "expected", "map[name:changed]", 1)
	})
	withAll(t, "does not go back to an earlier content when the watch is behind", func(f allFixture) {
		f.expectContent("cart", "expected", "map[name:expected]", 0)
		f.expectContent("till", "other", "map[name:other]", 1)
		earlier := configMap("shop", "other", "")
		earlier.ResourceVersion = "1"
		f.all.trim(earlier, false)
		f.expectContent("till", "other", "map[name:other]", 1)
	})
	withAll(t, "takes only selected ConfigMaps for children", func(f allFixture) {
		f.expectContent("cart", "expected", "map[name:expected]", 0)
		f.create(configMap("shop", "copy", "cart"), configMap("shop", "stranger", "till"))
		f.expectEnqueued("cart")
	})
}
