package decide

import (
	"errors"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
)

func withoutOwners(seen *Observed) {
	for _, child := range seen.Children {
		child.SetOwnerReferences(nil)
	}
}

func withoutMarks(seen *Observed) {
	seen.Namespace.Labels = nil
	seen.StatefulSet.Annotations = nil
}

func TestChildrenAreAdoptedAfterARestore(t *testing.T) {
	const both = "confirm, patch StatefulSet prod/restate, patch Service prod/restate"
	newUID := func(seen *Observed) { seen.Cluster.UID = "restored" }
	ofAChart := func(seen *Observed) {
		seen.StatefulSet.OwnerReferences = []metav1.OwnerReference{{Kind: "Release", Name: "prod", Controller: new(true)}}
	}
	decide := func(seen Observed) step {
		return checkStatefulSetIsOurs(seen).then(func() step { return adoptRestored(seen) })
	}
	checkSteps(t, decide, map[string]stepCase{
		"nothing was restored":               {},
		"the restore has dropped the owners": {given(withoutOwners), both, keepsStatus},
		"the restore has kept the old UID":   {given(newUID), both, keepsStatus},
		"a namesake has none of our marks":   {given(withoutOwners, withoutMarks), "", meta.ChildConflict},
		"a namesake has another controller":  {given(ofAChart), "", meta.ChildConflict},
		"an object with another name is no child": {
			given(withoutOwners, func(seen *Observed) { seen.Children[1].SetName("dashboard") }),
			"confirm, patch StatefulSet prod/restate", keepsStatus,
		},
		"the StatefulSet waits for the Secrets that its template follows": {
			given(withoutOwners, func(seen *Observed) { seen.TrustedCAsErr = errors.New("not restored yet") }),
			"confirm, patch Service prod/restate", keepsStatus,
		},
	})
}

func TestARestoredTemplateIsClaimedOnlyIfItHasToChange(t *testing.T) {
	seen := observe(withoutOwners)
	if paths := claimedPaths(seen, seen.StatefulSet); paths != nil {
		t.Errorf("claims %v of an unchanged StatefulSet, which could restart its pods", paths)
	}

	seen.Cluster.Spec.Compute.Image = "restate:1.8.2"
	want := [][]string{{"spec", "template"}}
	if paths := claimedPaths(seen, seen.StatefulSet); !reflect.DeepEqual(paths, want) {
		t.Errorf("claims %v of a changed StatefulSet, want %v", paths, want)
	}
}
