package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/promql"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestAQueryJudgesAVersion(t *testing.T) {
	good, bad := Sample{Values: &promql.Range{Low: 1, High: 2}}, Sample{Values: &promql.Range{Low: 1, High: 3}}
	low, silence := Sample{Values: &promql.Range{Low: 0, High: 1}}, Sample{Err: errors.New("no route")}
	for name, test := range map[string]struct {
		// answers are given as they are asked for. The window has room for three, and the fourth is at its end.
		answers       []Sample
		becomes, says string
	}{
		"good within the window":      {[]Sample{good, good, good}, "open", "is watched"},
		"good at its end":             {[]Sample{silence, bad, good, good}, "passed", ""},
		"two bad answers":             {[]Sample{bad, low}, "rejected", "below the min of 1"},
		"with no answer between them": {[]Sample{bad, silence, bad}, "rejected", "Its value is 3, above the max of 2"},
		"with a good one between":     {[]Sample{bad, good, bad}, "open", "is watched"},
		"one bad answer at the end":   {[]Sample{good, good, good, bad}, "open", "above the max"},
		"no answer at the end":        {[]Sample{good, good, good, silence}, "open", "It has no answer: no route"},
		"an answer that comes late":   {[]Sample{silence, silence, silence, silence, good}, "passed", ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := version("v2", servingSince(0), analysed(v1alpha1.Analysis{Previous: "v1", StartedAt: ago(0)}))
			seen := withAnalysisSpec(observe(v))
			seen.Answers = seen.Answers.Clone()
			seen.Deployment.Spec.Rollout.Analysis.Checks = []v1beta1.Check{{Name: "latency", Prometheus: &v1beta1.PrometheusCheck{
				Query: `up{pod="$(RESTATE_VERSION)"}`, Min: new(1.0), Max: new(2.0), Interval: "3m",
			}}}
			next := func() AnalysisStep { return NextAnalysis(seen, v, restate.Tallies{At: seen.Now}) }

			for _, answer := range test.answers {
				if early := next(); len(early.Questions) > 0 || early.Result.After > 3*time.Minute {
					t.Fatalf("between two queries it asks %v, and waits for %v", early.Questions, early.Result.After)
				}
				seen.Now = seen.Now.Add(next().Result.After)
				asked := next().Questions[0].(AskQuery)
				if asked.Query != `up{pod="v2"}` {
					t.Fatalf("the query is %s", asked.Query)
				}
				seen.Answers.Readings[asked.Key] = asked.Earlier.Then(answer, seen.Now)
			}
			step := next()
			says := step.Result.Message
			if step.Analysis != nil {
				says += step.Analysis.Failure
			}
			if got := stateOfAnalysis(step.Analysis); got != test.becomes || !strings.Contains(says, test.says) {
				t.Errorf("the analysis is %s and says %q, want %s and %q", got, says, test.becomes, test.says)
			}
		})
	}
}
