package inherit

import (
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

func TestExcludedKeysAreHidden(t *testing.T) {
	var excluded Excluded
	if err := excluded.Set("example.com/app, cost.example.com/,restate.dev/"); err != nil {
		t.Fatal(err)
	}
	object := &metav1.ObjectMeta{Annotations: map[string]string{
		"example.com/app": "", "example.com/application": "", "cost.example.com/centre": "", meta.ReconcileAnnotation: "",
	}}
	excluded.Hide(object)
	if left := slices.Sorted(maps.Keys(object.Annotations)); !slices.Equal(left, []string{"example.com/application", meta.ReconcileAnnotation}) {
		t.Errorf("these are left: %v", left)
	}
}

func TestAnEntryThatCannotMatchIsRefused(t *testing.T) {
	for _, entry := range []string{"example.com/*", "example.com/app=shop", "/"} {
		if err := new(Excluded).Set(entry); err == nil {
			t.Errorf("%q is accepted", entry)
		}
	}
}
