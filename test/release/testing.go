//go:build linux

package release

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/restate-gitops/restate-operator/test/harness"
)

// unavailable says why there is no release to compare with.
var unavailable error

// Main is harness.Main for a package whose tests need the release. Each of them must call Require first.
func Main(m *testing.M, crds []string, setUp func(context.Context) error) {
	// This comes before the bed is isolated, since Go may have to download the release's modules.
	err := Prepare()
	switch {
	case errors.Is(err, errNoHistory):
		unavailable = err
		os.Exit(m.Run())
	case err != nil:
		log.Fatal(err)
	}
	harness.Main(m, crds, setUp)
}

// Require skips a test if the git history lacks the release.
func Require(t *testing.T) {
	t.Helper()
	if unavailable != nil {
		t.Skipf("Skipped, because %v", unavailable)
	}
}
