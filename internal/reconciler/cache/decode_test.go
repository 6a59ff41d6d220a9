package cache

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// storedCluster returns a RestateCluster as the API server holds it, which need not fit the Go type.
func storedCluster(name, memory string) *unstructured.Unstructured {
	cluster := Unstructured(scheme.KindOf(&v1.RestateCluster{}))
	cluster.SetName(name)
	cluster.SetAnnotations(map[string]string{"team": "shop"})
	resources := map[string]any{"limits": map[string]any{"memory": memory}}
	cluster.Object["spec"] = map[string]any{"config": "text", "compute": map[string]any{"resources": resources}}
	cluster.Object["status"] = map[string]any{"observedGeneration": int64(7)}
	return cluster
}

func TestAnObjectThatDoesNotFitItsTypeIsCachedWithoutItsSpec(t *testing.T) {
	for name, inFirstList := range map[string]bool{"in the first list": true, "in a later event": false} {
		withFixture(t, name, func(f *fixture) {
			create := func() { f.create(storedCluster("broken", "1 GB"), storedCluster("sound", "1Gi")) }
			if inFirstList {
				create()
			}
			f.must(f.watch(Source{Object: &v1.RestateCluster{}}))
			if !inFirstList {
				create()
				f.heard()
			}

			broken, sound := Get[v1.RestateCluster](f.cache, "", "broken"), Get[v1.RestateCluster](f.cache, "", "sound")
			if broken == nil || sound == nil {
				f.Fatalf("cached %v and %v", broken, sound)
			}
			if cause := Unreadable(broken); !strings.HasPrefix(cause, "quantities must match") {
				f.Errorf("the cause is %q", cause)
			}
			if broken.Spec.Config != "" || broken.Annotations["team"] != "shop" || broken.Status.ObservedGeneration != 7 {
				f.Errorf("got %+v, want its metadata and status and no spec", broken)
			}
			if Unreadable(sound) != "" || sound.Spec.Config != "text" {
				f.Errorf("got %+v, want the whole object", sound)
			}
		})
	}
}

func TestOnlyTheManagedFieldsOfTheScaleSubresourceAreCached(t *testing.T) {
	stored := storedCluster("sound", "1Gi")
	stored.SetManagedFields([]metav1.ManagedFieldsEntry{
		{Manager: "kubectl"}, {Manager: "autoscaler", Subresource: "scale"}, {Manager: "operator", Subresource: "status"},
	})

	decoded, err := decodeLeniently(stored)
	if err != nil {
		t.Fatal(err)
	}
	if entries := decoded.(*v1.RestateCluster).ManagedFields; len(entries) != 1 || entries[0].Manager != "autoscaler" {
		t.Errorf("kept %+v", entries)
	}
}
