package inspect

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
)

func TestEachReasonThatKeepsAnObjectFromBeingReadyHasANextStep(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	// A deletion, and a missing permission, get findings of their own.
	explainedElsewhere := map[meta.Reason]bool{
		meta.DeploymentInUse: true, meta.DeploymentDraining: true, meta.DeletionDrainOverdue: true, meta.EnvironmentInUse: true,
		meta.TargetsInUse: true, meta.Finalizing: true, meta.FinalizeOverdue: true, meta.RightsMissing: true,
		meta.VersionNotMarked: true,
	}
	rows := regexp.MustCompile(`(?m)^\| (.+?) \| (?:Reconciling|Waiting|Stalled)`).FindAllStringSubmatch(string(page), -1)
	if len(rows) == 0 {
		t.Fatal("docs/reasons.md lists no such reason")
	}
	for _, row := range rows {
		for name := range strings.SplitSeq(row[1], ", ") {
			if reason := meta.Reason(strings.Trim(name, "`")); nextSteps[reason] == "" && !explainedElsewhere[reason] {
				t.Errorf("%s has no next step", reason)
			}
		}
	}
}
