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
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/text"
)

// brief cuts a message to the protocol's limit.
func brief(message string) string { return text.Cut(message, 256) }

func (c *cycle) succeed(status remote.Fields, after time.Duration) outcome.Outcome {
	if after == 0 {
		var err error
		if after, err = c.spec.RequeueAfter(c.scope()); err != nil {
			return c.fail(err, nil)
		}
	}
	c.emit("", status)
	return serversVerdict(status).Within(after)
}

var validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]{0,200}[A-Za-z0-9_])?$`)

// serversVerdict lets a server's own Ready or Stalled condition stand, in the form that kstatus reads.
func serversVerdict(status remote.Fields) outcome.Outcome {
	result := outcome.Finish(meta.ReconcileSucceeded, "Reconciled")
	for _, condition := range conditionsIn(status) {
		holds := condition["status"] == string(metav1.ConditionTrue)
		switch {
		case result.Class == outcome.Stalled:
			continue
		case condition["type"] == meta.StalledCondition && holds:
			result.Class = outcome.Stalled
		case condition["type"] == meta.ReadyCondition && !holds, condition["type"] == meta.ReconcilingCondition && holds:
			result.Class = outcome.Waiting
		case condition["type"] != meta.ReadyCondition || result.Class != outcome.Done:
			continue
		}
		message, _ := condition["message"].(string)
		result.Message = brief(message)
		if reason, _ := condition["reason"].(string); validReason.MatchString(reason) {
			result.Reason = meta.Reason(reason)
		}
	}
	return result
}

func (c *cycle) fail(err error, status remote.Fields) outcome.Outcome {
	// The first is a stop, and the second a race with another writer of the target. Neither is the server's failure.
	if c.frame.Cache.Lifetime().Err() != nil || (apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)) {
		return outcome.Defer().Within(raceRetry)
	}
	result := outcome.Fail(meta.ReconcileError, "%v", err)
	if carried, ok := outcome.Of(err); ok && carried.Class == outcome.Stalled {
		result.Class, result.After = carried.Class, carried.After
		if carried.Reason == meta.HandlerFailed {
			result.Reason = carried.Reason
		}
	}
	result.Message = brief(result.Message)
	c.emit(result.Message, status)
	return result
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
