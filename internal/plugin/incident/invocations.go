// Package incident holds the rules of the commands that look at running work, and act on it.
package incident

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// States are those that an unfinished invocation can have.
var States = []string{
	restate.Scheduled, restate.Queued, restate.Ready, restate.Running, restate.BackingOff, restate.Suspended,
	restate.Paused,
}

// Invocation is an unfinished invocation that holds a version.
type Invocation struct {
	ID           string    `json:"id"`
	Version      string    `json:"version"`
	DeploymentID string    `json:"deploymentId"`
	Target       string    `json:"target"`
	State        string    `json:"state"`
	Pinned       bool      `json:"pinned"`
	CreatedAt    time.Time `json:"createdAt"`
	LastError    string    `json:"lastError,omitempty"`

	service string
	server  *Server
}

// Server is one Restate, with what it routes where.
type Server struct {
	admin.Writer
	routing *restate.Routing
}

// Selection narrows a deployment's invocations. An empty field selects all.
type Selection struct {
	Version string
	// Target is SERVICE or SERVICE/HANDLER.
	Target      string
	States, IDs []string
}

// IsEmpty reports whether it selects every invocation.
func (s Selection) IsEmpty() bool {
	return s.Version == "" && s.Target == "" && len(s.States)+len(s.IDs) == 0
}

// narrow returns the selected ones of a deployment's records. It refuses a selection that has a mistake.
func (s Selection) narrow(records []*v1alpha1.RestateVersion) ([]*v1alpha1.RestateVersion, error) {
	for _, state := range s.States {
		if !slices.Contains(States, state) {
			return nil, fmt.Errorf("%q is no state. The states are %s", state, strings.Join(States, ", "))
		}
	}
	if s.Version == "" {
		return records, nil
	}
	only, err := FindVersion(records, s.Version)
	return []*v1alpha1.RestateVersion{only}, err
}

func (s Selection) matches(holder restate.Holder) bool {
	// Restate 1.8 reports most invocations that back off as ready.
	backsOff := holder.Status == restate.Ready && holder.Error != "" && slices.Contains(s.States, restate.BackingOff)
	return (len(s.States) == 0 || slices.Contains(s.States, holder.Status) || backsOff) &&
		(len(s.IDs) == 0 || slices.Contains(s.IDs, holder.ID)) &&
		(s.Target == "" || s.Target == holder.Service || s.Target == holder.Service+"/"+holder.Handler)
}

// FindVersion returns the record that has a name, or a deployment id.
func FindVersion(records []*v1alpha1.RestateVersion, name string) (*v1alpha1.RestateVersion, error) {
	var names []string
	for _, record := range records {
		hasID := func(entry v1alpha1.Registration) bool { return entry.DeploymentID == name }
		if record.Name == name || slices.ContainsFunc(record.Spec.Registrations, hasID) {
			return record, nil
		}
		names = append(names, record.Name)
	}
	return nil, fmt.Errorf("there is no version %s. The versions are %s", name, strings.Join(names, ", "))
}

// NamedOrServing is FindVersion, but an empty name stands for the version that Restate routes to.
func NamedOrServing(records []*v1alpha1.RestateVersion, name string) (*v1alpha1.RestateVersion, error) {
	if name != "" {
		return FindVersion(records, name)
	}
	for _, record := range records {
		if record.Status.State == v1beta1.VersionLatest {
			return record, nil
		}
	}
	return nil, errors.New("no version serves, so name one. kubectl restate history lists them")
}

// Lister finds the invocations of a deployment's versions.
type Lister struct {
	// Connect reaches the Restate that an endpoint names.
	Connect func(context.Context, v1beta1.Endpoint) (admin.Client, error)
	servers map[string]*Server
}

func (l *Lister) server(ctx context.Context, endpoint v1beta1.Endpoint) (*Server, error) {
	name := urls.Describe(endpoint)
	if server := l.servers[name]; server != nil {
		return server, nil
	}
	client, err := l.Connect(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	routing, err := client.Routing(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if l.servers == nil {
		l.servers = map[string]*Server{}
	}
	l.servers[name] = &Server{Writer: admin.Writer{Client: client}, routing: routing}
	return l.servers[name], nil
}

// List returns the selected invocations, by version and oldest first. unknown names the versions whose Restate does
// not know them, so that an empty list of theirs proves nothing.
func (l *Lister) List(
	ctx context.Context, records []*v1alpha1.RestateVersion, selection Selection,
) (all []Invocation, unknown []string, err error) {
	if records, err = selection.narrow(records); err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		for _, entry := range record.Spec.Registrations {
			if entry.DeploymentID == "" {
				continue
			}
			server, err := l.server(ctx, entry.Endpoint)
			if err != nil {
				return nil, nil, err
			}
			if _, isKnown := server.routing.Deployments[entry.DeploymentID]; !isKnown {
				unknown = append(unknown, record.Name)
			}
			found, err := server.holders(ctx, record.Name, entry.DeploymentID, selection)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", urls.Describe(entry.Endpoint), err)
			}
			all = append(all, found...)
		}
	}
	return all, unknown, nil
}

func (s *Server) holders(ctx context.Context, version, id string, selection Selection) (found []Invocation, _ error) {
	var services []string
	for service, latest := range s.routing.Latest {
		if latest == id {
			services = append(services, service)
		}
	}
	for after, hasMore := "", true; hasMore; {
		page, err := s.Holders(ctx, id, services, after)
		if err != nil {
			return nil, err
		}
		for _, holder := range page {
			after = holder.ID
			if selection.matches(holder) {
				// What follows the first line is a stack trace.
				lastError, _, _ := strings.Cut(holder.Error, "\n")
				found = append(found, Invocation{
					ID: holder.ID, Version: version, DeploymentID: id, Target: holder.Target, State: holder.Status,
					Pinned: holder.Pinned, CreatedAt: holder.Created, LastError: lastError, service: holder.Service, server: s,
				})
			}
		}
		hasMore = len(page) == admin.PageSize
	}
	slices.SortFunc(found, func(a, b Invocation) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return found, nil
}

// VersionName resolves a deployment id that status lists. An empty name stands for the version that the spec describes.
func VersionName(status v1beta1.RestateDeploymentStatus, nameOrID string) string {
	if nameOrID == "" {
		return SpecVersion(status)
	}
	for _, listed := range status.Versions {
		if listed.DeploymentID == nameOrID {
			return listed.Name
		}
	}
	return nameOrID
}
