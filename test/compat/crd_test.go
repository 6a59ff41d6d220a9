//go:build linux

package compat

import (
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	"github.com/restate-gitops/restate-operator/test/release"
)

func TestTheCRDsHaveNoBreakingChange(t *testing.T) {
	w := offline(t)
	diff := run(w, bed.Program(plugin), "crd", "diff", release.Path("crd"), bed.Path("crd"))
	if diff.code != 0 {
		t.Errorf("crd diff against the last release exited with %d:\n%s%s", diff.code, diff.stdout, diff.stderr)
	}
}

func TestARenamedCRDFieldCountsAsBreaking(t *testing.T) {
	w := offline(t)
	released := release.Path("crd", "restatedeployments.yaml")
	renamed := strings.Replace(w.ReadFile(released), " revisionHistoryLimit:\n", " historyLimit:\n", 1)
	diff := run(w, bed.Program(plugin), "crd", "diff", released, writeFile(w, "renamed.yaml", renamed))
	w.Equal("the exit code", diff.code, 1)
	w.Contains(diff.stdout, "spec.revisionHistoryLimit", "1 breaking")
}
