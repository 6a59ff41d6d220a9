package rollout

import (
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Judgement is the state of an analysis. It goes on while neither field is set.
type Judgement struct {
	Passed bool
	// Failure is the evidence.
	Failure string
}

// Judge needs two tallies in a row to fail a version, and one from after the window to pass it. So an outage is no verdict.
func Judge(spec v1beta1.Analysis, tallies observer.Tallies, end time.Time) Judgement {
	percent, least := int64(ptr.Deref(spec.MaxFailingPercent, 10)), int64(ptr.Deref(spec.MinInvocations, 10))
	fails := func(t restate.Tally) bool { return t.Total >= least && 100*t.Failing > percent*t.Total }
	if last := tallies.Last; fails(last) && fails(tallies.Previous) {
		return Judgement{Failure: fmt.Sprintf("%d of its %d invocations were failing, and at most %d%% may", last.Failing, last.Total, percent)}
	}
	return Judgement{Passed: !tallies.At.Before(end) && !fails(tallies.Last)}
}
