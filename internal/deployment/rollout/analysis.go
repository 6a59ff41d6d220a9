package rollout

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// OpenAnalysis returns a version's analysis if that has no verdict yet, and the spec still asks for one.
func OpenAnalysis(seen Observed, v Version) *v1alpha1.Analysis {
	analysis := v.Record.Status.Analysis
	if seen.deleting() || seen.Deployment.Spec.Rollout.Analysis == nil || analysis == nil || analysis.Failure != "" {
		return nil
	}
	return analysis
}

// AnalysisFor returns the analysis that the current version gets as it is about to be registered.
func AnalysisFor(seen Observed, v Version) *v1alpha1.Analysis {
	own := v.Record.Status.Analysis
	last, hasServed := lastServing(seen)
	switch {
	case seen.Current.Rejected == v.Name():
		// There is no version to go back to, and its verdict stands.
		return own
	case seen.Deployment.Spec.Rollout.Analysis == nil, seen.Current.Rejected != "":
		return nil
	case own == nil && v.ID() != "":
		// It has served without an analysis, or has passed one. A rollback to it must not be undone.
		return nil
	case own != nil && own.Failure == "" && own.StartedAt == nil:
		// An earlier reconcile has noted it, and its registration may have taken effect.
		return own
	case own != nil && own.Failure == "" && (!hasServed || last.Name() == v.Name()):
		return afterLoss(own)
	case own != nil && (!hasServed || last.Name() == v.Name()):
		// It is being retried, so the failures of its last trial no longer count.
		return newAnalysis(own.Previous, seen.Now)
	case !hasServed:
		return nil
	}

	// A version that has not passed is no safe way back, so the one before it is.
	if unproven := last.Record.Status.Analysis; unproven != nil && unproven.Previous != v.Name() {
		if _, exists := seen.Find(unproven.Previous); exists {
			return newAnalysis(unproven.Previous, seen.Now)
		}
	}
	return newAnalysis(last.Name(), seen.Now)
}

func newAnalysis(previous string, now time.Time) *v1alpha1.Analysis {
	return &v1alpha1.Analysis{Previous: previous, Since: metav1.NewTime(now.Truncate(time.Second))}
}

// afterLoss returns the analysis of a version that Restate has lost before it had passed. Its window starts again. The
// invocations so far still count, since Restate may only have seemed to lose them.
func afterLoss(open *v1alpha1.Analysis) *v1alpha1.Analysis {
	return &v1alpha1.Analysis{Previous: open.Previous, Since: open.Since}
}

// AnalysisStep is what becomes of the analysis of a version that Restate routes to.
type AnalysisStep struct {
	// Analysis is what the record is to hold.
	Analysis *v1alpha1.Analysis
	// Evidence is nil unless the version was judged in this step.
	Evidence *v1beta1.Evidence
	// Actions announce a verdict, or create the Jobs of checks.
	Actions   action.List
	Questions []Question
	// Result blocks until the version has passed.
	Result result.Result
}

// NextAnalysis judges a version that Restate routes to: the current one, or the incumbent.
func NextAnalysis(seen Observed, v Version, tallies restate.Tallies) AnalysisStep {
	spec, analysis := seen.Deployment.Spec.Rollout.Analysis, v.Record.Status.Analysis.DeepCopy()
	isDescribed := v.Name() == seen.Current.Name && seen.Current.Rejected == ""
	switch {
	case analysis == nil:
		return AnalysisStep{}
	case analysis.Aborted && !isDescribed:
		// An abort stands without spec.rollout.analysis too.
		return AnalysisStep{Analysis: analysis}
	case spec == nil:
		return AnalysisStep{}
	case analysis.Failure != "" && isDescribed:
		// A retry has come before the rollback took effect. The write of the record triggers the next reconcile.
		return AnalysisStep{Analysis: newAnalysis(analysis.Previous, seen.Now), Result: result.KeepStatus()}
	case analysis.Failure != "":
		// There is no version to go back to.
		return AnalysisStep{Analysis: analysis}
	case analysis.StartedAt == nil:
		analysis.StartedAt = &metav1.Time{Time: seen.Now.Truncate(time.Second)}
	}

	during := window{start: analysis.StartedAt.Time, end: analysis.StartedAt.Add(spec.Window.Value())}
	run, evidence := judgeAll(seen, v, tallies, during)
	switch {
	case run.failure != "":
		analysis.Failure = run.failure
		step := AnalysisStep{
			Analysis: analysis, Evidence: concluded(evidence, v1beta1.VerdictFailed, tallies, seen.Now),
			Actions: action.List{Count{Rollbacks: 1}}, Result: result.KeepStatus(),
		}
		if isDescribed {
			analysis.RejectedFor = rejectionKey(seen)
			return step
		}
		// Status is about a later commit, so only an event can tell.
		rolledBack := action.Warning(meta.RolledBack,
			"%s failed its analysis: %s. %s serves until the current version does",
			v.Name(), analysis.Failure, analysis.Previous)
		step.Actions = append(step.Actions, rolledBack)
		return step
	case run.passed:
		passed := action.Normal(meta.AnalysisPassed, "%s passed its analysis: %d of its %d invocations were failing",
			v.Name(), tallies.Last.Failing, tallies.Last.Total)
		return AnalysisStep{
			Evidence: concluded(evidence, v1beta1.VerdictPassed, tallies, seen.Now),
			Actions:  action.List{passed}, Questions: run.questions,
		}
	}
	return AnalysisStep{
		Analysis: analysis, Evidence: &evidence, Actions: run.actions, Questions: run.questions, Result: run.waiting,
	}
}

// concluded adds a verdict to the evidence. The counts are left out until then, since they change with every call.
func concluded(
	evidence v1beta1.Evidence, verdict v1beta1.Verdict, tallies restate.Tallies, now time.Time,
) *v1beta1.Evidence {
	evidence.Verdict, evidence.At = verdict, &metav1.Time{Time: now.Truncate(time.Second)}
	if last := tallies.Last; !tallies.At.IsZero() {
		evidence.Invocations = &v1beta1.InvocationEvidence{
			Total: last.Total, Failing: last.Failing, Stuck: last.Stuck, Progressed: last.Progressed,
		}
	}
	return &evidence
}

func analyse(seen Observed, v Version, tallies restate.Tallies) routingPlan {
	step := NextAnalysis(seen, v, tallies)
	v = v.withAnalysis(step.Analysis)
	if step.Evidence != nil && step.Evidence.Verdict != v1beta1.VerdictPending {
		v = v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.Evidence = step.Evidence })
	}
	return routingPlan{
		Version: v, afterSave: step.Actions, questions: step.Questions, result: step.Result, evidence: step.Evidence,
	}
}

// withAnalysis also drops the evidence against a version that is tried again.
func (v Version) withAnalysis(next *v1alpha1.Analysis) Version {
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		if hasFailed(record.Status.Analysis) && !hasFailed(next) {
			record.Status.Evidence = nil
		}
		record.Status.Analysis = next
	})
}

func hasFailed(analysis *v1alpha1.Analysis) bool { return analysis != nil && analysis.Failure != "" }

// evidenceStatus returns what status says that the spec's version was judged by. pending is that of this reconcile.
func evidenceStatus(seen Observed, pending *v1beta1.Evidence) *v1beta1.Evidence {
	stored := seen.Deployment.Status.Analysis
	v, exists := Described(seen)
	switch {
	case !exists:
		return nil
	case OpenAnalysis(seen, v) == nil:
		return v.Record.Status.Evidence
	case stored == nil || stored.Version != v.Name() || stored.Verdict != v1beta1.VerdictPending:
		return pending
	case pending == nil:
		return stored
	}
	// A check that has passed keeps its value while the analysis waits for something else, which can last for good.
	pending = pending.DeepCopy()
	for i, check := range pending.Checks {
		if i < len(stored.Checks) && check.Verdict == v1beta1.VerdictPassed {
			if before := stored.Checks[i]; before.Name == check.Name && before.Verdict == check.Verdict {
				pending.Checks[i] = before
			}
		}
	}
	return pending
}

// analysisStatus returns what status says of the current version's analysis, or nil.
func analysisStatus(seen Observed, v Version) *v1beta1.RolloutStatus {
	analysis := OpenAnalysis(seen, v)
	if analysis == nil || analysis.StartedAt == nil {
		return nil
	}
	end := analysis.StartedAt.Add(seen.Deployment.Spec.Rollout.Analysis.Window.Value())
	return &v1beta1.RolloutStatus{Version: v.Name(), Phase: v1beta1.RolloutAnalyzing, Until: &metav1.Time{Time: end}}
}

// rejectionKey changes with spec.rollout, and on a retry. Scaling, or rescuing invocations, must not bring
// a bad version back.
func rejectionKey(seen Observed) string {
	spec, _ := json.Marshal(seen.Deployment.Spec.Rollout) // It was decoded from JSON.
	return build.Digest(string(spec), seen.Deployment.Annotations[meta.RetryAnnotation])
}

// clearRejections lets the versions be tried again that the spec has moved on from.
func clearRejections(seen Observed) Observed {
	if seen.Desired.Err != nil {
		return seen
	}
	for _, v := range seen.Versions {
		analysis := v.Record.Status.Analysis
		if analysis != nil && analysis.RejectedFor != "" && v.Name() != seen.Current.Rejected {
			seen = seen.with(v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.Analysis.RejectedFor = "" }))
		}
	}
	return seen
}

// standby says why an old version must keep its pods although it may have no work, or gives "".
func standby(seen Observed, v Version) meta.Reason {
	if len(v.Record.Status.Move.Invocations) > 0 {
		return meta.HeldByMoves
	}
	if seen.deleting() || seen.Deployment.Spec.Rollout.Analysis == nil {
		return ""
	}
	for _, other := range seen.Versions {
		analysis := other.Record.Status.Analysis
		if analysis == nil || analysis.Previous != v.Name() {
			continue
		}
		if other.Name() == seen.Current.Name || isLastRouted(seen, other) {
			return meta.HeldByAnalysis
		}
	}
	return ""
}
