//go:build linux

package compat

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// These checks share one operator and one Restate, since starting those takes longer than any of them.
func TestWithTodaysOperatorRunning(t *testing.T) {
	w := offline(t)
	w.StartOperator(bed.OperatorOptions{Server: refuseWebApps(w), Env: []string{"REMOTE_OPERATORS=true"}})
	// The first never starts, and the second runs.
	createRemoteOperator(w, "webapp", "webapps")
	createRemoteOperator(w, "cachefleet", "cachefleets")
	w.Must(StartShared(t.Context()))

	for name, check := range map[string]func(*World){
		"every route still answers":          checkRoutes,
		"every metric keeps its labels":      checkMetrics,
		"the plugin's JSON keeps its fields": checkPluginJSON,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(New(t))
		})
	}
}

// refuseWebApps returns the URL of an API server on which WebApps cannot be listed, so that one watch has errors.
func refuseWebApps(w *World) string {
	w.Helper()
	target, err := url.Parse(w.APIProxy().Options.Server)
	w.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(reply http.ResponseWriter, _ *http.Request, _ error) {
		reply.WriteHeader(http.StatusBadGateway)
	}
	return w.Serve(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/apis/platform.example.com/v1/webapps" {
			reply.WriteHeader(http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(reply, request)
	})).URL
}

// createRemoteOperator applies a RemoteOperator of the manual, with its roles and without its server.
func createRemoteOperator(w *World, example, namespace string) {
	w.Helper()
	roles := bed.Path("docs", "examples", example, "roles.yaml")
	manifest := bed.Path("docs", "examples", example, "operator.yaml")
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	_, err := Bed.Kubectl(w.Context(), "", "apply", "-f", roles, "-f", manifest)
	w.Must(err)
}
