//go:build linux

package compat

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

func TestTheGoAPIKeepsItsExportedNames(t *testing.T) {
	w := offline(t)
	expectNoneGone(w, breakingChanges(loadAPI(w, release.Path(), nil), loadAPI(w, bed.Path(), nil)))
}

func TestAChangedGoNameTypeOrValueCountsAsGone(t *testing.T) {
	w := offline(t)
	// The file is added to the last package to be compiled, so that this test compiles no other.
	withFile := func(source string) *apidiff.Module {
		path := release.Path("api", "v1alpha1", "probe.go")
		overlay := map[string][]byte{path: []byte("package v1alpha1\n" + source)}
		return loadAPI(w, release.Path(), overlay)
	}
	before := withFile(`
const ProbeReason = "Old"
type Probe struct{ Removed, Retyped int }
func (Probe) Method() {}`)
	after := withFile(`
const ProbeReason = "New"
type Probe struct{ Retyped string; Added []string }`)
	w.Equal("the changes", breakingChanges(before, after), []string{
		`./api/v1alpha1.Probe.Method: removed`,
		`./api/v1alpha1.Probe.Removed: removed`,
		`./api/v1alpha1.Probe.Retyped: changed from int to string`,
		`./api/v1alpha1.ProbeReason: value changed from "Old" to "New"`,
	})
}

// loadAPI reads the types of a checkout's packages under api/. The overlay holds further files, by path.
func loadAPI(w *World, checkout string, overlay map[string][]byte) *apidiff.Module {
	w.Helper()
	loaded, err := packages.Load(&packages.Config{
		Context: w.Context(),
		Mode:    packages.NeedName | packages.NeedTypes | packages.NeedModule,
		Dir:     checkout,
		// The programs were built without cgo, so these packages are compiled already.
		Env:     append(os.Environ(), "CGO_ENABLED=0"),
		Overlay: overlay,
	}, "./api/...")
	w.Must(err)
	if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		w.Fatalf("The packages under api/ in %s could not be loaded.", checkout)
	}
	module := &apidiff.Module{Path: loaded[0].Module.Path}
	for _, pkg := range loaded {
		module.Packages = append(module.Packages, pkg.Types)
	}
	return module
}

func breakingChanges(released, today *apidiff.Module) []string {
	var messages []string
	for _, change := range apidiff.ModuleChanges(released, today).Changes {
		// Any Kubernetes type may gain an optional list or map, after which == no longer compiles for it.
		gainedAList := strings.HasSuffix(change.Message, "old is comparable, new is not")
		if !change.Compatible && !gainedAList {
			messages = append(messages, change.Message)
		}
	}
	slices.Sort(messages)
	return messages
}
