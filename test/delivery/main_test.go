//go:build linux

// Package delivery makes real commits to a git repository, which the real controllers of Flux and of Argo CD
// apply. Each tool first installs the operator into an empty cluster, from the shipped files.
package delivery

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// Two tools cannot both find the cluster empty, so one run tests one of them.
var underArgoCD = flag.Bool("argocd", false, "test Argo CD in place of Flux")

// cureTimeout is the promise of how soon a commit is applied, whatever the one before it waits for.
const cureTimeout = 2 * time.Minute

// installTimeout covers the four steps of a first sync.
const installTimeout = 4 * Timeout

func TestMain(m *testing.M) {
	Main(m, nil, func(context.Context) error { return nil })
}

// serve runs one of a tool's programs until stop is called or the test ends. A failed test shows the end of its log.
func serve(w *World, name, program string, env []string, args ...string) (stop func()) {
	w.Helper()
	log, err := os.Create(filepath.Join(w.TempDir(), name+".log"))
	w.Must(err)
	ctx, cancel := context.WithCancel(w.Context())
	command := Bed.Command(ctx, program, args...)
	command.Env, command.Stdout, command.Stderr = append(command.Env, env...), log, log
	w.Must(command.Start())
	stop = func() {
		cancel()
		_ = command.Wait() // It was killed.
	}
	w.Cleanup(func() {
		stop()
		if lines := strings.Split(w.ReadFile(log.Name()), "\n"); w.Failed() {
			w.Logf("The log of %s ends with:\n%s", name, strings.Join(lines[max(len(lines)-15, 0):], "\n"))
		}
	})
	return stop
}

// withShipped builds a kustomization that can name the shipped files under shipped/.
func withShipped(w *World, files map[string]string) []*unstructured.Unstructured {
	w.Helper()
	folder := w.WriteFiles(w.TempDir(), files)
	w.Must(os.CopyFS(filepath.Join(folder, "shipped"), os.DirFS(bed.Path("kustomize"))))
	return w.Objects(w.Output("kustomize", "build", folder))
}

// named returns the object with a name.
func named(w *World, objects []*unstructured.Unstructured, name string) *unstructured.Unstructured {
	w.Helper()
	for _, object := range objects {
		if object.GetName() == name {
			return object.DeepCopy()
		}
	}
	w.Fatal("there is no", name)
	return nil
}

// text returns a field of an object, or "".
func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// platformRepository holds the shared cluster and one deployment, where the shipped files look for them.
func platformRepository(s *Service) Repository {
	s.Helper()
	repository := s.NewRepository()
	repository.Commit(map[string]string{
		"restate/clusters/restate.yaml":    s.ReadFile(bed.Path("docs/examples/cluster.yaml")),
		"restate/deployments/greeter.yaml": s.YAML(s.Manifest()),
	})
	return repository
}
