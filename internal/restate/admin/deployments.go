package admin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

type deploymentReply struct {
	ID       string
	URI      string
	Services []serviceReply
}

func (r deploymentReply) deployment() restate.Deployment {
	deployment := restate.Deployment{ID: r.ID, URL: r.URI}
	for _, service := range r.Services {
		deployment.Services = append(deployment.Services, service.Service)
	}
	slices.Sort(deployment.Services)
	return deployment
}

// Services reads all services, by name.
func (c Client) Services(ctx context.Context) (map[string]restate.Service, error) {
	var reply struct{ Services []serviceReply }
	list := request{method: http.MethodGet, resource: "services", timeout: readTimeout}
	if err := c.call(ctx, list, &reply); err != nil {
		return nil, err
	}
	if reply.Services == nil {
		return nil, notRestate("Reading the routing")
	}
	services := make(map[string]restate.Service, len(reply.Services))
	for _, service := range reply.Services {
		services[service.Service] = service.service()
	}
	return services, nil
}

// Routing reads the services, the deployments and Restate's version.
// Unlike Scan, it reads no invocations, and so is cheap.
func (c Client) Routing(ctx context.Context) (*restate.Routing, error) {
	services, err := c.Services(ctx)
	if err != nil {
		return nil, err
	}
	var known struct{ Deployments []deploymentReply }
	getDeployments := request{method: http.MethodGet, resource: "deployments", timeout: readTimeout}
	if err := c.call(ctx, getDeployments, &known); err != nil {
		return nil, err
	}
	if known.Deployments == nil {
		return nil, notRestate("Reading the routing")
	}
	server, err := c.Server(ctx)
	if err != nil {
		return nil, err
	}

	routing := &restate.Routing{
		Version: server.Version, IngressHost: server.IngressHost, Services: services,
		Deployments: map[string]restate.Deployment{}, Latest: map[string]string{},
	}
	for name, service := range services {
		routing.Latest[name] = service.DeploymentID
	}
	for _, reply := range known.Deployments {
		routing.Deployments[reply.ID] = reply.deployment()
	}
	routing.Previous = previousRoutes(known.Deployments, routing.Latest)
	return routing, nil
}

// previousRoutes goes by revisions, since each registration gives each of its services a higher one.
func previousRoutes(deployments []deploymentReply, latest map[string]string) map[string]string {
	previous, revisions := map[string]string{}, map[string]int{}
	for _, deployment := range deployments {
		for _, service := range deployment.Services {
			if name := service.Service; deployment.ID != latest[name] && service.Revision > revisions[name] {
				previous[name], revisions[name] = deployment.ID, service.Revision
			}
		}
	}
	return previous
}

// Server reads what a node says of itself. It gives nothing if a proxy in between does not pass that path on.
func (c Client) Server(ctx context.Context) (restate.Server, error) {
	var reply struct {
		Version  restate.Version
		Ingress  string `json:"ingress_endpoint"`
		Features map[string]bool
	}
	err := c.call(ctx, request{method: http.MethodGet, resource: "version", timeout: readTimeout}, &reply)
	rejected, isRejected := errors.AsType[*restate.RejectedError](err)
	if isRejected && rejected.Status < http.StatusInternalServerError && rejected.Status != http.StatusTooManyRequests {
		return restate.Server{}, nil
	}
	// A release that always has virtual queues no longer lists them as a feature.
	hasQueues, isOptional := reply.Features["vqueues"]
	server := restate.Server{Version: reply.Version, EnforcesLimits: hasQueues || !isOptional}
	if ingress, err := url.Parse(reply.Ingress); err == nil {
		server.IngressHost = ingress.Hostname()
	}
	return server, err
}

// Register registers an endpoint. Success does not mean that Restate routes to it.
func (w Writer) Register(ctx context.Context, registration restate.Registration) (restate.Registered, error) {
	var reply deploymentReply
	post := request{method: http.MethodPost, resource: "deployments", timeout: registerTimeout, body: registration}
	status, err := w.callForStatus(ctx, post, &reply)
	if err == nil && reply.ID == "" {
		err = &restate.CallError{Call: "POST /deployments", Cause: errors.New("the reply has no id")}
	}
	registered := restate.Registered{Deployment: reply.deployment(), Handlers: map[string][]string{}}
	for _, offered := range reply.Services {
		service := offered.service()
		registered.Handlers[offered.Service] = service.Handlers
		if status == http.StatusCreated || registration.Force || registration.DryRun {
			registered.Declared = append(registered.Declared, service.Settings)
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
