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
	services := map[string]restate.Service{}
	err := list(ctx, c, "services", func(reply serviceReply) { services[reply.Service] = reply.service() })
	return services, err
}

// Routing reads the services, the deployments and Restate's version.
// Unlike Scan, it reads no invocations, and so is cheap.
func (c Client) Routing(ctx context.Context) (*restate.Routing, error) {
	services, err := c.Services(ctx)
	if err != nil {
		return nil, err
	}
	routing := &restate.Routing{
		Services: services, Deployments: map[string]restate.Deployment{},
		Latest: map[string]string{}, Previous: map[string]string{},
	}
	for name, service := range services {
		routing.Latest[name] = service.DeploymentID
	}
	// The previous route goes by revisions, since each registration gives each of its services a higher one.
	revisions := map[string]int{}
	err = list(ctx, c, "deployments", func(reply deploymentReply) {
		routing.Deployments[reply.ID] = reply.deployment()
		for _, service := range reply.Services {
			if name := service.Service; reply.ID != routing.Latest[name] && service.Revision > revisions[name] {
				routing.Previous[name], revisions[name] = reply.ID, service.Revision
			}
		}
	})
	if err != nil {
		return nil, err
	}
	server, err := c.Server(ctx)
	if err != nil {
		return nil, err
	}
	routing.Version, routing.IngressHost = server.Version, server.IngressHost
	return routing, nil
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
