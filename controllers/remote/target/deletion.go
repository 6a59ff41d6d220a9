package target

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

var released = result.Ready(meta.DeleteRequested, "Nothing holds the deletion")

// Finalize holds a deletion until the server has answered ok. While only others hold it, the server gets ordinary calls.
func (r *Runner) Finalize(ctx context.Context, request *reconciler.Request[*Target]) result.Result {
	c := r.begin(request)
	if !slices.ContainsFunc(c.Object.GetFinalizers(), r.isOurs) {
		if r.server == nil || len(r.finalizers) > 0 {
			return result.KeepStatus()
		}
		return c.run(ctx, c.checkGates, c.consult)
	}
	if r.server == nil || len(r.finalizers) == 0 {
		return released
	}
	policy := cmp.Or(r.server.Finalize, &remote.Finalize{Deadline: remote.Duration{Duration: remote.DefaultDeadline}})
	// What the server then destroys cannot be brought back, and the spec may just have asked to retain it.
	if err := c.Confirm(ctx); err != nil {
		return result.Of(err)
	}
	retain, err := policy.Retain.Holds(c.scope())
	if err != nil {
		return c.fail(err, nil)
	}
	if retain && policy.Retain.IsSet() {
		return result.First(result.Of(c.orphanChildren(ctx)), released)
	}

	c.finalizing = true
	outcome := c.run(ctx, c.consult)
	if outcome.Class == result.Done && !c.requeued {
		return released
	}
	if outcome.Class == result.Done {
		outcome = result.Wait(meta.Finalizing, "The server has not finished cleaning up").RequeueAfter(outcome.After)
	}
	return c.atDeadline(policy, outcome)
}

func (c *cycle) atDeadline(policy *remote.Finalize, outcome result.Result) result.Result {
	const retryOverdue = 10 * time.Second
	left := c.Object.GetDeletionTimestamp().Add(policy.Deadline.Duration).Sub(c.Now)
	switch {
	case left > 0 && outcome.Class == result.Fault:
		// The frame's back-off comes back soon enough.
		return outcome
	case left > 0:
		return outcome.RequeueAfter(left)
	case policy.OnDeadline == remote.ReleaseWhenLate:
		c.Warn(meta.FinalizeOverdue, "Released after %v, although the server has not finished cleaning up. %s", policy.Deadline, outcome.Message)
		return released
	case outcome.Class == result.Unchanged:
		return outcome
	}
	overdue := result.Stall(meta.FinalizeOverdue, "%s", brief(fmt.Sprintf("The cleanup outlasts its deadline of %v: %s", policy.Deadline, outcome.Message)))
	return overdue.RequeueAfter(outcome.After).RequeueAfter(retryOverdue)
}

// orphanChildren takes the target off its children's owners, so that they outlive it.
func (c *cycle) orphanChildren(ctx context.Context) error {
	for _, child := range c.ownedChildren() {
		_, err := apply.PatchLocked(ctx, c.Writer, child, func(child *unstructured.Unstructured) {
			child.SetOwnerReferences(slices.DeleteFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == c.Object.GetUID() }))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
