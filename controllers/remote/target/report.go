package target

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// brief cuts a message to the protocol's limit.
func brief(message string) string { return text.Cut(message, 256) }

func (c *cycle) succeed(status remote.Fields, after time.Duration) result.Result {
	if after == 0 {
		var err error
		if after, err = c.spec.RequeueAfter(c.scope()); err != nil {
			return c.fail(err, nil)
		}
	}
	c.emit("", status)
	return serversVerdict(status).RequeueAfter(after)
}

var validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]{0,200}[A-Za-z0-9_])?$`)

// serversVerdict lets a server's own Ready or Stalled condition stand, in the form that kstatus reads.
func serversVerdict(status remote.Fields) result.Result {
	outcome := result.Ready(meta.ReconcileSucceeded, "Reconciled")
	for _, condition := range conditionsIn(status) {
		holds := condition["status"] == string(metav1.ConditionTrue)
		switch {
		case outcome.Class == result.Stalled:
			continue
		case condition["type"] == meta.StalledCondition && holds:
			outcome.Class = result.Stalled
		case condition["type"] == meta.ReadyCondition && !holds, condition["type"] == meta.ReconcilingCondition && holds:
			outcome.Class = result.Waiting
		case condition["type"] != meta.ReadyCondition || outcome.Class != result.Done:
			continue
		}
		message, _ := condition["message"].(string)
		outcome.Message = brief(message)
		if reason, _ := condition["reason"].(string); validReason.MatchString(reason) {
			outcome.Reason = meta.Reason(reason)
		}
	}
	return outcome
}

// check lets the cycle go on unless there is an error.
func (c *cycle) check(err error) result.Result {
	if err != nil {
		return c.fail(err, nil)
	}
	return result.Result{}
}

func (c *cycle) fail(err error, status remote.Fields) result.Result {
	isStopping := c.reconciler.Cache.Lifetime().Err() != nil
	lostRace := apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
	if isStopping || lostRace {
		// Neither is the server's failure.
		return result.KeepStatus().RequeueAfter(raceRetry)
	}
	outcome := result.Retry(meta.ReconcileError, "%v", err)
	if problem := result.AsProblem(err); problem != nil && problem.Permanent {
		outcome.Class, outcome.After = result.Stalled, problem.Recheck
		if problem.Reason == meta.HandlerFailed {
			outcome.Reason = problem.Reason
		}
	}
	outcome.Message = brief(outcome.Message)
	c.emit(outcome.Message, status)
	return outcome
}

const raceRetry = 250 * time.Millisecond

// emit counts the cycle, and gives it its status fields and events. failure is empty for a success.
func (c *cycle) emit(failure string, status remote.Fields) {
	scope, succeeded := c.scope().With(c.health.record(c.Key, failure)), failure == ""
	var err error
	if c.Object.patch, err = c.spec.StatusPatch(scope, succeeded, status); err != nil {
		c.Warn(meta.ReplyAdvice, "%v", err)
	}

	builtIn := remote.Notice{Type: corev1.EventTypeNormal, Reason: c.kind.Kind + "Reconciled", Message: "Reconciled"}
	if !succeeded {
		builtIn = remote.Notice{Type: corev1.EventTypeWarning, Reason: c.kind.Kind + "ReconcileError", Message: failure}
	}
	notices, earlier := append(c.spec.Notices(scope, succeeded), builtIn), c.memory.notices
	if earlier == nil && c.repeatsStored(failure) {
		// The last process has recorded them.
		earlier = notices
	}
	sameOutcome := len(earlier) > 0 && earlier[len(earlier)-1].Type == builtIn.Type
	for _, notice := range notices {
		if !sameOutcome || !slices.Contains(earlier, notice) {
			c.Record(notice.Type, meta.Reason(text.Cut(notice.Reason, 128)), notice.Message)
		}
	}
	c.memory.notices = notices
}

// repeatsStored reports whether status already shows this outcome, at this generation.
func (c *cycle) repeatsStored(failure string) bool {
	ready := cmp.Or(conditions.Get(c.Stored, meta.ReadyCondition), &metav1.Condition{})
	return !c.NewGeneration() && ((failure == "" && ready.Status == metav1.ConditionTrue) || (failure != "" && ready.Message == failure))
}
