package admin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

type deploymentReply struct {
	ID       string
	URI      string
	Services []serviceSettings
}

func (r deploymentReply) deployment() restate.Deployment {
	deployment := restate.Deployment{ID: r.ID, URL: r.URI}
	for _, service := range r.Services {
		deployment.Services = append(deployment.Services, service.Service)
	}
	slices.Sort(deployment.Services)
	return deployment
}

// Routing reads the services, the deployments and Restate's version.
// Unlike Scan, it reads no invocations, and so is cheap.
func (c Client) Routing(ctx context.Context) (*restate.Routing, error) {
	var routes struct {
		Services []struct {
			Name         string
			DeploymentID string `json:"deployment_id"`
		}
	}
	getServices := request{method: http.MethodGet, resource: "services", timeout: readTimeout}
	if err := c.call(ctx, getServices, &routes); err != nil {
		return nil, err
	}
	var known struct{ Deployments []deploymentReply }
	getDeployments := request{method: http.MethodGet, resource: "deployments", timeout: readTimeout}
	if err := c.call(ctx, getDeployments, &known); err != nil {
		return nil, err
	}
	if routes.Services == nil || known.Deployments == nil {
		return nil, &restate.CallError{Call: "Reading the routing", Cause: errors.New("the reply is not Restate's")}
	}

	version, err := c.version(ctx)
	if err != nil {
		return nil, err
	}

	routing := &restate.Routing{
		Version: version, Deployments: map[string]restate.Deployment{}, Latest: map[string]string{},
	}
	for _, service := range routes.Services {
		routing.Latest[service.Name] = service.DeploymentID
	}
	for _, reply := range known.Deployments {
		routing.Deployments[reply.ID] = reply.deployment()
	}
	return routing, nil
}

// version gives "" if a proxy in between does not pass that path on.
func (c Client) version(ctx context.Context) (restate.Version, error) {
	var reply struct{ Version restate.Version }
	err := c.call(ctx, request{method: http.MethodGet, resource: "version", timeout: readTimeout}, &reply)
	rejected, isRejected := errors.AsType[*restate.RejectedError](err)
	if isRejected && rejected.Status < http.StatusInternalServerError && rejected.Status != http.StatusTooManyRequests {
		return "", nil
	}
	return reply.Version, err
}

// Register registers an endpoint. Success does not mean that Restate routes to it.
func (w Writer) Register(ctx context.Context, registration restate.Registration) (restate.Registered, error) {
	var reply deploymentReply
	post := request{method: http.MethodPost, resource: "deployments", timeout: registerTimeout, body: registration}
	status, err := w.callForStatus(ctx, post, &reply)
	if err == nil && reply.ID == "" {
		err = &restate.CallError{Call: "POST /deployments", Cause: errors.New("the reply has no id")}
	}
	registered := restate.Registered{Deployment: reply.deployment()}
	if status == http.StatusCreated || registration.Force {
		for _, service := range reply.Services {
			registered.Declared = append(registered.Declared, v1alpha1.ServiceSettings(service))
		}
	}
	return registered, err
}

// Deregister removes a deployment for good. Restate does not check for running work.
func (w Writer) Deregister(ctx context.Context, id string) error {
	return ignoreNotFound(w.call(ctx, request{
		method: http.MethodDelete, resource: "deployments", id: id,
		query:   url.Values{"force": {"true"}},
		timeout: writeTimeout,
	}, nil))
}

func ignoreNotFound(err error) error {
	if restate.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}
