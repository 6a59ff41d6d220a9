package cache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// A write that Covers promises but the cache never shows would block its object's reconciles for good.
func TestTheCacheHoldsExactlyWhatItCovers(t *testing.T) {
	ofCart := labels.SelectorFromSet(labels.Set{"parent": "cart"})
	tests := map[string]struct {
		source Source
		want   []string
	}{
		"everything of its kind by default": {want: []string{"a", "b", "c", "d"}},
		"what a selector matches":           {source: Source{Selector: ofCart}, want: []string{"a", "c", "d"}},
		"what is in its namespaces": {
			source: Source{Namespaces: []string{"shop", "bank"}}, want: []string{"a", "b", "c"},
		},
		"what meets both": {source: Source{Namespaces: []string{"shop"}, Selector: ofCart}, want: []string{"a"}},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			objects := []client.Object{
				configMap("shop", "a", "cart"),
				configMap("shop", "b", ""),
				configMap("bank", "c", "cart"),
				configMap("farm", "d", "cart"),
				&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "of-another-kind"}},
			}
			f.create(objects...)
			test.source.Object = &corev1.ConfigMap{}
			f.must(f.watch(test.source))

			if got := namesOf(Find[corev1.ConfigMap](f.cache, "", "")); !slices.Equal(got, test.want) {
				f.Errorf("found %q, want %q", got, test.want)
			}
			for _, object := range objects {
				want := slices.Contains(test.want, object.GetName())
				held := f.cache.Lookup(scheme.KindOf(object), client.ObjectKeyFromObject(object)) != nil
				if covered := f.cache.Covers(object); covered != want || held != want {
					f.Errorf("%s: covered is %v and held is %v, want %v", object.GetName(), covered, held, want)
				}
			}
		})
	}
}

func TestIndexes(t *testing.T) {
	withFixture(t, "find a parent's children in its own namespace, by name", func(f *fixture) {
		f.create(configMap("shop", "b", "cart"), configMap("shop", "a", "cart"), configMap("shop", "c", "till"))
		f.create(configMap("bank", "d", "cart"), configMap("shop", "e", ""))
		f.must(f.watch(Source{Object: &corev1.ConfigMap{}, Parent: parentOf}))

		got := namesOf(Children[corev1.ConfigMap](f.cache, configMap("shop", "cart", "")))
		if want := []string{"a", "b"}; !slices.Equal(got, want) {
			f.Errorf("found %q, want %q", got, want)
		}
	})
	withFixture(t, "of a source's own reach across its namespaces", func(f *fixture) {
		f.create(configMap("shop", "a", "cart"), configMap("bank", "b", "cart"), configMap("bank", "c", "till"))
		byLabel := func(object client.Object) []string { return []string{object.GetLabels()["parent"]} }
		f.must(f.watch(Source{
			Object: &corev1.ConfigMap{}, Namespaces: []string{"shop", "bank"}, Indexes: Indexes{"label": byLabel},
		}))

		got := namesOf(Find[corev1.ConfigMap](f.cache, "label", "cart"))
		if want := []string{"a", "b"}; !slices.Equal(got, want) {
			f.Errorf("found %q, want %q", got, want)
		}
	})
}

func TestReached(t *testing.T) {
	withFixture(t, "moves to a write only once the cache shows it", func(f *fixture) {
		object := configMap("shop", "a", "")
		f.create(object)
		f.must(f.watch(allConfigMaps))
		kubemodel.Edit(f.server, object, touch)

		before := f.cache.Reached(scheme.KindOf(object), "shop")
		f.heard()
		after := f.cache.Reached(scheme.KindOf(object), "shop")

		if written := f.server.Current(object).GetResourceVersion(); before != object.ResourceVersion || after != written {
			f.Errorf("reached %s and then %s, want %s and then %s", before, after, object.ResourceVersion, written)
		}
	})
}
