package deployment

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// underAnalysis returns a version's analysis if that is still open, and the spec still asks for one.
func (p *pass) underAnalysis(v *tracked) *v1alpha1.Analysis {
	if analysis := v.record.Status.Analysis; p.Object.Spec.Rollout.Analysis != nil && analysis != nil && analysis.Failure == "" {
		return analysis
	}
	return nil
}

// analysisFor returns the analysis that a version gets as it is about to be routed to. A version that has
// served without one, or has passed it, is known to be good, and a rollback to it must not be undone.
func (p *pass) analysisFor(v *tracked) *v1alpha1.Analysis {
	at := slices.IndexFunc(p.versions, func(other *tracked) bool { return other != v && other.state() == v1beta1.VersionLatest })
	own := v.record.Status.Analysis
	switch {
	case p.Object.Spec.Rollout.Analysis == nil || p.rejected != nil:
		return nil
	case own != nil && own.StartedAt == nil && own.Failure == "":
		// An earlier pass has noted it, and its registration may have taken effect.
		return own
	case at < 0 || (own == nil && v.id() != ""):
		return nil
	}
	previous := p.versions[at].name()
	if unproven := p.versions[at].record.Status.Analysis; unproven != nil && unproven.Previous != v.name() && p.find(unproven.Previous) != nil {
		previous = unproven.Previous
	}
	return &v1alpha1.Analysis{Previous: previous, Since: metav1.NewTime(p.Now.Truncate(time.Second))}
}

// analyse judges the version that Restate routes to. It objects until that has passed.
func (p *pass) analyse(ctx context.Context, v *tracked) (outcome.Outcome, error) {
	analysis := p.underAnalysis(v)
	conclude := func(result *v1alpha1.Analysis) error {
		return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Status.Analysis = result })
	}
	if analysis == nil {
		// A retry can come before the rollback has taken effect.
		if earlier := v.record.Status.Analysis; earlier != nil && p.Object.Spec.Rollout.Analysis != nil && p.rejected == nil {
			return outcome.Defer(), conclude(&v1alpha1.Analysis{Previous: earlier.Previous, Since: metav1.NewTime(p.Now.Truncate(time.Second))})
		}
		if p.rejected == v {
			return outcome.Outcome{}, nil
		}
		return outcome.Outcome{}, conclude(nil)
	}
	analysis = analysis.DeepCopy()
	if analysis.StartedAt == nil {
		analysis.StartedAt = &metav1.Time{Time: p.Now.Truncate(time.Second)}
		if err := conclude(analysis); err != nil {
			return outcome.Outcome{}, err
		}
	}

	spec := *p.Object.Spec.Rollout.Analysis
	end := analysis.StartedAt.Add(spec.Window.Value())
	switch judgement := rollout.Judge(spec, v.home.Tallies, end); {
	case judgement.Failure != "":
		analysis.Failure, analysis.RejectedFor = judgement.Failure, p.rejectionKey()
		err := conclude(analysis)
		if err == nil {
			metrics.Rollbacks.WithLabelValues(p.Key.Namespace, p.Key.Name).Inc()
		}
		// The record wakes the next pass, which routes back.
		return outcome.Defer(), err
	case judgement.Passed:
		p.Note(meta.AnalysisPassed, "%s passed its analysis: %d of its %d invocations were failing", v.name(), v.home.Tallies.Last.Failing, v.home.Tallies.Last.Total)
		return outcome.Outcome{}, conclude(nil)
	}
	p.Object.Status.Rollout = &v1beta1.RolloutStatus{Version: v.name(), Phase: v1beta1.RolloutAnalyzing, Until: &metav1.Time{Time: end}}
	if err := v.home.Tallies.Err; err != nil {
		return outcome.Wait(meta.Analyzing, "Restate routes to %s, whose analysis has no verdict while its invocations cannot be counted: %v", v.name(), err), nil
	}
	return outcome.Wait(meta.Analyzing, "Restate routes to %s, which is watched until %s", v.name(), end.UTC().Format(time.RFC3339)), nil
}

// rejectionKey changes with spec.rollout, and on a retry. Scaling, or rescuing invocations, must not bring a bad version back.
func (p *pass) rejectionKey() string {
	spec, _ := json.Marshal(p.Object.Spec.Rollout) //nolint:errchkjson // It was decoded from JSON.
	return service.Digest(string(spec), p.Object.Annotations[meta.RetryAnnotation])
}

// standIn returns the version that runs in place of the spec's, which is that one unless it was rejected.
func (p *pass) standIn(ctx context.Context, described *tracked) (*tracked, error) {
	for _, v := range p.versions {
		analysis := v.record.Status.Analysis
		if analysis == nil || analysis.RejectedFor == "" {
			continue
		}
		if v == described && analysis.RejectedFor == p.rejectionKey() {
			p.rejected = v
			continue
		}
		if err := p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Status.Analysis.RejectedFor = "" }); err != nil {
			return nil, err
		}
	}
	if p.rejected == nil {
		return described, nil
	}
	return cmp.Or(p.find(described.record.Status.Analysis.Previous), described), nil
}

// reportRejection makes the commit read as failed, whatever has become of the way back.
func (p *pass) reportRejection(result outcome.Outcome) outcome.Outcome {
	if p.rejected == nil || result.Class == outcome.Undecided {
		return result
	}
	routing := result.Message
	if p.current == p.rejected {
		routing = "The previous version is gone, so it still serves"
	}
	p.Object.Status.Rollout = &v1beta1.RolloutStatus{Version: p.rejected.name(), Phase: v1beta1.RolloutRolledBack}
	stalled := outcome.Stall(meta.RolledBack, "%s failed its analysis: %s. %s. Commit a fix, revert, or run kubectl restate retry",
		p.rejected.name(), p.rejected.record.Status.Analysis.Failure, routing).Within(result.After)
	if result.Class == outcome.Fault {
		return stalled.Within(retryWarned)
	}
	return stalled
}

// standby says why an old version must keep its pods although it may have no work, or gives "".
func (p *pass) standby(v *tracked) meta.Reason {
	if len(v.record.Status.Move.Invocations) > 0 {
		return meta.HeldByMoves
	}
	for _, other := range p.versions {
		live := p.Object.DeletionTimestamp == nil && (other == p.current || other.state() == v1beta1.VersionLatest)
		if analysis := other.record.Status.Analysis; live && analysis != nil && analysis.Previous == v.name() && p.Object.Spec.Rollout.Analysis != nil {
			return meta.HeldByAnalysis
		}
	}
	return ""
}
