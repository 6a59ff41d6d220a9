package rollout

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestJudge(t *testing.T) {
	end := time.Unix(100, 0)
	during, bad := end.Add(-time.Second), restate.Tally{Total: 10, Failing: 2}
	for name, test := range map[string]struct {
		tallies        restate.Tallies
		passed, failed bool
	}{
		"an outage":                 {restate.Tallies{}, false, false},
		"good so far":               {restate.Tallies{At: during}, false, false},
		"no traffic":                {restate.Tallies{At: end}, true, false},
		"at the threshold":          {restate.Tallies{At: end, Last: restate.Tally{Total: 10, Failing: 1}, Previous: bad}, true, false},
		"too small a sample":        {restate.Tallies{At: during, Last: restate.Tally{Total: 9, Failing: 9}, Previous: bad}, false, false},
		"one bad tally, at the end": {restate.Tallies{At: end, Last: bad}, false, false},
		"two bad tallies":           {restate.Tallies{At: during, Last: bad, Previous: bad}, false, true},
	} {
		if got := Judge(v1beta1.Analysis{}, test.tallies, end); got.Passed != test.passed || (got.Failure != "") != test.failed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
