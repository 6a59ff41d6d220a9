package rollout

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

type settings = v1alpha1.ServiceSettings

func TestSettingsToRestore(t *testing.T) {
	declared := settings{Service: "A", Public: true, JournalRetention: "1d", AbortTimeout: "1m"}
	for name, test := range map[string]struct {
		effective, declared, savedEarlier, want []settings
	}{
		"what the code declares is left to the code": {effective: []settings{declared}, declared: []settings{declared}},
		"what a person has changed is restored": {
			effective: []settings{{Service: "A", JournalRetention: "7d", AbortTimeout: "1m"}}, declared: []settings{declared},
			want: []settings{{Service: "A", JournalRetention: "7d"}},
		},
		"a service that only the newer code makes private": {effective: []settings{{Service: "A"}}, declared: []settings{{Service: "A"}}},
		"without a note, everything is restored":           {effective: []settings{declared}, want: []settings{declared}},
		"an earlier attempt may have reset them": {
			effective: []settings{declared}, declared: []settings{declared},
			savedEarlier: []settings{{Service: "A", JournalRetention: "7d"}}, want: []settings{{Service: "A", JournalRetention: "7d"}},
		},
		"private services come first": {
			effective: []settings{declared, {Service: "B"}}, want: []settings{{Service: "B"}, declared},
		},
	} {
		t.Run(name, func(t *testing.T) {
			serving := version("v2", servingSince(time.Minute))
			serving.Record.Spec.Registrations[0].DeclaredSettings = test.declared
			var services []restate.Service
			for _, effective := range test.effective {
				services = append(services, restate.Service{DeploymentID: serving.ID(), Settings: effective})
			}
			if diff := cmp.Diff(test.want, SettingsToRestore(services, []Version{serving}, test.savedEarlier)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestHolder(t *testing.T) {
	recordOf := func(deployment string, entry v1alpha1.Registration) *v1alpha1.RestateVersion {
		record := version("v1").Record
		record.Spec.Deployment, record.Spec.Registrations = deployment, []v1alpha1.Registration{entry}
		return record
	}
	records := []*v1alpha1.RestateVersion{
		recordOf("greeter", v1alpha1.Registration{DeploymentID: "dp_own"}),
		recordOf("cart", v1alpha1.Registration{DeploymentID: "dp_cart"}),
		recordOf("search", v1alpha1.Registration{URL: "http://search"}),
	}
	suspended := greeter()
	suspended.Name, suspended.Status.Versions = "billing", []v1beta1.VersionStatus{{DeploymentID: "dp_billing"}}

	for route, want := range map[restate.Route]string{
		{ID: "dp_own"}: "greeter",
		// Its record claims an id that Restate has for another namespace's Service.
		{ID: "dp_cart", URL: "http://cart-abc.other.svc.cluster.local:9080/"}: "",
		{ID: "dp_cart"}:                      "cart",
		{ID: "dp_new", URL: "http://search"}: "search",
		{ID: "dp_billing"}:                   "billing",
		{ID: "dp_lambda"}:                    "",
	} {
		if got, _ := Holder(route, records, []*v1beta1.RestateDeployment{suspended}); got.Name != want {
			t.Errorf("%+v is held by %q, want %q", route, got.Name, want)
		}
	}
}

func TestARollback(t *testing.T) {
	greeterAt := func(id string) restate.Service {
		return restate.Service{DeploymentID: id, Settings: settings{Service: "Greeter"}}
	}
	cart := restate.Service{DeploymentID: "dp_other", Settings: settings{Service: "Cart", Public: true}}
	for name, test := range map[string]struct {
		answer     ServicesAnswer
		does, says string
	}{
		"makes a private service private again at once": {
			answer: ServicesAnswer{Services: []restate.Service{greeterAt("dp_v2"), cart}},
			does:   "confirm, register v1 by force, restore the settings of Greeter",
		},
		"takes no service from another RestateDeployment": {
			answer: ServicesAnswer{Services: []restate.Service{greeterAt("dp_v2"), cart}, Holders: map[string]string{"dp_other": "shop/cart"}},
			says:   "shop/greeter cannot roll back to v1, because that would take the service Cart from RestateDeployment shop/cart",
		},
		"looks again if someone has registered meanwhile": {
			answer: ServicesAnswer{Services: []restate.Service{greeterAt("dp_newer"), cart}}, does: "reread the routing",
		},
		"waits while the settings cannot be read": {answer: ServicesAnswer{Err: errors.New("timeout")}, says: "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			v1 := version("v1", registered("v2"))
			facts := &v1.Registrations[0].Facts
			facts.Routes = append(facts.Routes, restate.Route{Service: "Cart", ID: "dp_other"})
			seen := observe(v1, version("v2", servingSince(time.Minute)))
			seen.Answers.Services = map[string]ServicesAnswer{"v1": test.answer}

			routing := Route(seen.Deployment, *facts, seen.Versions)
			plan := decideRegistration(seen, target{Version: v1, url: "http://v1", facts: *facts}, routing, ForRouting)
			does, says := describeActions(plan.registration.Actions), plan.result.Message
			if does != test.does || !strings.Contains(says, test.says) || (says == "") != (test.says == "") {
				t.Errorf("it does %q and says %q, want %q and %q", does, says, test.does, test.says)
			}
		})
	}
}

func TestRestoringSettingsKeepsItsProgress(t *testing.T) {
	v := version("v1", servingSince(time.Second))
	for i := range restoreBatch + 1 {
		entry := &v.Record.Spec.Registrations[0]
		entry.SavedSettings = append(entry.SavedSettings, settings{Service: fmt.Sprint("S", i)})
	}
	for round, want := range []int{restoreBatch, 1, 0} {
		var actions action.List
		if v, actions = restoreSettings(observe(v), v); len(actions) != want {
			t.Errorf("round %d restores %d services, want %d", round, len(actions), want)
		}
	}
}
