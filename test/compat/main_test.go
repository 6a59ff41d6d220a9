//go:build linux

// Package compat tests that today's code still offers all that the last release offered to its users.
// Each check reads the released side from the release's checkout, and needs to know nothing of today's internals.
package compat

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

const (
	operator = "restate-operator"
	plugin   = "kubectl-restate"
)

func TestMain(m *testing.M) {
	crds := []string{
		bed.Path("crd"),
		bed.Path("docs", "examples", "webapp", "crd.yaml"),
		bed.Path("docs", "examples", "cachefleet", "crd.yaml"),
	}
	release.Main(m, crds, func(ctx context.Context) error { return Bed.InstallRBAC(ctx, "remote-operators") })
}

// offline starts a parallel test that needs no operator, and so no namespace.
func offline(t *testing.T) *World {
	t.Helper()
	release.Require(t)
	t.Parallel()
	return &World{T: t}
}

// set holds things that users can rely on, each under a name that a failure can show.
type set map[string]bool

// missingFrom returns what another set lacks, in order.
func (s set) missingFrom(other set) []string {
	names := slices.Sorted(maps.Keys(s))
	return slices.DeleteFunc(names, func(name string) bool { return other[name] })
}

// expectFound guards against a reader that finds nothing, with which a check could never fail.
func expectFound(w *World, found set, examples ...string) {
	w.Helper()
	for _, example := range examples {
		if !found[example] {
			w.Fatalf("%q was not found among %q.", example, slices.Sorted(maps.Keys(found)))
		}
	}
}

func expectNoneGone(w *World, gone []string) {
	w.Helper()
	if len(gone) > 0 {
		w.Errorf("Users of the last release rely on these, which are gone or changed:\n%s", strings.Join(gone, "\n"))
	}
}

// result is how a program ended.
type result struct {
	stdout, stderr string
	code           int
}

func run(w *World, program string, args ...string) result {
	w.Helper()
	var stdout, stderr bytes.Buffer
	command := Bed.Command(w.Context(), program, args...)
	command.Stdout = &stdout
	command.Stderr = &stderr
	err := command.Run()
	if command.ProcessState == nil {
		w.Fatal(err)
	}
	return result{stdout: stdout.String(), stderr: stderr.String(), code: command.ProcessState.ExitCode()}
}

// writeFile writes a file into a new temporary folder, and returns its path.
func writeFile(w *World, name, content string) string {
	w.Helper()
	path := filepath.Join(w.TempDir(), name)
	w.Must(os.WriteFile(path, []byte(content), 0o644))
	return path
}
