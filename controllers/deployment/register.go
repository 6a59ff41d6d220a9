package deployment

import (
	"context"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// register sends the current version to Restate. The observer then confirms it, and wakes the object.
func (p *pass) register(ctx context.Context, v *tracked, routing rollout.Routing) (outcome.Outcome, error) {
	home, spec, promote := p.home(ctx), p.Object.Spec.Restate, routing.Action == rollout.Promote
	request := restate.Registration{URL: v.url, Force: promote, Breaking: spec.AllowBreakingChanges, UseHTTP11: spec.UseHTTP11}
	if promote {
		// Only the very URL that Restate has keeps the id, and with it the pinned invocations.
		request.URL = v.home.URL
		if err := p.Confirm(ctx); err != nil {
			return outcome.Outcome{}, err
		}
	}

	var recordErr error
	err := p.write(home, "register "+v.name(), func() (observer.Shows, error) {
		if promote {
			settings, err := p.readSettings(ctx, v)
			if err != nil {
				return nil, err
			}
			if recordErr = p.saveSettings(ctx, v, settings); recordErr != nil {
				return nil, recordErr
			}
		}
		registered, err := home.client.Register(ctx, request)
		return func(routing *restate.Routing) bool {
			_, known := routing.Deployments[registered.ID]
			return known && !slices.ContainsFunc(registered.Services, func(service string) bool { return routing.Latest[service] != registered.ID })
		}, err
	})
	switch {
	case recordErr != nil:
		return outcome.Outcome{}, recordErr
	case restate.IsRefusal(err):
		refused := rollout.Explain(home.String(), err, p.Now)
		return outcome.Stall(meta.RegistrationRefused,
			"Restate refuses %s, and routes as before: %v. Change the service, or set spec.restate.allowBreakingChanges if that is meant",
			v.name(), err).Within(refused.After), nil
	case err != nil:
		return rollout.Explain(home.String(), err, p.Now), nil
	case promote:
		p.promotions.Store(p.Key, routing.Superseded)
		if failed, err := p.restoreSettings(ctx, true); failed.Objects() || err != nil {
			return failed, err
		}
	}
	return outcome.Defer(), nil
}

// write changes a Restate's routing. What this pass observed there is out of date afterwards.
func (p *pass) write(s *server, name string, write func() (observer.Shows, error)) error {
	return p.observers.Write(p.Key, s.client, name, func() (observer.Shows, error) {
		p.wroteRouting = true
		return write()
	})
}

// readSettings returns the settings that promoting a version will reset. Settings that were saved
// for an earlier attempt are kept, because that attempt may have reset them already.
func (p *pass) readSettings(ctx context.Context, v *tracked) ([]v1alpha1.ServiceSettings, error) {
	saved := v.record.Spec.Registrations[p.homeEntry(ctx, v)].SavedSettings
	if len(saved) > 0 {
		return saved, nil
	}
	for _, route := range v.home.Routes {
		settings, err := p.home(ctx).client.Settings(ctx, route.Service)
		if err != nil {
			return nil, err
		}
		saved = append(saved, settings)
	}
	return saved, nil
}

func (p *pass) saveSettings(ctx context.Context, v *tracked, settings []v1alpha1.ServiceSettings) error {
	at := p.homeEntry(ctx, v)
	return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Spec.Registrations[at].SavedSettings = settings })
}

// restoreSettings gives services back the settings that a promotion reset. The current version's
// wait until it is promoted. Another version's are left from a rollback that the spec moved on from.
func (p *pass) restoreSettings(ctx context.Context, promoted bool) (outcome.Outcome, error) {
	for _, v := range p.versions {
		for i, entry := range v.record.Spec.Registrations {
			if len(entry.SavedSettings) == 0 || (v == p.current && !promoted) || (v != p.current && !v.registrations[i].Routed) {
				continue
			}
			s := p.server(ctx, entry.Endpoint)
			if s.err != nil {
				continue
			}
			for _, settings := range entry.SavedSettings {
				if err := s.client.RestoreSettings(ctx, settings); err != nil {
					failed := rollout.Explain(s.String()+", restoring the settings of "+settings.Service, err, p.Now)
					failed.After = 0
					return failed, nil
				}
			}
			if err := p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Spec.Registrations[i].SavedSettings = nil }); err != nil {
				return outcome.Outcome{}, err
			}
		}
	}
	return outcome.Outcome{}, nil
}
