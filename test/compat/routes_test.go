//go:build linux

package compat

import (
	"net/http"
	"strings"

	. "github.com/restate-gitops/restate-operator/test/harness"
)

func checkRoutes(w *World) {
	released, today := set{}, set{}
	for _, row := range manualTable(w, "HTTP") {
		route := quotedIn(row[0])[0]
		released[route] = true
		today[route] = isServed(w, strings.Replace(route, "NAME", "webapps", 1))
	}
	expectFound(w, released, "/", "/health", "/remote/NAME/health")
	expectNoneGone(w, released.missingFrom(today))

	// A handler for all paths would hide a route that is gone.
	w.Equal("whether an unknown route is served", isServed(w, "/unknown"), false)
}

// isServed accepts 503 too, with which a probe says that something is not healthy.
func isServed(w *World, path string) bool {
	w.Helper()
	status, _, err := Operator.Get(w.Context(), path)
	w.Must(err)
	return status == http.StatusOK || status == http.StatusServiceUnavailable
}
