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
	return resultFromStatus(status).RequeueAfter(after)
}

var validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]{0,200}[A-Za-z0-9_])?$`)

// resultFromStatus turns the Ready, Reconciling and Stalled conditions in a server's status into the result of the
// reconcile, so that the server decides what kstatus reads. Stalled wins over the other two.
func resultFromStatus(status remote.Fields) result.Result {
	res := result.Ready(meta.ReconcileSucceeded, "Reconciled")
	for _, condition := range conditionsIn(status) {
		holds := condition["status"] == string(metav1.ConditionTrue)
		switch {
		case res.Class == result.Stalled:
			continue
		case condition["type"] == meta.StalledCondition && holds:
			res.Class = result.Stalled
		case condition["type"] == meta.ReadyCondition && !holds, condition["type"] == meta.ReconcilingCondition && holds:
			// The server decides when its own wait is Stalled.
			res.Class, res.Expected = result.Waiting, true
		case condition["type"] != meta.ReadyCondition || res.Class != result.Done:
			continue
		}
		message, _ := condition["message"].(string)
		res.Message = brief(message)
		reason, _ := condition["reason"].(string)
		if validReason.MatchString(reason) {
			res.Reason = meta.Reason(reason)
		}
	}
	return res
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
		// Neither a shutdown nor a stale resourceVersion is the server's fault, so neither counts against its health.
		return result.KeepStatus().RequeueAfter(raceRetry)
	}
	res := result.Retry(meta.ReconcileError, "%v", err)
	problem := result.AsProblem(err)
	if problem != nil && problem.Permanent {
		res.Class, res.After = result.Stalled, problem.Recheck
		if problem.Reason == meta.HandlerFailed {
			res.Reason = problem.Reason
		}
	}
	res.Message = brief(res.Message)
	c.emit(res.Message, status)
	return res
}

const raceRetry = 250 * time.Millisecond

// emit counts the cycle, and gives it its status fields and events. failure is empty for a success.
func (c *cycle) emit(failure string, status remote.Fields) {
	succeeded := failure == ""
	counters := c.health.record(c.Key, failure)
	scope := c.scope().With(counters)
	var err error
	c.Object.patch, err = c.spec.StatusPatch(scope, succeeded, status)
	if err != nil {
		c.Warn(meta.ReplyAdvice, "%v", err)
	}

	builtIn := remote.Notice{Type: corev1.EventTypeNormal, Reason: c.kind.Kind + "Reconciled", Message: "Reconciled"}
	if !succeeded {
		builtIn = remote.Notice{Type: corev1.EventTypeWarning, Reason: c.kind.Kind + "ReconcileError", Message: failure}
	}
	notices := append(c.spec.Notices(scope, succeeded), builtIn)
	earlier := c.memory.notices
	if earlier == nil && c.repeatsStored(failure) {
		// These events were recorded before the controller restarted.
		earlier = notices
	}
	sameResult := len(earlier) > 0 && earlier[len(earlier)-1].Type == builtIn.Type
	for _, notice := range notices {
		if !sameResult || !slices.Contains(earlier, notice) {
			c.Record(notice.Type, meta.Reason(text.Cut(notice.Reason, 128)), notice.Message)
		}
	}
	c.memory.notices = notices
}

// repeatsStored reports whether status already shows this result, at this generation.
func (c *cycle) repeatsStored(failure string) bool {
	if c.NewGeneration() {
		return false
	}
	ready := cmp.Or(conditions.Get(c.Stored, meta.ReadyCondition), &metav1.Condition{})
	if failure == "" {
		return ready.Status == metav1.ConditionTrue
	}
	return result.WithoutOverdue(ready.Message) == failure
}
