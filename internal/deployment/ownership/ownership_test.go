package ownership

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func key(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func lister(name string, age time.Duration) Claimant {
	return Claimant{Key: key(name), Created: time.Unix(0, 0).Add(-age), Entry: &v1beta1.Service{}}
}

func TestWhoMayRegisterAService(t *testing.T) {
	young, old, waiting := lister("a/young", time.Minute), lister("b/old", time.Hour), Claimant{Key: key("c/waiting")}
	keeps, leaves := Holder{Key: key("a/young"), Keeps: true}, Holder{Key: key("a/young")}
	for name, test := range map[string]struct {
		service         Service
		may, successors string
	}{
		"anyone, if nobody lists it":                      {Service{Holder: keeps}, "a/young a/sibling b/old c/waiting", ""},
		"the one that lists it":                           {Service{Holder: keeps, Claimants: []Claimant{old}}, "b/old", "b/old"},
		"the routed one, although another is older":       {Service{Holder: keeps, Claimants: []Claimant{young, old}}, "a/young", ""},
		"the older one, if nobody serves it":              {Service{Claimants: []Claimant{young, old}}, "b/old", "b/old"},
		"the one that lists it before the one that waits": {Service{Holder: leaves, Claimants: []Claimant{waiting, old}}, "b/old", "b/old"},
		"the namespace that serves it, whoever lists it": {
			Service{ByNamespace: true, Holder: keeps, Claimants: []Claimant{old, waiting}}, "a/young a/sibling", "",
		},
		"within that namespace, the one that lists it": {
			Service{ByNamespace: true, Holder: keeps, Claimants: []Claimant{old, lister("a/sibling", 0)}}, "a/sibling", "a/sibling",
		},
		"any namespace, once its holder gives it up": {
			Service{ByNamespace: true, Holder: leaves, Claimants: []Claimant{waiting}}, "a/young a/sibling b/old c/waiting", "c/waiting",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var may []string
			for _, name := range []string{"a/young", "a/sibling", "b/old", "c/waiting"} {
				if _, objected := test.service.ObjectionTo(key(name)); !objected {
					may = append(may, name)
				}
			}
			successor, _ := test.service.Successor()
			if got := strings.Join(may, " "); got != test.may || successor.Key != key(test.successors) {
				t.Errorf("%q may register it and %s is next, want %q and %q", got, successor.Key, test.may, test.successors)
			}
		})
	}
}

func TestAListerInAnotherNamespaceIsTheHeirBeforeItIsTheOwner(t *testing.T) {
	waiting := Claimant{Key: types.NamespacedName{Namespace: "b", Name: "cart"}, Entry: &v1beta1.Service{}}
	holder := Holder{Key: types.NamespacedName{Namespace: "a", Name: "shop"}, Keeps: true}
	service := Service{ByNamespace: true, Holder: holder, Claimants: []Claimant{waiting}}
	if heir, _ := service.Heir(); heir.Key != waiting.Key || service.IsOwnedBy(waiting.Key) {
		t.Errorf("the heir is %v, and it owns the service: %t", heir.Key, service.IsOwnedBy(waiting.Key))
	}
}
