package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// serviceSettings is v1alpha1.ServiceSettings under the names of the admin API.
type serviceSettings struct {
	Service                     string `json:"name,omitempty"`
	Public                      bool   `json:"public"`
	IdempotencyRetention        string `json:"idempotency_retention,omitempty"`
	WorkflowCompletionRetention string `json:"workflow_completion_retention,omitempty"`
	JournalRetention            string `json:"journal_retention,omitempty"`
	InactivityTimeout           string `json:"inactivity_timeout,omitempty"`
	AbortTimeout                string `json:"abort_timeout,omitempty"`
}

type serviceReply struct {
	serviceSettings
	DeploymentID string `json:"deployment_id"`
	Revision     int
	Handlers     []struct {
		Name   string
		Public bool
	}
}

func (r serviceReply) service() restate.Service {
	service := restate.Service{DeploymentID: r.DeploymentID, Settings: v1alpha1.ServiceSettings(r.serviceSettings)}
	for _, handler := range r.Handlers {
		service.Handlers = append(service.Handlers, handler.Name)
		if handler.Public && !r.Public {
			service.PublicHandlers = append(service.PublicHandlers, handler.Name)
		}
	}
	slices.Sort(service.Handlers)
	slices.Sort(service.PublicHandlers)
	return service
}

// Service reads a service.
func (c Client) Service(ctx context.Context, name string) (restate.Service, error) {
	var reply serviceReply
	err := c.call(ctx, request{method: http.MethodGet, resource: "services", id: name, timeout: readTimeout}, &reply)
	return reply.service(), err
}

// ChangeSettings gives a service some settings. It fails if Restate then has others, as it does for a retention
// that is above its limit.
func (w Writer) ChangeSettings(ctx context.Context, service string, values restate.Settings) error {
	change := settingsChange{serviceSettings: serviceSettings(values.Typed())}
	if _, isSet := values[restate.Public]; isSet {
		change.Public = &change.serviceSettings.Public
	}
	var reply serviceReply
	patch := request{method: http.MethodPatch, resource: "services", id: service, timeout: writeTimeout, body: change}
	if err := w.call(ctx, patch, &reply); err != nil {
		return err
	}
	inForce := restate.SettingsOf(reply.service().Settings)
	if overruled := values.Unlike(inForce); len(overruled) > 0 {
		return fmt.Errorf("it has accepted %s, but %w and keeps %s", overruled, restate.ErrOverruled, inForce.Only(overruled))
	}
	return nil
}

// settingsChange can leave out whether the service is public.
type settingsChange struct {
	serviceSettings
	Public *bool `json:"public,omitempty"`
}

// RestoreSettings gives a service the settings that are not empty. It never makes a private service
// public, because the code that now serves it may be what declares it private.
func (w Writer) RestoreSettings(ctx context.Context, saved v1alpha1.ServiceSettings) error {
	patch := func(values serviceSettings) error {
		change := settingsChange{serviceSettings: values}
		if !saved.Public {
			change.Public = new(false)
		}
		return ignoreNotFound(w.call(ctx, request{
			method: http.MethodPatch, resource: "services", id: saved.Service, timeout: writeTimeout, body: change,
		}, nil))
	}
	all := serviceSettings(saved)
	all.Service = ""
	err := patch(all)
	if !restate.IsRefusal(err) {
		return err
	}
	// Restate refuses settings that do not apply to the service's type, which may have changed since they were saved.
	// A private service must still be made private again.
	return patch(serviceSettings{})
}
