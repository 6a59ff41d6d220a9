package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// The topics that Git subscribes to, and that only a person does.
const (
	orders     = "kafka://main/orders"
	byHandOnly = "kafka://main/returns"
)

// entries are what a commit puts into an entry of spec.services, besides its name.
var entries = []string{
	"", "public: false", "public: false, journalRetention: 3d", "journalRetention: 5d",
	"subscriptions: [{cluster: main, topic: orders, handler: run}]",
	"subscriptions: [{cluster: main, topic: orders, handler: run}], public: false",
	"subscriptions: [{cluster: main, topic: orders, handler: run, options: {client.id: other}}]",
	"subscriptions: [{cluster: main, topic: orders, handler: spare}]",
	"subscriptions: [{cluster: main, topic: orders, handler: run}, {cluster: main, topic: orders, handler: spare, group: GROUP}]",
}

// sharingEvents are those of teams that list services, and of people who change the same things by hand.
func sharingEvents() []eventKind {
	return []eventKind{
		always(onApp(8, drawList)),
		onApp(2, fixed("commit no spec.services", func(a *app) { a.commitServices("null") })),
		{weight: 1, draw: func(d *dice) event {
			ownership := pick(d, meta.OwnedByNamespace, meta.OwnedByNamespace, meta.OwnedIfListed)
			return describe("commit serviceOwnership: %s", ownership).does(func(w *world) { w.setOwnership(ownership) })
		}},
		onApp(1, func(d *dice) (string, func(*app)) {
			source := pick(d, orders, byHandOnly)
			return "a person subscribes its service to " + source, func(a *app) { a.subscribeByHand(source) }
		}),
		{weight: 1, draw: func(*dice) event {
			return describe("a person ends a subscription").does((*world).unsubscribeByHand)
		}},
	}
}

func drawList(d *dice) (string, func(*app)) {
	whose, entry := pick(d, "its own", "its own", "its own", "both", "the first app's"), pick(d, entries...)
	return fmt.Sprintf("commit a list of %s services with {%s}", whose, entry), func(a *app) {
		services := map[string][]string{
			"its own": {a.service}, "both": {a.apps[0].service, a.apps[1].service}, "the first app's": {a.apps[0].service},
		}[whose]
		var listed []string
		for _, service := range services {
			listed = append(listed, fmt.Sprintf("{name: %s, %s}", service, strings.ReplaceAll(entry, "GROUP", service)))
		}
		a.commitServices("[" + strings.Join(listed, ", ") + "]")
	}
}

func (a *app) commitServices(list string) {
	a.ledger.sharing.isUsed, a.ledger.sharing.changedAt = true, time.Now()
	a.commit(setting("spec.services", list))
}

func (w *world) setOwnership(ownership meta.ServiceOwnership) {
	w.ledger.sharing.isUsed, w.ledger.sharing.changedAt = true, time.Now()
	if w.cluster.stored() != nil {
		w.cluster.commit(setting("spec.security.serviceOwnership", string(ownership)))
	}
	environment := kubemodel.Get[v1beta1.RestateCloudEnvironment](w.api, "", cloudName)
	// An admission policy may refuse it.
	_ = kubemodel.Update(w.api, environment, func(e *v1beta1.RestateCloudEnvironment) { e.Spec.ServiceOwnership = ownership })
}

func (a *app) subscribeByHand(source string) {
	for _, server := range a.restates() {
		group := fmt.Sprint("by-hand-", a.NextNumber())
		subscription := restatemodel.Subscription{
			Source: source, Sink: "service://" + a.service + "/run", Options: map[string]string{"group.id": group},
		}
		if server.Up() {
			made, _ := server.Subscribe(subscription)
			a.ledger.writtenOff[made.ID] = true
		}
	}
}

func (w *world) unsubscribeByHand() {
	for _, server := range w.restates() {
		if server.Up() && len(server.Subscriptions) > 0 {
			server.Unsubscribe(server.Subscriptions[0].ID)
		}
	}
}

// healSharing gives each app its own service with one subscription. A person ends those that are not the operator's.
func (a *app) healSharing() {
	if !a.ledger.sharing.isUsed {
		return
	}
	a.commitServices(fmt.Sprintf("[{name: %s, public: false, subscriptions: [{cluster: main, topic: orders, handler: run}]}]", a.service))
	for _, server := range a.restates() {
		for _, subscription := range server.Subscriptions {
			if a.ledger.writtenOff[subscription.ID] {
				server.Unsubscribe(subscription.ID)
			}
		}
	}
}
