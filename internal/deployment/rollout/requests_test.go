package rollout

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

func TestWhereAnAbortGoesBackTo(t *testing.T) {
	serving, older, oldest := servingSince(time.Minute), servingSince(time.Hour), servingSince(2*time.Hour)
	failed := analysed(v1alpha1.Analysis{Previous: "v1", Failure: "half were failing"})
	unproven := analysed(v1alpha1.Analysis{Previous: "v1"})
	handled := func(v *Version) { v.Record.Status.Handled.Abort = "v3@noon" }
	for name, test := range map[string]struct {
		versions []Version
		want     string
	}{
		"the one that has served last":            {[]Version{version("v3", serving), version("v2", oldest), version("v1", older)}, "v1"},
		"not one that has failed":                 {[]Version{version("v3", serving), version("v2", older, failed), version("v1", oldest)}, "v1"},
		"not one that has never passed":           {[]Version{version("v3", serving), version("v2", older, unproven), version("v1", oldest)}, "v1"},
		"nor one that serves, and has not passed": {[]Version{version("v3"), version("v2", serving, unproven), version("v1", older)}, "v1"},
		"not one that has never served":           {[]Version{version("v3", serving), version("v2"), version("v1", oldest)}, "v1"},
		"one that was taken over":                 {[]Version{version("v3", serving), version("v2", registered("v3")), version("v1", registered("v3"))}, "v2"},
		"the one that serves in its place":        {[]Version{version("v3"), version("v2", serving), version("v1", older)}, "v2"},
		"nowhere, for the first version":          {[]Version{version("v3", serving)}, "v3"},
		"nowhere, for a request that is old":      {[]Version{version("v3", serving, handled), version("v2", older)}, "v3"},
	} {
		seen := withAnalysisSpec(observe(test.versions...))
		seen.Desired.Record = test.versions[0].Record
		seen.Deployment.Annotations = map[string]string{meta.AbortAnnotation: "v3@noon"}
		if got := FindCurrent(WithRequests(seen)).Name; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestARequestAboutAnEarlierVersionOfOneNameCountsForNothing(t *testing.T) {
	seen := observe(version("v2"))
	seen.Deployment.Annotations = map[string]string{meta.AbortAnnotation: "v2@noon", meta.PromoteAnnotation: "v1@noon"}
	record := withOldRequestsHandled(seen, seen.Versions[0].Record)
	if want := (v1alpha1.Requests{Abort: "v2@noon"}); record.Status.Handled != want {
		t.Errorf("a new record has handled %+v, want %+v", record.Status.Handled, want)
	}
}
