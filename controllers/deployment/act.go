package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
func (a actor) follow(scans map[rollout.ServerID]bool) {
	byClient := map[observer.Admin]bool{}
	for id, wanted := range scans {
		if adminClient := a.seen.clients[id]; a.seen.Servers[id].Err == nil {
			byClient[adminClient] = byClient[adminClient] || wanted
		}
	}
	a.observers.Follow(a.request.Key, byClient)
}

func (a actor) do(ctx context.Context, next action.Action) error {
	key := a.request.Key
	switch next := next.(type) {
	case rollout.Register:
		return a.callRestate(next.Server, next, func(w admin.Writer) error { return a.register(ctx, w, next) })
	case rollout.Deregister:
		return a.callRestate(next.Server, next, func(w admin.Writer) error { return a.deregister(ctx, w, next.ID) })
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

func (a actor) register(ctx context.Context, writer admin.Writer, register rollout.Register) error {
	return a.observers.Write(a.request.Key, writer.Client, "register "+register.Version, func() (observer.Shows, error) {
		registered, err := writer.Register(ctx, register.Request)
		if err != nil {
			return nil, err
		}
		a.memory.keepReceipt(register.Version, rollout.Receipt{Registered: registered, Superseded: register.Superseded})
		return func(routing *restate.Routing) bool {
			_, known := routing.Deployments[registered.ID]
			routedElsewhere := func(service string) bool { return routing.Latest[service] != registered.ID }
			return known && !slices.ContainsFunc(registered.Services, routedElsewhere)
		}, nil
	})
}

func (a actor) deregister(ctx context.Context, writer admin.Writer, id string) error {
	isGone := func(routing *restate.Routing) bool {
		_, known := routing.Deployments[id]
		return !known
	}
	return a.observers.Write(a.request.Key, writer.Client, "deregister "+id, func() (observer.Shows, error) {
		return isGone, writer.Deregister(ctx, id)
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
