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
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// Two tools cannot both find the cluster empty, so one run tests one of them.
var underArgoCD = flag.Bool("argocd", false, "test Argo CD in place of Flux")

// cureTimeout is the promise of how soon a commit is applied, whatever the one before it waits for.
const cureTimeout = 2 * time.Minute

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

// newOrigin returns a repository with a first commit, and the folder of a clone that can push to it.
func newOrigin(w *World, files map[string]string) (origin Repository, clone string) {
	w.Helper()
	origin, clone = w.NewRepository(), w.TempDir()
	origin.Commit(files)
	origin.Git("config", "receive.denyCurrentBranch", "updateInstead")
	origin.Git("clone", "--config=user.name=test", "--config=user.email=test@example.com", ".", clone)
	return origin, clone
}

// gettingStarted runs one of those pages in a clone. It leaves the shared cluster running.
func gettingStarted(w *World, page, clone string, variables ...string) {
	w.Helper()
	printed := w.RunScript(clone, w.Commands("getting-started/"+page, ""), append(variables, "IMAGE="+HelloImage)...)
	w.ContainsInOrder(printed, `"Hello, Ada"`, "new version", `"Welcome, Ada"`, "Draining", `"Hello, Ada"`)
}

// repeatedly calls step in the background, until stop is called.
func repeatedly(step func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, func(context.Context) { step() }, 200*time.Millisecond) })
	return func() {
		cancel()
		running.Wait()
	}
}
