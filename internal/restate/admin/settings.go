package admin

import (
	"context"
	"net/http"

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

// Service reads a service.
func (c Client) Service(ctx context.Context, name string) (restate.Service, error) {
	var reply struct {
		serviceSettings
		DeploymentID string `json:"deployment_id"`
	}
	err := c.call(ctx, request{method: http.MethodGet, resource: "services", id: name, timeout: readTimeout}, &reply)
	settings := v1alpha1.ServiceSettings(reply.serviceSettings)
	return restate.Service{DeploymentID: reply.DeploymentID, Settings: settings}, err
}

// RestoreSettings gives a service the settings that are not empty. It never makes a private service
// public, because the code that now serves it may be what declares it private.
func (w Writer) RestoreSettings(ctx context.Context, saved v1alpha1.ServiceSettings) error {
	patch := func(values serviceSettings) error {
		change := struct {
			serviceSettings
			Public *bool `json:"public,omitempty"`
		}{serviceSettings: values}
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
