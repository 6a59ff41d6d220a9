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

// Finalize holds a deletion until the server has answered ok. If the target has only other controllers'
// finalizers, the server gets ordinary calls.
func (r *Runner) Finalize(ctx context.Context, request *reconciler.Request[*Target]) result.Result {
	c := r.begin(request)
	if !slices.ContainsFunc(c.Object.GetFinalizers(), r.isOurs) {
		if r.server == nil || len(r.finalizers) > 0 {
			return result.KeepStatus()
		}
		return c.run(ctx, c.checkGates, c.callServer)
	}
	if r.server == nil || len(r.finalizers) == 0 {
		return released
	}
	defaultPolicy := &remote.Finalize{Deadline: remote.Duration{Duration: remote.DefaultDeadline}}
	policy := cmp.Or(r.server.Finalize, defaultPolicy)
	// The cached target may be stale, and a newer spec may ask to retain what the server would destroy for good.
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
	res := c.run(ctx, c.callServer)
	if res.Class == result.Done && !c.requeued {
		return released
	}
	if res.Class == result.Done {
		res = result.Wait(meta.Finalizing, "The server has not finished cleaning up").RequeueAfter(res.After)
	}
	// A cleanup has its own deadline.
	res.Expected = true
	return c.atDeadline(policy, res)
}

func (c *cycle) atDeadline(policy *remote.Finalize, res result.Result) result.Result {
	const retryOverdue = 10 * time.Second
	left := c.Object.GetDeletionTimestamp().Add(policy.Deadline.Duration).Sub(c.Now)
	switch {
	case left > 0 && res.Class == result.Fault:
		// The reconciler retries a fault with a back-off, which is soon enough to notice the deadline.
		return res
	case left > 0:
		return res.RequeueAfter(left)
	case policy.OnDeadline == remote.ReleaseWhenLate:
		c.Warn(meta.FinalizeOverdue,
			"Released after %v, although the server has not finished cleaning up. %s", policy.Deadline, res.Message)
		return released
	case res.Class == result.Unchanged:
		return res
	}
	message := fmt.Sprintf("The cleanup outlasts its deadline of %v: %s", policy.Deadline, res.Message)
	overdue := result.Stall(meta.FinalizeOverdue, "%s", brief(message))
	return overdue.RequeueAfter(res.After).RequeueAfter(retryOverdue)
}

// orphanChildren takes the target off its children's owners, so that they outlive it.
func (c *cycle) orphanChildren(ctx context.Context) error {
	isTarget := func(owner metav1.OwnerReference) bool { return owner.UID == c.Object.GetUID() }
	for _, child := range c.ownedChildren() {
		_, err := apply.PatchLocked(ctx, c.Writer, child, func(child *unstructured.Unstructured) {
			child.SetOwnerReferences(slices.DeleteFunc(child.GetOwnerReferences(), isTarget))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
