package apply

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

func TestANewChildIsOneApplyAndNoDryRun(t *testing.T) {
	withFixture(t, "and the stored object is returned and logged", func(f *fixture) {
		var got *corev1.ConfigMap
		var err error
		f.reconcile(func(w *Writer) { got, err = Apply(f.Context(), w, configMap()) })
		f.must(err)

		f.expectRequests(get, create)
		if got.UID != f.stored().UID || !slices.Equal(f.logged, []string{f.stored().ResourceVersion}) {
			f.Errorf("returned %+v and logged %q for %+v", got, f.logged, f.stored())
		}
	})
	withFixture(t, "under the field manager that is named", func(f *fixture) {
		_, err := f.apply(configMap(), As("other"))
		f.must(err)
		if entries := f.stored().ManagedFields; len(entries) != 1 || entries[0].Manager != "other" {
			f.Errorf("the managed fields are %+v", entries)
		}
	})
	withFixture(t, "even if the applier remembers a deleted one", func(f *fixture) {
		f.given(configMap())
		f.server.Erase(configMap())
		f.given(configMap())
		f.expectRequests(get, create)
	})
}

func TestTheRequestsForAnExistingChild(t *testing.T) {
	// The owner keeps its UID, which is its key in the managed fields, so that only the owners differ.
	newOwner := func(child *corev1.ConfigMap) { child.OwnerReferences[0].APIVersion = "restate.dev/v2" }
	tests := map[string]struct {
		// edit is what a user does to the child after the first apply.
		edit    func(*corev1.ConfigMap)
		restart bool
		desired *corev1.ConfigMap
		want    []string
	}{
		"an unchanged child that is remembered takes none": {desired: configMap()},
		"a field that someone else has added takes none": {
			edit: setData("size", "big"), desired: configMap(),
		},
		"a change of what is desired is written with no dry run": {
			desired: configMap(setData("color", "red")), want: []string{update},
		},
		"drift is written with no dry run": {
			edit: setData("color", "red"), desired: configMap(), want: []string{update},
		},
		"after a restart, an unchanged child takes none": {
			restart: true, desired: configMap(),
		},
		"after a restart, a field that someone else has added is no drift": {
			edit: setData("size", "big"), restart: true, desired: configMap(),
		},
		"after a restart, a field that someone has removed is written": {
			edit: func(child *corev1.ConfigMap) { child.Data = nil }, restart: true, desired: configMap(), want: []string{dryRun, update},
		},
		"after a restart, a field that is no longer desired is removed": {
			restart: true, desired: configMap(func(child *corev1.ConfigMap) { child.Data = nil }), want: []string{dryRun, update},
		},
		"after a restart, a change of what is desired is written": {
			restart: true, desired: configMap(setData("color", "red")), want: []string{dryRun, update},
		},
		"after a restart, drift is written": {
			edit: setData("color", "red"), restart: true, desired: configMap(), want: []string{dryRun, update},
		},
		"after a restart, changed owners are written, although ssa does not compare them": {
			restart: true, desired: configMap(newOwner), want: []string{dryRun, update},
		},
		"after a restart, a field that has the right value but another manager is written": {
			edit: setData("size", "big"), restart: true, desired: configMap(setData("size", "big")),
			want: []string{dryRun, update},
		},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			f.given(configMap())
			if test.edit != nil {
				f.edit(test.edit)
			}
			if test.restart {
				f.restart()
			}

			wrote, err := f.apply(test.desired)
			f.must(err)

			f.expectRequests(test.want...)
			stored := f.stored()
			var wantLogged []string
			if slices.Contains(test.want, update) {
				wantLogged = []string{stored.ResourceVersion}
			}
			if wrote != (wantLogged != nil) || !slices.Equal(f.logged, wantLogged) {
				f.Errorf("wrote is %v and logged %q, want logged %q", wrote, f.logged, wantLogged)
			}
			sameOwners := reflect.DeepEqual(stored.OwnerReferences, test.desired.OwnerReferences)
			if !kube.HasAll(stored.Data, test.desired.Data) || !sameOwners {
				f.Errorf("stored %+v, want %+v", stored, test.desired)
			}

			// Whatever the apply has taken, the child is remembered from then on.
			f.given(test.desired)
			f.expectRequests()
		})
	}
}

func TestAForgottenChildIsComparedAgain(t *testing.T) {
	withFixture(t, "with one dry run if admission has changed it", func(f *fixture) {
		f.server.Admit = func(object client.Object) error {
			setData("color", "grey")(object.(*corev1.ConfigMap))
			return nil
		}
		f.given(configMap())
		f.given(configMap())
		f.expectRequests()
		f.applier.Forget(ownerKey)
		f.given(configMap())
		f.expectRequests(dryRun)
	})
}

func TestWithoutForceAnotherManagersFieldIsAConflict(t *testing.T) {
	tests := map[string]struct {
		restart bool
		want    string
	}{
		"in the apply":                   {want: unforced},
		"in the dry run after a restart": {restart: true, want: "dry-run uid"},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			f.given(configMap())
			f.edit(setData("color", "red"))
			if test.restart {
				f.restart()
			}

			_, err := f.apply(configMap(), Forcing(false))

			f.expectRequests(test.want)
			if !apierrors.IsConflict(err) || f.stored().Data["color"] != "red" {
				f.Errorf("got %v, and the data %v", err, f.stored().Data)
			}
		})
	}
}

func TestSomeoneElsesObjectIsRefused(t *testing.T) {
	unowned := func(child *corev1.ConfigMap) { child.OwnerReferences = nil }
	anotherOwner := func(child *corev1.ConfigMap) { child.OwnerReferences = ownedBy("staging", "second") }
	want := result.Result{
		Class:     result.Stalled,
		Reason:    meta.ChildConflict,
		Message:   "ConfigMap shop/child exists and is not this object's child. Remove it, or use another name",
		After:     15 * time.Second,
		ErrorName: string(meta.ChildConflict),
	}
	for name, change := range map[string]func(*corev1.ConfigMap){"with no owner": unowned, "with one": anotherOwner} {
		withFixture(t, name, func(f *fixture) {
			f.must(f.server.CreateAs("kubectl", configMap(change)))
			// It lacks the operator's labels, so only the API server shows it.
			f.cached = func(client.Object) client.Object { return nil }

			_, err := f.apply(configMap())

			f.expectRequests(get)
			if got := result.Of(err); got != want {
				f.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
	withFixture(t, "unless the caller claims it", func(f *fixture) {
		f.must(f.server.CreateAs("kubectl", configMap(unowned)))
		_, err := f.apply(configMap(), Claiming(func(client.Object) bool { return true }))
		f.must(err)
		f.expectRequests(dryRun, update)
	})
}

func TestTheAPIServersErrorKeepsItsType(t *testing.T) {
	immutable := field.ErrorList{field.Forbidden(field.NewPath("data"), "field is immutable")}
	refusals := map[string]error{
		"forbidden": apierrors.NewForbidden(corev1.Resource("configmaps"), "child", errors.New("over quota")),
		"not found": apierrors.NewNotFound(corev1.Resource("namespaces"), "shop"),
		// ssa has an option to delete and recreate the object after this one, which must stay off.
		"immutable": apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "child", immutable),
	}
	for name, refusal := range refusals {
		for _, request := range []string{dryRun, update} {
			withFixture(t, name+" in "+request, func(f *fixture) {
				f.given(configMap())
				if request == dryRun {
					f.restart()
				}
				f.server.Admit = func(client.Object) error { return refusal }

				_, err := f.apply(configMap(setData("color", "red")))

				f.expectRequests(request)
				if !errors.Is(err, refusal) || err.Error() != "applying ConfigMap shop/child: "+refusal.Error() {
					f.Errorf("got %v, want %v", err, refusal)
				}

				// A refused apply must not be remembered as done.
				f.server.Admit = nil
				f.given(configMap(setData("color", "red")))
				if got := f.stored().Data["color"]; got != "red" {
					f.Errorf("after the retry the color is %s", got)
				}
			})
		}
	}
}

func TestAnApplyNeverReachesASuccessorOfTheCachedChild(t *testing.T) {
	withFixture(t, "and counts as a lost race", func(f *fixture) {
		f.given(configMap())
		stale := f.stored()
		f.cached = func(client.Object) client.Object { return stale }
		f.server.Erase(stale)
		successor := configMap(setData("color", "green"))
		f.must(f.server.Create(kubemodel.User, successor))

		_, err := f.apply(configMap(setData("color", "red")))

		f.expectRequests(update)
		if !result.Of(err).LostRace || !maps.Equal(f.stored().Data, map[string]string{"color": "green"}) {
			f.Errorf("got %v, and the data %v", err, f.stored().Data)
		}
	})
}
