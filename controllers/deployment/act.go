package deployment

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/observer"
)

// moveTimeout bounds how long reading the invocations to move holds up a reconcile, and how long moving those
// of one version does.
const moveTimeout = 20 * time.Second

type shows = observer.Shows

// actor carries out one plan.
type actor struct {
	request   *request
	seen      observation
	observers *observer.Pool
	memory    *memory
}

// carryOut runs the plan's tasks in order, and returns those that have failed or were skipped.
func (a actor) carryOut(ctx context.Context, plan rollout.Plan) []rollout.Failure {
	failures := rollout.CarryOut(plan.Tasks, func(actions action.List) error {
		return a.request.Act(ctx, actions, a.do)
	})
	a.memory.nextMove = plan.NextMove
	a.follow(plan.Scans)
	return failures
}

// follow tells the observers which Restates the object still asks about, and where it needs scans.
func (a actor) follow(scans map[rollout.ServerID]restate.Needs) {
	byClient := map[observer.Admin]restate.Needs{}
	for id, needs := range scans {
		if a.seen.Servers[id].Err != nil {
			continue
		}
		// Two endpoints may name one admin API.
		adminClient := a.seen.clients[id]
		merged := restate.Needs{}
		maps.Copy(merged, byClient[adminClient])
		maps.Copy(merged, needs)
		byClient[adminClient] = merged
	}
	a.observers.Follow(a.request.Key, byClient)
}

func (a actor) do(ctx context.Context, next action.Action) error {
	key := a.request.Key
	switch next := next.(type) {
	case rollout.Register:
		return a.registerInTurn(ctx, next)
	case rollout.Deregister:
		return a.write(next.Server, next, func(w admin.Writer) (shows, error) { return deregister(ctx, w, next.ID) })
	case rollout.ChangeSettings:
		return a.write(next.Server, next, func(w admin.Writer) (shows, error) {
			return changeSettings(ctx, w, next.Services)
		})
	case rollout.Subscribe:
		return a.write(next.Server, next, func(w admin.Writer) (shows, error) { return subscribe(ctx, w, next.Subscription) })
	case rollout.Unsubscribe:
		return a.write(next.Server, next, func(w admin.Writer) (shows, error) { return unsubscribe(ctx, w, next.ID) })
	case rollout.RestoreSettings:
		return a.callRestate(next.Server, next, func(w admin.Writer) error { return restore(ctx, w, next) })
	case rollout.ResumeInvocations:
		return a.callRestate(next.Server, next, func(w admin.Writer) error { return resume(ctx, w, next.Invocations) })
	case rollout.Rescan:
		a.observers.Rescan(key)
	case rollout.RereadRouting:
		a.observers.Reread(key)
	case rollout.ForgetReceipt:
		a.memory.forgetReceipt(next.Version)
	case rollout.Count:
		a.count(next)
	default:
		return fmt.Errorf("a RestateDeployment has no action %T", next)
	}
	return nil
}

func (a actor) callRestate(id rollout.ServerID, next action.Action, call func(admin.Writer) error) error {
	err := a.seen.Servers[id].Err
	if err == nil {
		err = call(admin.Writer{Client: a.seen.clients[id]})
	}
	if err != nil {
		return &rollout.AdminError{Server: id, Action: next, Err: err}
	}
	return nil
}

// write runs a call in the object's turn at a Restate. Earlier answers about the routing then no longer count.
func (a actor) write(id rollout.ServerID, next action.Action, call func(admin.Writer) (shows, error)) error {
	return a.callRestate(id, next, func(w admin.Writer) error {
		return a.observers.Write(a.request.Key, w.Client, next.Describe(), func() (shows, error) { return call(w) })
	})
}

func restore(ctx context.Context, writer admin.Writer, restore rollout.RestoreSettings) error {
	if err := writer.RestoreSettings(ctx, restore.Settings); err != nil {
		return fmt.Errorf("restoring the settings of %s: %w", restore.Settings.Service, err)
	}
	return nil
}

// resume tries every invocation, and returns the first failure.
func resume(ctx context.Context, writer admin.Writer, invocations []rollout.Resumption) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	var first error
	for _, invocation := range invocations {
		resumed, err := writer.Resume(ctx, invocation.ID, invocation.Deployment)
		if !resumed && err == nil && invocation.MayPause {
			err = writer.Pause(ctx, invocation.ID)
		}
		first = cmp.Or(first, err)
	}
	return first
}

func (a actor) count(count rollout.Count) {
	key := a.request.Key
	if count.Rollbacks > 0 {
		metrics.Rollbacks.WithLabelValues(key.Namespace, key.Name).Add(float64(count.Rollbacks))
	}
	for label, invocations := range map[string]int{"moved": count.Moved, "returned": count.Returned} {
		if invocations > 0 {
			metrics.MovedInvocations.WithLabelValues(key.Namespace, key.Name, label).Add(float64(invocations))
		}
	}
}
