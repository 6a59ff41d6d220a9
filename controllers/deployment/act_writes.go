package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
)

// dryRun changes nothing. It takes a turn all the same, because it can hang for as long as a registration.
func (a actor) dryRun(ctx context.Context, writer admin.Writer, register rollout.Register) (shows, error) {
	offered, err := writer.Register(ctx, register.Request)
	if err == nil {
		offer := rollout.Offer{Registered: offered, At: time.Now(), Generation: a.request.Object.Generation}
		a.memory.keepOffer(register.Version, offer)
	}
	return nil, err
}

// registerInTurn sends nothing if someone else has registered one of the services since the decision.
func (a actor) registerInTurn(ctx context.Context, register rollout.Register) error {
	isOvertaken := false
	err := a.write(register.Server, register, func(writer admin.Writer) (_ shows, err error) {
		if register.Request.DryRun {
			return a.dryRun(ctx, writer, register)
		}
		if isOvertaken, err = routesElsewhere(ctx, writer, register.IfRoutedTo); isOvertaken || err != nil {
			return nil, err
		}
		return a.register(ctx, writer, register)
	})
	if isOvertaken {
		return action.ErrInvalidated
	}
	return err
}

// routesElsewhere reports whether Restate routes a service to another deployment id than is expected for it.
func routesElsewhere(ctx context.Context, writer admin.Writer, expected map[string]string) (bool, error) {
	if len(expected) == 0 {
		return false, nil
	}
	services, err := writer.Services(ctx)
	if err != nil {
		return false, err
	}
	for service, id := range expected {
		if services[service].DeploymentID != id {
			return true, nil
		}
	}
	return false, nil
}

func (a actor) register(ctx context.Context, writer admin.Writer, register rollout.Register) (shows, error) {
	registered, err := writer.Register(ctx, register.Request)
	if err != nil {
		return nil, err
	}
	a.memory.keepReceipt(register.Version, rollout.Receipt{Registered: registered, Superseded: register.Superseded})

	// The pods may have offered other services to the dry run.
	settings := slices.DeleteFunc(slices.Clone(register.Settings), func(values v1alpha1.SettingValues) bool {
		return !slices.Contains(registered.Services, values.Service)
	})
	showsSettings, err := changeSettings(ctx, writer, settings)
	if err != nil {
		// The registration has succeeded. The next reconcile finds that the settings differ, and reports its own attempt.
		log.FromContext(ctx).V(1).Info("The settings are not applied yet", "cause", err.Error())
	}
	return func(routing *restate.Routing) bool {
		_, known := routing.Deployments[registered.ID]
		routedElsewhere := func(service string) bool { return routing.Latest[service] != registered.ID }
		return known && !slices.ContainsFunc(registered.Services, routedElsewhere) && showsSettings(routing)
	}, nil
}

func deregister(ctx context.Context, writer admin.Writer, id string) (shows, error) {
	isGone := func(routing *restate.Routing) bool {
		_, known := routing.Deployments[id]
		return !known
	}
	return isGone, writer.Deregister(ctx, id)
}

// changeSettings goes on after a refusal, and returns the first failure. An answer must show the other changes.
func changeSettings(ctx context.Context, writer admin.Writer, all []v1alpha1.SettingValues) (shows, error) {
	var first error
	var changed []v1alpha1.SettingValues
	for _, change := range all {
		err := writer.ChangeSettings(ctx, change.Service, change.Values)
		if err == nil {
			changed = append(changed, change)
			continue
		}
		values := restate.Settings(change.Values)
		first = cmp.Or(first, fmt.Errorf("giving %s the settings {%s}: %w", change.Service, values, err))
		if !restate.IsRefusal(err) {
			break
		}
	}
	return func(routing *restate.Routing) bool {
		return !slices.ContainsFunc(changed, func(change v1alpha1.SettingValues) bool {
			inForce := restate.SettingsOf(routing.Services[change.Service].Settings)
			return len(restate.Settings(change.Values).Unlike(inForce)) > 0
		})
	}, first
}

// subscribe looks once more, since Restate before 1.8.1 would make a second subscription.
func subscribe(ctx context.Context, writer admin.Writer, wanted v1alpha1.Subscription) (shows, error) {
	existing, err := writer.Subscriptions(ctx)
	if err == nil && !subscriptions.Contains(existing, wanted) {
		err = writer.Subscribe(ctx, wanted)
	}
	return func(routing *restate.Routing) bool { return subscriptions.Contains(routing.Subscriptions, wanted) }, err
}

func unsubscribe(ctx context.Context, writer admin.Writer, id string) (shows, error) {
	isGone := func(routing *restate.Routing) bool {
		return !slices.ContainsFunc(routing.Subscriptions, func(s v1alpha1.Subscription) bool { return s.ID == id })
	}
	return isGone, writer.Unsubscribe(ctx, id)
}
