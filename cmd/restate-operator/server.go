package main

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/controllers/remote"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
)

// newServer serves the probes and metrics from the start, also while CRDs are missing.
func newServer(
	logger logr.Logger, address string, starter *preflight.Starter, shared *reconciler.Shared, directory *remote.Directory,
) *manager.Server {
	logged := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			logger.V(1).Info("HTTP request", "path", r.URL.Path, "from", r.RemoteAddr)
			next.ServeHTTP(w, r)
		})
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "healthy") })
	routes.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		pending, status := starter.Pending(), http.StatusOK
		if len(pending) > 0 {
			status = http.StatusServiceUnavailable
		}
		reply(w, status, struct {
			Ready   bool     `json:"ready"`
			Pending []string `json:"pendingControllers"`
		}{len(pending) == 0, pending})
	})
	routes.HandleFunc("GET /remote/{name}/health", func(w http.ResponseWriter, r *http.Request) {
		health := directory.Health(r.PathValue("name"))
		status := http.StatusOK
		if health == v1alpha1.Degraded || health == v1alpha1.HealthNotStarted {
			status = http.StatusServiceUnavailable
		}
		reply(w, status, health)
	})
	routes.Handle("GET /metrics", logged(promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{})))
	routes.Handle("GET /{$}", logged(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]time.Time{"last_event": shared.LastReconcile.Load().UTC()})
	})))

	const timeout = 5 * time.Second
	return &manager.Server{
		Name: "http", ShutdownTimeout: new(timeout),
		Server: &http.Server{Addr: address, Handler: routes, ReadHeaderTimeout: timeout},
	}
}

func reply(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		status = http.StatusInternalServerError
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // This fails only if the client has disconnected, and then nobody can be told.
}
