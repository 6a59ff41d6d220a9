// Package restatemodel is a model of Restate: its deployments and invocations behind the admin API, and
// the nodes of a cluster behind their node ports.
package restatemodel

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// Settings are a service's settings, by their names in the admin API.
type Settings struct {
	Public            bool   `json:"public"`
	JournalRetention  string `json:"journal_retention"`
	InactivityTimeout string `json:"inactivity_timeout"`
}

// DefaultSettings are those of a service whose code declares none.
var DefaultSettings = Settings{Public: true, JournalRetention: "1d", InactivityTimeout: "1m"}

// Code is what runs behind a URL.
type Code struct {
	Services []string
	// Handlers are those of each of its services.
	Handlers []string
	// Type is that of all its services. A version with another type is a breaking change.
	Type     string
	Settings Settings
	// Throws makes every attempt fail.
	Throws bool
	// Dialect names the steps that it writes into a journal. Only code of the same dialect can replay that.
	Dialect string
}

// Revision is a service as one deployment offers it.
type Revision struct {
	Number   int
	Type     string
	Handlers []string
	// Settings are those in effect, and Declared those that the code asks for.
	Settings, Declared Settings
}

// Deployment is a registered endpoint.
type Deployment struct {
	ID, URL      string
	RegisteredAt time.Time
	Services     map[string]Revision
}

// Schema holds the deployments, oldest first. It never changes, so an admin node can lag behind with an old one.
type Schema []Deployment

// Latest returns the deployment that gets a service's new invocations, or nil.
func (s Schema) Latest(service string) *Deployment {
	var latest *Deployment
	for i, deployment := range s {
		revision, offered := deployment.Services[service]
		if offered && (latest == nil || revision.Number > latest.Services[service].Number) {
			latest = &s[i]
		}
	}
	return latest
}

// ByID returns a deployment, or nil.
func (s Schema) ByID(id string) *Deployment {
	if at := slices.IndexFunc(s, func(d Deployment) bool { return d.ID == id }); at >= 0 {
		return &s[at]
	}
	return nil
}

// Services returns the names of all services.
func (s Schema) Services() []string {
	var names []string
	for _, deployment := range s {
		names = slices.AppendSeq(names, maps.Keys(deployment.Services))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Serves returns the services whose new invocations a deployment gets.
func (s Schema) Serves(id string) []string {
	return slices.DeleteFunc(s.Services(), func(service string) bool { return s.Latest(service).ID != id })
}

func (s Schema) without(id string) Schema {
	return slices.DeleteFunc(slices.Clone(s), func(d Deployment) bool { return d.ID == id })
}

// Data is what a Restate stores, and what a backup of it holds.
type Data struct {
	Schema      Schema
	Invocations []Invocation
	// Subscriptions never change either.
	Subscriptions []Subscription
}

// Copy returns a backup.
func (d Data) Copy() Data {
	d.Invocations = slices.Clone(d.Invocations)
	return d
}

// World is what a Restate needs of the simulation around it.
type World interface {
	// Reach returns the code that answers at a URL, or false if nothing does.
	Reach(url string) (Code, bool)
	// NextNumber gives ids that are unique across all Restates.
	NextNumber() int
	// Registering and Deregistering are called just before a change takes effect.
	Registering(server *Server, deployment Deployment, forced bool)
	Deregistering(server *Server, deployment Deployment)
	// Subscribed and Unsubscribing are called for the operator's requests.
	Subscribed(server *Server, made Subscription)
	Unsubscribing(server *Server, ended Subscription)
}

// Server is one Restate, of any number of nodes.
type Server struct {
	Data
	Name   string
	Engine *engine.Engine
	World  World

	// While these last, the admin API refuses connections, hangs, answers from before the last write,
	// or answers as a node does that has only just started.
	Away, Hangs, Lags, Blank engine.Window

	// IgnoresSubscriptionIDs is true of Restate before 1.8.1.
	IgnoresSubscriptionIDs bool

	// WrittenAt is when the schema or a subscription last changed, and previous has those from before.
	WrittenAt time.Time
	previous  Data
	// cluster is nil for a Restate that runs outside Kubernetes.
	cluster *Cluster
}

// Up reports whether the Restate runs invocations, and can say which there are.
func (s *Server) Up() bool {
	return !s.Away.IsOpen() && !s.Hangs.IsOpen() && (s.cluster == nil || s.cluster.Serves())
}

// Restore replaces the data, as a wipe or a restore from a backup does.
func (s *Server) Restore(data Data) {
	s.Data, s.previous = data.Copy(), data
}

func (s *Server) write(schema Schema) {
	s.previous, s.Schema, s.WrittenAt = s.Data, schema, time.Now()
}

// register follows Restate: a known URL changes only by force, which makes it the latest and resets its settings.
func (s *Server) register(url string, force, breaking, dryRun bool) (Deployment, *refusal) {
	code, reachable := s.World.Reach(url)
	if !reachable {
		return Deployment{}, refuse(500, "[META0003] cannot reach %s", url)
	}
	deployment := Deployment{URL: url, RegisteredAt: time.Now(), Services: map[string]Revision{}}
	known := slices.IndexFunc(s.Schema, func(d Deployment) bool { return d.URL == url })
	switch {
	case known < 0:
		deployment.ID = fmt.Sprintf("dp_%04d", s.World.NextNumber())
	case force:
		deployment.ID = s.Schema[known].ID
	default:
		return s.Schema[known], nil
	}

	for _, service := range code.Services {
		previous := Revision{Type: code.Type}
		if latest := s.Schema.Latest(service); latest != nil {
			previous = latest.Services[service]
		}
		if previous.Type != code.Type && !force && !breaking {
			return Deployment{}, refuse(409, "[META0006] the type of %s has changed", service)
		}
		deployment.Services[service] = Revision{
			Number: previous.Number + 1, Type: code.Type, Handlers: code.Handlers, Settings: code.Settings, Declared: code.Settings,
		}
	}
	if dryRun {
		return deployment, nil
	}
	s.World.Registering(s, deployment, known >= 0)
	s.write(append(s.Schema.without(deployment.ID), deployment))
	return deployment, nil
}

func (s *Server) deregister(id string) bool {
	deployment := s.Schema.ByID(id)
	if deployment == nil {
		return false
	}
	s.World.Deregistering(s, *deployment)
	s.write(s.Schema.without(id))
	return true
}

// ChangeSettings changes those of a service's latest revision. It reports false if there is no such service.
func (s *Server) ChangeSettings(service string, change func(*Settings)) bool {
	latest := s.Schema.Latest(service)
	if latest == nil {
		return false
	}
	schema := slices.Clone(s.Schema)
	deployment := schema.ByID(latest.ID)
	deployment.Services = maps.Clone(deployment.Services)
	revision := deployment.Services[service]
	change(&revision.Settings)
	deployment.Services[service] = revision
	s.write(schema)
	return true
}
