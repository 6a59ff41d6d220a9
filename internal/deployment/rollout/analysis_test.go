package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestJudge(t *testing.T) {
	end := time.Unix(100, 0)
	during, bad := end.Add(-time.Second), restate.Tally{Total: 10, Failing: 2}
	hung, blocked := restate.Tally{Total: 10, Oldest: during}, restate.Tally{Total: 1, Failing: 1, Stuck: 1, Queued: 9}
	for name, test := range map[string]struct {
		tallies        restate.Tallies
		passed, failed bool
	}{
		"an outage":        {restate.Tallies{}, false, false},
		"good so far":      {restate.Tallies{At: during}, false, false},
		"no traffic":       {restate.Tallies{At: end}, true, false},
		"at the threshold": {restate.Tallies{At: end, Last: restate.Tally{Total: 10, Failing: 1, Progressed: 1}, Previous: bad}, true, false},
		"every call hangs": {restate.Tallies{At: end, Last: hung, Previous: hung}, false, false},
		"one call hangs, and the rest queue behind it":    {restate.Tallies{At: end, Last: restate.Tally{Total: 1, Queued: 9}}, false, false},
		"one call is stuck, and the rest queue behind it": {restate.Tallies{At: during, Last: blocked, Previous: blocked}, false, true},
		"too few calls hang":                              {restate.Tallies{At: end, Last: restate.Tally{Total: 9}}, true, false},
		"calls end, and none is retained":                 {restate.Tallies{At: end, Last: restate.Tally{Total: 10, Oldest: end}, Previous: hung}, true, false},
		"too small a sample":                              {restate.Tallies{At: during, Last: restate.Tally{Total: 9, Failing: 9}, Previous: bad}, false, false},
		"one bad tally, at the end":                       {restate.Tallies{At: end, Last: bad}, false, false},
		"two bad tallies":                                 {restate.Tallies{At: during, Last: bad, Previous: bad}, false, true},
	} {
		if got := Judge(v1beta1.Analysis{}, test.tallies, end); got.Passed != test.passed || (got.Failure != "") != test.failed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnalysisFor(t *testing.T) {
	serving := servingSince(time.Minute)
	underWay := analysed(v1alpha1.Analysis{Previous: "v1", StartedAt: ago(time.Minute)})
	for name, test := range map[string]struct {
		seen Observed
		// previous is the version to go back to, or "" if there is no analysis.
		previous string
	}{
		"a new version can go back to the one that serves": {
			withAnalysisSpec(observe(version("v2"), version("v1", serving))), "v1",
		},
		"the spec asks for none":            {observe(version("v2"), version("v1", serving)), ""},
		"the first version has no way back": {withAnalysisSpec(observe(version("v1"))), ""},
		"a rollback to a proven version gets none": {
			withAnalysisSpec(observe(version("v1", registered("v2")), version("v2", serving))), "",
		},
		"a version that has not passed is no way back": {
			withAnalysisSpec(observe(version("v3"), version("v2", serving, underWay), version("v1"))), "v1",
		},
		"unless the one before it is gone": {
			withAnalysisSpec(observe(version("v3"), version("v2", serving, underWay))), "v2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var want *v1alpha1.Analysis
			if test.previous != "" {
				want = &v1alpha1.Analysis{Previous: test.previous, Since: metav1.NewTime(now)}
			}
			if diff := cmp.Diff(want, AnalysisFor(test.seen, test.seen.Versions[0])); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNextAnalysis(t *testing.T) {
	bad := restate.Tally{Total: 10, Failing: 5}
	failing := restate.Tallies{At: now, Last: bad, Previous: bad}
	begun := v1alpha1.Analysis{Previous: "v1", StartedAt: ago(time.Minute)}
	overdue := v1alpha1.Analysis{Previous: "v1", StartedAt: ago(time.Hour)}
	failed := v1alpha1.Analysis{Previous: "v1", StartedAt: ago(time.Minute), Failure: "half were failing"}
	for name, test := range map[string]struct {
		analysis v1alpha1.Analysis
		tallies  restate.Tallies
		// current is the version that the spec describes. The analysis is always that of v2.
		current                string
		becomes, actions, says string
	}{
		"the window begins once Restate routes to it": {
			v1alpha1.Analysis{Previous: "v1"}, restate.Tallies{}, "v2", "open", "", "until 2030-01-01T00:10:00Z",
		},
		"good counts within the window":     {begun, restate.Tallies{At: now}, "v2", "open", "", "until 2030-01-01T00:09:00Z"},
		"a good count after the window":     {overdue, restate.Tallies{At: now}, "v2", "passed", "event AnalysisPassed", ""},
		"no count does not pass it":         {overdue, restate.Tallies{}, "v2", "open", "", "is watched"},
		"a failed count says why":           {overdue, restate.Tallies{Err: errors.New("no rows")}, "v2", "open", "", "no rows"},
		"bad counts reject the commit":      {begun, failing, "v2", "rejected", "count", ""},
		"a later commit is not to blame":    {begun, failing, "v3", "failed", "count, event RolledBack", ""},
		"a retry starts again":              {failed, failing, "v2", "new", "", ""},
		"a failure stands without the spec": {failed, restate.Tallies{At: now}, "v3", "failed", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := version("v2", servingSince(time.Minute), analysed(test.analysis))
			seen := withAnalysisSpec(observe(v))
			seen.Current.Name = test.current

			step := NextAnalysis(seen, v, test.tallies)
			if got := stateOfAnalysis(step.Analysis); got != test.becomes {
				t.Errorf("the analysis is %s, want %s", got, test.becomes)
			}
			if got := describeActions(step.Actions); got != test.actions {
				t.Errorf("the actions are %q, want %q", got, test.actions)
			}
			if says := step.Result.Message; !strings.Contains(says, test.says) || (says == "") != (test.says == "") {
				t.Errorf("status says %q, want %q", says, test.says)
			}
		})
	}
}

func stateOfAnalysis(analysis *v1alpha1.Analysis) string {
	switch {
	case analysis == nil:
		return "passed"
	case analysis.RejectedFor != "":
		return "rejected"
	case analysis.Failure != "":
		return "failed"
	case analysis.StartedAt == nil:
		return "new"
	}
	return "open"
}

func TestTheWayBackKeepsItsPodsWhileALaterCommitWaits(t *testing.T) {
	underWay := analysed(v1alpha1.Analysis{Previous: "v1", StartedAt: ago(time.Minute)})
	v1 := version("v1", registered("v2"))
	seen := observe(version("v3"), version("v2", servingSince(time.Minute), underWay), v1)
	if got := standby(seen, v1); got != "" {
		t.Errorf("without spec.rollout.analysis it is held by %q", got)
	}
	if got := standby(withAnalysisSpec(seen), v1); got != meta.HeldByAnalysis {
		t.Errorf("it is held by %q, want %q", got, meta.HeldByAnalysis)
	}
}

func TestAVersionThatRestateSeemsToHaveLostIsStillJudgedByItsEarlierInvocations(t *testing.T) {
	open := v1alpha1.Analysis{Previous: "v1", Since: *ago(time.Minute), StartedAt: ago(time.Minute)}
	lost := version("v2", servingSince(time.Minute), analysed(open))

	got := AnalysisFor(withAnalysisSpec(observe(lost, version("v1"))), lost)

	if got.Previous != "v1" || !got.Since.Equal(&open.Since) || got.StartedAt != nil {
		t.Errorf("got %+v, want the same invocations and a new window", got)
	}
}
