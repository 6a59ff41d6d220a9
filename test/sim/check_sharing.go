package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// sharingHistory is what the checks remember of lists and rules.
type sharingHistory struct {
	// isUsed is true once a commit has had a list or a rule, and changedAt is when the last one did.
	isUsed    bool
	changedAt time.Time
}

func lists(d *v1beta1.RestateDeployment, service string) bool {
	if d == nil || isGoing(d) {
		return false
	}
	_, isListed := d.Spec.ListedService(service)
	return isListed
}

func (w *world) ownsByNamespace(server *restatemodel.Server) bool {
	if cluster := w.cluster.stored(); server.Name == clusterName && cluster != nil {
		return cluster.Spec.Security.ServiceOwnership == meta.OwnedByNamespace
	}
	environment := kubemodel.Get[v1beta1.RestateCloudEnvironment](w.api, "", cloudName)
	return server == w.cloud && environment.Spec.ServiceOwnership == meta.OwnedByNamespace
}

// checkOwnership judges a registration that is about to take effect.
func (w *world) checkOwnership(server *restatemodel.Server, deployment restatemodel.Deployment) {
	v := w.versionAt(deployment.URL)
	d := v.app.stored()
	// Only the rules of the Restate that a spec names are looked at. A node that has only just started knows no holder.
	if d == nil || v.app.home(d) != server || recently(w.ledger.sharing.changedAt) || recently(w.lastFault()) {
		return
	}
	for service := range deployment.Services {
		holder := server.Schema.Latest(service)
		if holder == nil || time.Since(holder.RegisteredAt) < 3*time.Second || w.ledger.writtenOff[holder.ID] {
			continue
		}
		held := w.versionAt(holder.URL)
		owner := held.app.stored()
		if held.app == v.app || owner == nil || isGoing(owner) || recently(owner.CreationTimestamp.Time) {
			continue
		}
		ready, _ := w.readyVersion(owner)
		if lists(owner, service) || (w.ownsByNamespace(server) && ready == held) {
			w.failf(KeepsOwnership, "%s took %s from %s", v, service, held.app.name)
		}
	}
}

// hasClaimAgainst reports whether an app's registration is held back because another one owns a service.
func (a *app) hasClaimAgainst(d *v1beta1.RestateDeployment) bool {
	said := conditions.GetMessage(d, meta.ReadyCondition)
	for _, listed := range d.Status.Versions {
		said += listed.Warning
	}
	return a.ledger.sharing.isUsed && strings.Contains(said, "cannot have the service")
}

// silentClash complains of a version that is Ready, and has lost a service without saying to whom.
func (a *app) silentClash() string {
	d := a.active()
	if d == nil || !a.canRegister(d) {
		return ""
	}
	v, isReady := a.readyVersion(d)
	if !isReady {
		return ""
	}
	server := a.home(d)
	for _, deployment := range v.routedDeployments(server) {
		for service := range deployment.Services {
			taker := a.versionAt(server.Schema.Latest(service).URL).app
			isTold := slices.ContainsFunc(d.Status.Services, func(s v1beta1.ServiceStatus) bool { return s.Name == service && s.TakenBy != "" })
			if taker != a && !isTold {
				return fmt.Sprintf("%s has lost %s to %s, and its status does not say so", a.name, service, taker.name)
			}
		}
	}
	return ""
}

// notInForce complains of a Ready object whose spec.services Restate does not follow.
func (a *app) notInForce() string {
	d := a.active()
	if d == nil || isGoing(d) || !kube.IsReady(d) || !a.canRegister(d) {
		return ""
	}
	server := a.home(d)
	for _, listed := range d.Spec.Services {
		latest := server.Schema.Latest(listed.Name)
		if latest == nil || a.versionAt(latest.URL).app != a {
			return fmt.Sprintf("%s is Ready, and does not serve %s", a.name, listed.Name)
		}
		settings := latest.Services[listed.Name].Settings
		retention := string(listed.JournalRetention)
		if (listed.Public != nil && *listed.Public != settings.Public) || (retention != "" && retention != settings.JournalRetention) {
			return fmt.Sprintf("%s is Ready, and %s has the settings %+v", a.name, listed.Name, settings)
		}
		for _, declared := range listed.Subscriptions {
			// A person may add another at any time. That is warned of, and left alone.
			made := slices.DeleteFunc(slices.Clone(server.Subscriptions), func(s restatemodel.Subscription) bool {
				return !isDeclaredAs(s, listed.Name, declared) || s.Options["client.id"] != declared.Options["client.id"]
			})
			own := slices.DeleteFunc(slices.Clone(made), func(s restatemodel.Subscription) bool { return a.ledger.writtenOff[s.ID] })
			if len(made) == 0 || len(own) > 1 {
				return fmt.Sprintf("%s is Ready, and %s/%s has the subscriptions %+v", a.name, listed.Name, declared.Handler, made)
			}
		}
	}
	return ""
}

func isDeclaredAs(s restatemodel.Subscription, service string, declared v1beta1.Subscription) bool {
	return s.Source == "kafka://"+declared.Cluster+"/"+declared.Topic && s.Sink == "service://"+service+"/"+declared.Handler
}

// Subscribed implements restatemodel.World. A second subscription in the same group repeats no record, and notInForce
// sees to it that it goes.
func (w *world) Subscribed(server *restatemodel.Server, made restatemodel.Subscription) {
	delete(w.ledger.writtenOff, made.ID)
	for _, other := range server.Subscriptions {
		isTwin := other.Source == made.Source && other.Sink == made.Sink && other.Group() != made.Group()
		// An admin node may not show what a person has only just made.
		if isTwin && !recently(w.lastFault()) && time.Since(w.ledger.lastEvent) > 3*time.Second {
			w.failf(SubscribesOnce, "%s and %s both feed %s, in other groups", made.ID, other.ID, made.Sink)
		}
	}
	if made.Group() == "" {
		w.failf(SubscribesOnce, "%s has no group", made.ID)
	}
}

// Unsubscribing implements restatemodel.World.
func (w *world) Unsubscribing(_ *restatemodel.Server, ended restatemodel.Subscription) {
	if ended.Source == byHandOnly {
		w.failf(SubscribesOnce, "the operator ended %s, which Git has never declared", ended.ID)
	}
}

// writeOffSubscriptions notes that the operator may no longer know which subscriptions are its own.
func (w *world) writeOffSubscriptions() {
	for _, server := range w.restates() {
		for _, subscription := range server.Subscriptions {
			w.ledger.writtenOff[subscription.ID] = true
		}
	}
}

// leftSubscription complains of one that the operator has made, and that no spec declares.
func (w *world) leftSubscription() string {
	for _, server := range w.restates() {
		for _, s := range server.Subscriptions {
			isDeclared := slices.ContainsFunc(w.apps, func(a *app) bool {
				d := a.stored()
				return d != nil && a.home(d) == server && slices.ContainsFunc(d.Spec.Services, func(listed v1beta1.Service) bool {
					return slices.ContainsFunc(listed.Subscriptions, func(declared v1beta1.Subscription) bool { return isDeclaredAs(s, listed.Name, declared) })
				})
			})
			if !isDeclared && !w.ledger.writtenOff[s.ID] {
				return fmt.Sprintf("%s still has %s, the subscription of %s", server.Name, s.ID, s.Sink)
			}
		}
	}
	return ""
}
