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
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

var released = outcome.Finish(meta.DeleteRequested, "Nothing holds the deletion")

// Finalize holds a deletion until the server has answered ok. While only others hold it, the server gets ordinary calls.
func (r *Runner) Finalize(ctx context.Context, pass *frame.Pass[*Target]) (outcome.Outcome, error) {
	c := r.begin(pass)
	if !slices.ContainsFunc(c.Object.GetFinalizers(), r.isOurs) {
		if r.server == nil || len(r.finalizers) > 0 {
			return outcome.Defer(), nil
		}
		return c.run(ctx, c.checkGates, c.consult), nil
	}
	if r.server == nil || len(r.finalizers) == 0 {
		return released, nil
	}
	policy := cmp.Or(r.server.Finalize, &remote.Finalize{Deadline: remote.Duration{Duration: remote.DefaultDeadline}})
	// What the server then destroys cannot be brought back, and the spec may just have asked to retain it.
	if err := c.Confirm(ctx); err != nil {
		return outcome.Outcome{}, err
	}
	if retain, err := policy.Retain.Holds(c.scope()); err != nil {
		return c.fail(err, nil), nil
	} else if retain && policy.Retain.IsSet() {
		return released, c.orphanChildren(ctx)
	}

	c.finalizing = true
	result := c.run(ctx, c.consult)
	if result.Class == outcome.Done && !c.requeued {
		return released, nil
	}
	if result.Class == outcome.Done {
		result = outcome.Wait(meta.Finalizing, "The server has not finished cleaning up").Within(result.After)
	}
	return c.atDeadline(policy, result), nil
}

func (c *cycle) atDeadline(policy *remote.Finalize, result outcome.Outcome) outcome.Outcome {
	const retryOverdue = 10 * time.Second
	left := c.Object.GetDeletionTimestamp().Add(policy.Deadline.Duration).Sub(c.Now)
	switch {
	case left > 0 && result.Class == outcome.Fault:
		// The frame's back-off comes back soon enough.
		return result
	case left > 0:
		return result.Within(left)
	case policy.OnDeadline == remote.ReleaseWhenLate:
		c.Warn(meta.FinalizeOverdue, "Released after %v, although the server has not finished cleaning up. %s", policy.Deadline, result.Message)
		return released
	case result.Class == outcome.Undecided:
		return result
	}
	overdue := outcome.Stall(meta.FinalizeOverdue, "%s", brief(fmt.Sprintf("The cleanup outlasts its deadline of %v: %s", policy.Deadline, result.Message)))
	return overdue.Within(result.After).Within(retryOverdue)
}

// orphanChildren takes the target off its children's owners, so that they outlive it.
func (c *cycle) orphanChildren(ctx context.Context) error {
	for _, child := range c.ownedChildren() {
		_, err := apply.Edit(ctx, c.Writer, child, func(child *unstructured.Unstructured) {
			child.SetOwnerReferences(slices.DeleteFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == c.Object.GetUID() }))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
