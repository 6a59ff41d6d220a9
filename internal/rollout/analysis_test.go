package rollout

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestJudge(t *testing.T) {
	end := time.Unix(100, 0)
	during, bad := end.Add(-time.Second), restate.Tally{Total: 10, Failing: 2}
	for name, test := range map[string]struct {
		tallies        observer.Tallies
		passed, failed bool
	}{
		"an outage":                 {observer.Tallies{}, false, false},
		"good so far":               {observer.Tallies{At: during}, false, false},
		"no traffic":                {observer.Tallies{At: end}, true, false},
		"at the threshold":          {observer.Tallies{At: end, Last: restate.Tally{Total: 10, Failing: 1}, Previous: bad}, true, false},
		"too small a sample":        {observer.Tallies{At: during, Last: restate.Tally{Total: 9, Failing: 9}, Previous: bad}, false, false},
		"one bad tally, at the end": {observer.Tallies{At: end, Last: bad}, false, false},
		"two bad tallies":           {observer.Tallies{At: during, Last: bad, Previous: bad}, false, true},
	} {
		if got := Judge(v1beta1.Analysis{}, test.tallies, end); got.Passed != test.passed || (got.Failure != "") != test.failed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
