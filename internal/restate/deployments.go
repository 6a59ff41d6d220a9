package restate

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// Deployment is an endpoint that Restate knows.
type Deployment struct {
	ID  string
	URL string
	// Services are what it offers, whether or not Restate routes them to it, in order.
	Services []string
}

// Routing is what Restate knows, and where it sends new invocations.
type Routing struct {
	// Deployments are by id.
	Deployments map[string]Deployment
	// Latest is the deployment id of each service.
	Latest map[string]string
}

type deploymentReply struct {
	ID       string
	URI      string
	Services []struct{ Name string }
}

func (r deploymentReply) deployment() Deployment {
	deployment := Deployment{ID: r.ID, URL: r.URI}
	for _, service := range r.Services {
		deployment.Services = append(deployment.Services, service.Name)
	}
	slices.Sort(deployment.Services)
	return deployment
}

// Routing reads the routing, which scans no invocation.
func (c Client) Routing(ctx context.Context) (*Routing, error) {
	var routes struct {
		Services []struct {
			Name         string
			DeploymentID string `json:"deployment_id"`
		}
	}
	if err := c.call(ctx, request{method: http.MethodGet, resource: "services", timeout: readTimeout}, &routes); err != nil {
		return nil, err
	}
	var known struct{ Deployments []deploymentReply }
	if err := c.call(ctx, request{method: http.MethodGet, resource: "deployments", timeout: readTimeout}, &known); err != nil {
		return nil, err
	}
	if routes.Services == nil || known.Deployments == nil {
		return nil, &CallError{Call: "Reading the routing", Cause: errors.New("the reply is not Restate's")}
	}

	routing := &Routing{Deployments: map[string]Deployment{}, Latest: map[string]string{}}
	for _, service := range routes.Services {
		routing.Latest[service.Name] = service.DeploymentID
	}
	for _, reply := range known.Deployments {
		routing.Deployments[reply.ID] = reply.deployment()
	}
	return routing, nil
}

// Registration asks Restate to discover an endpoint.
type Registration struct {
	URL string `json:"uri"`
	// Force makes a known URL the latest again, under its id. It is always sent, because its
	// default differs between API versions.
	Force     bool  `json:"force"`
	Breaking  bool  `json:"breaking,omitempty"`
	UseHTTP11 *bool `json:"use_http_11,omitempty"`
}

// Register registers an endpoint. Success does not mean that Restate routes to it.
func (c Client) Register(ctx context.Context, registration Registration) (Deployment, error) {
	var reply deploymentReply
	err := c.call(ctx, request{method: http.MethodPost, resource: "deployments", timeout: writeTimeout, body: registration}, &reply)
	if err == nil && reply.ID == "" {
		err = &CallError{Call: "POST /deployments", Cause: errors.New("the reply has no id")}
	}
	return reply.deployment(), err
}

// Deregister removes a deployment for good. Restate does not check for running work.
func (c Client) Deregister(ctx context.Context, id string) error {
	return ignoreNotFound(c.call(ctx,
		request{method: http.MethodDelete, resource: "deployments", id: id, query: url.Values{"force": {"true"}}, timeout: writeTimeout}, nil))
}

type settings struct {
	Service                     string `json:"name,omitempty"`
	Public                      bool   `json:"public"`
	IdempotencyRetention        string `json:"idempotency_retention,omitempty"`
	WorkflowCompletionRetention string `json:"workflow_completion_retention,omitempty"`
	JournalRetention            string `json:"journal_retention,omitempty"`
	InactivityTimeout           string `json:"inactivity_timeout,omitempty"`
	AbortTimeout                string `json:"abort_timeout,omitempty"`
}

// Settings reads the settings of a service.
func (c Client) Settings(ctx context.Context, service string) (v1alpha1.ServiceSettings, error) {
	var reply settings
	err := c.call(ctx, request{method: http.MethodGet, resource: "services", id: service, timeout: readTimeout}, &reply)
	return v1alpha1.ServiceSettings(reply), err
}

// RestoreSettings gives a service the settings that it had. It never makes a private service public,
// because the code that now serves it may be what declares it private.
func (c Client) RestoreSettings(ctx context.Context, saved v1alpha1.ServiceSettings) error {
	patch := func(values settings) error {
		change := struct {
			settings
			Public *bool `json:"public,omitempty"`
		}{settings: values}
		if !saved.Public {
			change.Public = new(false)
		}
		return ignoreNotFound(c.call(ctx,
			request{method: http.MethodPatch, resource: "services", id: saved.Service, timeout: writeTimeout, body: change}, nil))
	}
	all := settings(saved)
	all.Service = ""
	if err := patch(all); !IsRefusal(err) {
		return err
	}
	// The service has another type now, to which not all of them apply.
	return patch(settings{})
}

func ignoreNotFound(err error) error {
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}
