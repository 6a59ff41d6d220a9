//go:build linux

package upgrade

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// registration is a deployment in Restate. Registering it again keeps its id and raises the revisions.
type registration struct {
	ID, URI  string
	Services []struct {
		Name     string
		Revision int
	}
}

// awaitRegistrations returns the registrations by the names of their versions, once all three nodes have the same.
// A node learns of a change a moment after the node that accepted it.
func awaitRegistrations(w *World) map[string]registration {
	w.Helper()
	var agreed map[string]registration
	w.Eventually(func() error {
		var err error
		agreed, err = readRegistrations(w, "restate-0")
		for _, node := range []string{"restate-1", "restate-2"} {
			own, ownErr := readRegistrations(w, node)
			err = errors.Join(err, ownErr, Differ("the registrations on "+node, own, agreed))
		}
		return err
	})
	return agreed
}

func readRegistrations(w *World, node string) (map[string]registration, error) {
	w.Helper()
	var reply struct{ Deployments []registration }
	admin := fmt.Sprintf("http://%s:9070", Get[corev1.Pod](w, node).Status.PodIP)
	if err := bed.FetchJSON(w.Context(), http.MethodGet, admin+"/deployments", "", &reply); err != nil {
		return nil, err
	}
	registrations := map[string]registration{}
	for _, deployment := range reply.Deployments {
		// A reply of another shape would decode to zeros, which are equal before and after.
		if len(deployment.Services) == 0 || deployment.Services[0].Revision == 0 {
			w.Fatalf("Restate gives no service revision for %s.", deployment.URI)
		}
		address, err := url.Parse(deployment.URI)
		w.Must(err)
		version, _, _ := strings.Cut(address.Host, ".")
		if other, found := registrations[version]; found {
			w.Fatalf("%s is registered twice, as %s and as %s.", version, other.URI, deployment.URI)
		}
		registrations[version] = deployment
	}
	return registrations, nil
}
