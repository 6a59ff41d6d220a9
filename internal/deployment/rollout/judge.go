package rollout

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// CriteriaOf says how a version's invocations are to be counted. They are empty unless it is being analysed.
func CriteriaOf(seen Observed, v Version) restate.Criteria {
	analysis, spec := OpenAnalysis(seen, v), seen.Deployment.Spec.Rollout.Analysis
	if analysis == nil || v.State() != v1beta1.VersionLatest {
		return restate.Criteria{}
	}
	var codes []string
	for _, code := range spec.IgnoreErrorCodes {
		codes = append(codes, strconv.Itoa(int(code)))
	}
	return restate.Criteria{
		Since: analysis.Since.Unix(), StuckAfter: spec.StuckAfter.Value(), IgnoredCodes: strings.Join(codes, "|"),
	}
}

// Judgement is what a version's invocations show. The analysis goes on while it has neither passed nor failed.
type Judgement struct {
	Passed bool
	// Failure says how many invocations were failing, if that was too many.
	Failure string
	// IsSilent is true if it has had enough invocations, and none of them has shown that it works.
	IsSilent bool
}

// Judge decides an analysis from the counts of a version's invocations. It takes two counts in a row to fail
// the version, and one from after the window to pass it. So an outage of Restate does neither.
func Judge(spec v1beta1.Analysis, tallies restate.Tallies, end time.Time) Judgement {
	percent := int64(ptr.Deref(spec.MaxFailingPercent, 10))
	least := int64(ptr.Deref(spec.MinInvocations, 10))
	fails := func(t restate.Tally) bool {
		// One stuck invocation of a virtual object keeps all the others of its key from beginning.
		isEnough := t.Total >= least || (t.Stuck > 0 && t.Total+t.Queued >= least)
		return isEnough && 100*t.Failing > percent*t.Total
	}

	last, previous := tallies.Last, tallies.Previous
	if fails(last) && fails(previous) {
		failure := fmt.Sprintf("%d of its %d invocations were failing, and at most %d%% may", last.Failing,
			last.Total, percent)
		if last.Stuck > 0 {
			failure += fmt.Sprintf(". %d had shown nothing for %s", last.Stuck, spec.StuckAfter)
		}
		return Judgement{Failure: failure}
	}
	// A service that retains no invocation shows that one has ended only by losing it.
	hasLostOne := !previous.Oldest.IsZero() && last.Oldest.After(previous.Oldest)
	isSilent := last.Total > 0 && last.Total+last.Queued >= least && last.Progressed == 0 && !hasLostOne
	return Judgement{Passed: !tallies.At.Before(end) && !fails(last) && !isSilent, IsSilent: isSilent}
}

// judgeAll joins the judgement of a version's invocations with those of its checks.
func judgeAll(seen Observed, v Version, tallies restate.Tallies, during window) (trial, v1beta1.Evidence) {
	spec := seen.Deployment.Spec.Rollout.Analysis
	judgement := Judge(*spec, tallies, during.end)
	// Counts that leave out failed attempts can fail a version, and prove nothing in its favour.
	mayPass := !seen.Current.Facts.ServerVersion.Lacks(restate.AttemptEvents)
	all := trial{passed: judgement.Passed && mayPass, failure: judgement.Failure}
	evidence := v1beta1.Evidence{Version: v.Name(), Verdict: v1beta1.VerdictPending}

	var overtime result.Result
	var after time.Duration
	for _, check := range spec.Checks {
		run, found := runCheck(seen, v, check, during)
		evidence.Checks = append(evidence.Checks, found)
		all.passed, all.failure = all.passed && run.passed, cmp.Or(all.failure, run.failure)
		all.actions, all.questions = append(all.actions, run.actions...), append(all.questions, run.questions...)
		after = result.Sooner(after, run.waiting.After)
		// Within the window no check is late, but one that cannot run at all is reported at once.
		if !run.passed && (run.waiting.Failed() || !seen.Now.Before(during.end)) {
			overtime = result.First(overtime, run.waiting)
		}
	}
	watched := result.Expect(meta.Analyzing,
		"Restate routes to %s, which is watched until %s", v.Name(), during.end.UTC().Format(time.RFC3339))
	all.waiting = result.First(awaitInvocations(seen, v, judgement, tallies, during), overtime, watched)
	all.waiting = all.waiting.RequeueAfter(after)
	return all, evidence
}

// awaitInvocations blocks if the invocations can give no verdict. That wait has the progress deadline.
func awaitInvocations(
	seen Observed, v Version, judgement Judgement, tallies restate.Tallies, during window,
) result.Result {
	switch {
	case tallies.Err != nil:
		return result.Wait(meta.Analyzing,
			"Restate routes to %s, whose analysis has no verdict while its invocations cannot be counted: %v. "+
				"Check that Restate answers SQL queries, or remove spec.rollout.analysis", v.Name(), tallies.Err)
	case seen.Now.Before(during.end):
		return result.Result{}
	case tallies.At.IsZero() && seen.storedReason() == meta.Analyzing:
		// The first count after a restart must not end a stall.
		return result.KeepStatus()
	case judgement.IsSilent:
		return result.Wait(meta.Analyzing,
			"Restate routes to %s, whose analysis has no verdict, because none of its invocations has ended, suspended or "+
				"made progress. See them with kubectl restate invocations, and then run kubectl restate abort or promote", v.Name())
	}
	return result.Result{}
}
