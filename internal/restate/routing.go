// Package restate has the types that describe a Restate server's state. It makes no calls, so packages that only
// make decisions may import it. The clients are in admin and node.
package restate

import "github.com/restate-gitops/restate-operator/api/v1alpha1"

// Deployment is an endpoint that Restate knows.
type Deployment struct {
	ID  string
	URL string
	// Services are the sorted names of the services that it offers, whether or not Restate routes them to it.
	Services []string
}

// Routing is what Restate knows, and where it sends new invocations.
type Routing struct {
	// Version is that of the node that has answered.
	Version Version
	// Deployments are by id.
	Deployments map[string]Deployment
	// Latest is the deployment id of each service.
	Latest map[string]string
	// Previous is, for each service that several deployments offer, the id of the one that it was routed to before.
	Previous map[string]string
	// Services are by name.
	Services map[string]Service
	// IngressHost is the host at which the node that has answered says that it takes calls.
	IngressHost string

	// Subscriptions are sorted by id. They are read only while some object asks for them, and a failure of that read
	// is kept apart, since most objects do not depend on it.
	Subscriptions    []v1alpha1.Subscription
	SubscriptionsErr error
}

// RouteTo returns the route of a service to a deployment. The id may be empty.
func (r *Routing) RouteTo(service, id string) Route {
	return Route{Service: service, ID: id, URL: r.Deployments[id].URL}
}

// Registration asks Restate to discover an endpoint.
type Registration struct {
	URL string `json:"uri"`
	// Force makes a known URL the latest again, under its id. It is always sent, because its
	// default differs between API versions.
	Force     bool  `json:"force"`
	Breaking  bool  `json:"breaking,omitempty"`
	UseHTTP11 *bool `json:"use_http_11,omitempty"`
	// DryRun makes Restate answer as it would, and change nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// Registered is Restate's answer to a Registration.
type Registered struct {
	Deployment
	// Declared are the settings that the code of each service asks for. They are nil if Restate knew the
	// URL and changed nothing, because it then answers with the settings that are in effect.
	Declared []v1alpha1.ServiceSettings
	// Handlers are by service.
	Handlers map[string][]string
}

// Service is a service as it is now.
type Service struct {
	// DeploymentID names the deployment that gets its new invocations.
	DeploymentID string
	// Settings are those in effect. Restate does not say which of them a person has changed.
	Settings v1alpha1.ServiceSettings
	// Handlers are sorted. PublicHandlers are those of a private service that the ingress accepts calls to all the same.
	Handlers, PublicHandlers []string
}
