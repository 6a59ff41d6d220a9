//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// standIn is an admin API whose cost per registration does not grow. It has no invocations.
// Its replies are those of the real Restate about one sample, with other names and ids.
type standIn struct {
	sample struct{ id, registered, service, deployment, version string }

	mu sync.Mutex
	// deployments are by id, and latest is by service.
	deployments map[string]registration
	latest      map[string]registration
	count       int
}

type registration struct{ id, service, deploymentJSON, serviceJSON string }

const (
	sampleService = "sample"
	sampleURL     = "http://sample-0.default.svc.cluster.local:9080/"
)

// replaceAdminAPI makes the stand-in answer the operator.
func (r *restateServer) replaceAdminAPI(ctx context.Context) {
	fetch := func(method, path, body string) string {
		var reply json.RawMessage
		must(bed.FetchJSON(ctx, method, adminURL+path, body, &reply))
		return string(reply)
	}
	s := &standIn{deployments: map[string]registration{}, latest: map[string]registration{}}
	s.sample.registered = fetch(http.MethodPost, "/deployments", fmt.Sprintf(`{"uri":%q}`, sampleURL))
	s.sample.service, s.sample.version = fetch(http.MethodGet, "/services/"+sampleService, ""), fetch(http.MethodGet, "/version", "")
	var listed struct{ Deployments []json.RawMessage }
	var registered struct{ ID string }
	must(json.Unmarshal([]byte(fetch(http.MethodGet, "/deployments", "")), &listed))
	must(json.Unmarshal([]byte(s.sample.registered), &registered))
	s.sample.id, s.sample.deployment = registered.ID, string(listed.Deployments[0])

	routes := http.NewServeMux()
	routes.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s.sample.version) })
	routes.HandleFunc("GET /services", func(w http.ResponseWriter, _ *http.Request) {
		s.list(w, "services", s.latest, func(r registration) string { return r.serviceJSON })
	})
	routes.HandleFunc("GET /deployments", func(w http.ResponseWriter, _ *http.Request) {
		s.list(w, "deployments", s.deployments, func(r registration) string { return r.deploymentJSON })
	})
	routes.HandleFunc("POST /deployments", s.register)
	routes.HandleFunc("POST /query", s.scan)
	r.admin.Store(new(http.Handler(routes)))
}

func (s *standIn) list(w http.ResponseWriter, key string, all map[string]registration, item func(registration) string) {
	var items []string
	s.mu.Lock()
	for _, r := range all {
		items = append(items, item(r))
	}
	s.mu.Unlock()
	fmt.Fprintf(w, `{%q:[%s]}`, key, strings.Join(items, ","))
}

func (s *standIn) register(w http.ResponseWriter, request *http.Request) {
	var body struct{ URI string }
	must(json.NewDecoder(request.Body).Decode(&body))
	address, err := url.Parse(body.URI)
	must(err)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	r := registration{id: fmt.Sprintf("dp_%023d", s.count), service: serviceAt(address.Host)}
	renamed := strings.NewReplacer(sampleURL, body.URI, s.sample.id, r.id, sampleService, r.service,
		`"revision":1`, fmt.Sprintf(`"revision":%d`, s.count))
	r.deploymentJSON, r.serviceJSON = renamed.Replace(s.sample.deployment), renamed.Replace(s.sample.service)
	s.deployments[r.id], s.latest[r.service] = r, r
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, renamed.Replace(s.sample.registered))
}

func (s *standIn) scan(w http.ResponseWriter, _ *http.Request) {
	rows := []string{`{"kind":"answered"}`}
	s.mu.Lock()
	for id := range s.deployments {
		rows = append(rows, fmt.Sprintf(`{"kind":"known","deployment":%q,"n":1}`, id))
	}
	for service, r := range s.latest {
		rows = append(rows, fmt.Sprintf(`{"kind":"latest","deployment":%q,"service":%q,"n":1}`, r.id, service))
	}
	s.mu.Unlock()
	fmt.Fprintf(w, `{"rows":[%s]}`, strings.Join(rows, ","))
}
