package restatemodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// maxLag is how long after a write an admin node can still answer from before it.
const maxLag = 1500 * time.Millisecond

// Transport carries the operator's HTTP requests to the admin APIs.
type Transport struct {
	Link *engine.Link
	// Resolve returns the Restate at a host, or nil if nothing listens there.
	Resolve func(host string) *Server
}

// refusal is an answer with a status other than 2xx.
type refusal struct {
	status  int
	Message string `json:"message"`
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, Message: fmt.Sprintf(format, args...)}
}

// RoundTrip answers one request.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // It is in memory.
	}
	call := engine.Call{
		Server: request.URL.Hostname(), Name: request.Method + " " + request.URL.Path,
		Write: request.Method != http.MethodGet && request.URL.Path != "/query",
	}
	if request.URL.Path == "/query" {
		call.Name = queryName(body)
	}

	response := &http.Response{StatusCode: http.StatusOK, Request: request}
	err := t.Link.Call(request.Context(), call, func() error {
		s := t.Resolve(call.Server)
		switch {
		case s == nil || s.Away.IsOpen():
			return engine.ErrRefused
		case s.Hangs.IsOpen():
			return engine.ErrHangs
		}
		known := len(s.Schema)
		reply, refused := s.serve(request, body)
		if refused != nil {
			reply, response.StatusCode = refused, refused.status
		} else if len(s.Schema) > known {
			response.StatusCode = http.StatusCreated
		}
		if call.Write {
			s.Engine.Logf("    %s: %s %s %s -> %d", s.Name, call.Name, request.URL.RawQuery, body, response.StatusCode)
		}
		encoded, err := json.Marshal(reply)
		response.Body = io.NopCloser(bytes.NewReader(encoded))
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (s *Server) serve(request *http.Request, body []byte) (any, *refusal) {
	resource, rest, _ := strings.Cut(strings.Trim(request.URL.Path, "/"), "/")
	id, verb, _ := strings.Cut(rest, "/")
	if request.Method == http.MethodGet {
		return s.read(resource, id)
	}
	if !s.Up() {
		return nil, refuse(500, "a partition is unreachable")
	}

	switch request.Method + " " + resource {
	case "POST query":
		return s.query(body)
	case "POST deployments":
		return s.postDeployment(body)
	case "DELETE deployments":
		return found(s.deregister(id))
	case "PATCH services":
		// The operator's client wrote the body.
		if !s.ChangeSettings(id, func(settings *Settings) { _ = json.Unmarshal(body, settings) }) {
			return found(false)
		}
		return s.Schema.Latest(id).serviceReply(id), nil
	case "POST subscriptions":
		return s.postSubscription(body)
	case "DELETE subscriptions":
		return s.deleteSubscription(id)
	case "PATCH invocations":
		return s.patchInvocation(id, verb, request.URL.Query().Get("deployment"))
	}
	panic("the model of Restate lacks " + request.Method + " " + request.URL.Path)
}

func found(exists bool) (any, *refusal) {
	if !exists {
		return nil, refuse(404, "not found")
	}
	return struct{}{}, nil
}

// view returns the data as the admin node that takes this request has it.
func (s *Server) view() Data {
	switch {
	case s.Blank.IsOpen() && s.Engine.Chance(0.5, "blank "+s.Name):
		return Data{}
	case s.Lags.IsOpen() && time.Since(s.WrittenAt) < maxLag && s.Engine.Chance(0.7, "lag "+s.Name):
		return Data{Schema: s.previous.Schema, Subscriptions: s.previous.Subscriptions, Invocations: s.Invocations}
	}
	return s.Data
}

type serviceReply struct {
	Name         string         `json:"name"`
	DeploymentID string         `json:"deployment_id"`
	Revision     int            `json:"revision"`
	Handlers     []handlerReply `json:"handlers"`
	Settings
}

type handlerReply struct {
	Name string `json:"name"`
}

type deploymentReply struct {
	ID       string         `json:"id"`
	URI      string         `json:"uri"`
	Services []serviceReply `json:"services"`
}

func (d Deployment) reply() deploymentReply {
	reply := deploymentReply{ID: d.ID, URI: d.URL}
	for _, name := range slices.Sorted(maps.Keys(d.Services)) {
		reply.Services = append(reply.Services, d.serviceReply(name))
	}
	return reply
}

func (d Deployment) serviceReply(name string) serviceReply {
	revision := d.Services[name]
	reply := serviceReply{Name: name, DeploymentID: d.ID, Revision: revision.Number, Settings: revision.Settings}
	for _, handler := range revision.Handlers {
		reply.Handlers = append(reply.Handlers, handlerReply{Name: handler})
	}
	return reply
}

func (s *Server) read(resource, id string) (any, *refusal) {
	view := s.view()
	schema := view.Schema
	switch {
	case resource == "subscriptions":
		return map[string][]Subscription{"subscriptions": append([]Subscription{}, view.Subscriptions...)}, nil
	case resource == "version":
		return map[string]string{"version": "1.8.1"}, nil
	case resource == "deployments":
		deployments := []deploymentReply{}
		for _, deployment := range schema {
			deployments = append(deployments, deployment.reply())
		}
		return map[string][]deploymentReply{"deployments": deployments}, nil
	case id == "":
		services := []serviceReply{}
		for _, name := range schema.Services() {
			services = append(services, schema.Latest(name).serviceReply(name))
		}
		return map[string][]serviceReply{"services": services}, nil
	case schema.Latest(id) == nil:
		return found(false)
	}
	return schema.Latest(id).serviceReply(id), nil
}

func (s *Server) postDeployment(body []byte) (any, *refusal) {
	var request struct {
		URI             string
		Force, Breaking bool
		DryRun          bool `json:"dry_run"`
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, refuse(422, "%v", err)
	}
	deployment, refused := s.register(request.URI, request.Force, request.Breaking, request.DryRun)
	return deployment.reply(), refused
}

// patchInvocation follows Restate 1.7, which resumes an invocation that backs off only after a pause.
func (s *Server) patchInvocation(id, verb, deployment string) (any, *refusal) {
	at := slices.IndexFunc(s.Invocations, func(i Invocation) bool { return i.ID == id })
	if at < 0 {
		return found(false)
	}
	invocation := &s.Invocations[at]
	switch {
	case verb == "pause" && invocation.Status == BackingOff:
		invocation.Status = Paused
	case verb == "pause" && (invocation.Status == Suspended || invocation.Status == Paused):
	case verb == "resume" && s.Schema.ByID(deployment) == nil:
		return nil, refuse(400, "there is no deployment %s", deployment)
	case verb == "resume" && (invocation.Status == Suspended || invocation.Status == Paused):
		invocation.Resume(deployment)
	default:
		return nil, refuse(409, "the invocation is %s", invocation.Status)
	}
	return struct{}{}, nil
}
