package reconciler

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Act carries out actions in order, up to the first that fails. It calls own for each action that
// package action does not define.
func (r *Request[T]) Act(
	ctx context.Context, actions action.List, own func(context.Context, action.Action) error,
) error {
	logger := log.FromContext(ctx).V(1)
	for _, next := range actions {
		if logger.Enabled() {
			logger.Info("Acting", "action", next.Describe())
		}
		if err := r.act(ctx, next, own); err != nil {
			return err
		}
	}
	return nil
}

func (r *Request[T]) act(
	ctx context.Context, next action.Action, own func(context.Context, action.Action) error,
) error {
	switch a := next.(type) {
	case action.Confirm:
		return r.Confirm(ctx)
	case action.ConfirmExists:
		return r.confirmExists(ctx, a.Object)
	case action.Create:
		return r.Writer.Create(ctx, a.Object)
	case action.Apply:
		return r.apply(ctx, a)
	case action.ApplySpec:
		return r.Writer.ApplySpec(ctx, a.Object, a.Manager, a.Spec)
	case action.Patch:
		return r.Writer.Patch(ctx, a.Before, a.After, a.Locked)
	case action.Annotate:
		return r.Writer.Annotate(ctx, a.Object, a.Manager, a.Annotations)
	case action.Scale:
		return r.Writer.Scale(ctx, a.Object, a.Manager, a.Replicas)
	case action.Delete:
		propagation := cmp.Or(a.Propagation, metav1.DeletePropagationBackground)
		if a.Locked {
			return r.Writer.DeleteUnchanged(ctx, a.Object, propagation)
		}
		return r.Writer.Delete(ctx, a.Object, propagation)
	case action.ForceDelete:
		return r.Writer.ForceDelete(ctx, a.Pod)
	case action.Event:
		r.RecordAll([]action.Event{a})
		return nil
	}
	return own(ctx, next)
}

func (r *Request[T]) confirmExists(ctx context.Context, observed client.Object) error {
	live := apply.MetadataOf(observed)
	err := client.IgnoreNotFound(r.API.Get(ctx, client.ObjectKeyFromObject(observed), live))
	if err == nil && live.UID != observed.GetUID() {
		return result.Outdated(observed.GetName())
	}
	return err
}

func (r *Request[T]) apply(ctx context.Context, a action.Apply) error {
	options := []apply.Option{apply.As(cmp.Or(a.Manager, meta.Operator))}
	if a.AdoptUID != "" {
		isChild := func(live client.Object) bool { return live.GetUID() == a.AdoptUID }
		options = append(options, apply.Claiming(isChild))
	}
	changed, err := r.Writer.ApplyIfChanged(ctx, a.Object, options...)
	if changed && a.Invalidates {
		return action.ErrInvalidated
	}
	return err
}

// RecordAll records the events of a decision.
func (r *Request[T]) RecordAll(events []action.Event) {
	for _, event := range events {
		about := cmp.Or[client.Object](event.About, r.Object)
		if event.Warning {
			r.warnAbout(about, event.Reason, event.Note)
		} else {
			r.record(about, corev1.EventTypeNormal, event.Reason, event.Note)
		}
	}
}
