package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// remoteOperatorOf returns the RemoteOperator that reconciles a kind, or nil.
func (i Inspector) remoteOperatorOf(ctx context.Context, kind schema.GroupKind) (*v1alpha1.RemoteOperator, error) {
	var all v1alpha1.RemoteOperatorList
	err := i.Client.List(ctx, &all)
	isUnavailable := apimeta.IsNoMatchError(err) || apierrors.IsForbidden(err)
	if err != nil && !isUnavailable {
		return nil, err
	}
	at := slices.IndexFunc(all.Items, func(operator v1alpha1.RemoteOperator) bool {
		targetsKind := operator.Spec.Target.GroupVersionKind().GroupKind() == kind
		isDuplicate := conditions.GetReason(&operator, meta.ReadyCondition) == string(meta.TargetTaken)
		return targetsKind && !isDuplicate
	})
	if at < 0 {
		return nil, nil
	}
	return &all.Items[at], nil
}

// checkRemoteOperator finds why a target's RemoteOperator does not reconcile it.
func (q *inquiry) checkRemoteOperator() {
	if q.remote == nil || len(q.Findings) > 0 {
		return
	}
	name := "RemoteOperator " + q.remote.Name
	spec, _ := remote.Parse(q.remote)
	ready := conditions.Get(q.remote, meta.ReadyCondition)
	switch {
	case meta.Suspended(q.remote):
		q.find(Suspended, name+" is suspended.", "kubectl restate resume remoteoperator/%s", q.remote.Name)
	case len(q.remote.Status.MissingRights) > 0 && ready != nil:
		q.find(MissingRight, name+" waits. "+ready.Message, "Grant those permissions, and its controller starts.")
	case ready != nil && !conditions.IsReady(q.remote):
		q.find(NoOperator, name+" does not run. "+ready.Message, "kubectl restate why remoteoperator/%s", q.remote.Name)
	case spec != nil && !spec.Covers(q.object.GetNamespace()):
		message := fmt.Sprintf("The namespace lists of %s leave out %s.", name, q.object.GetNamespace())
		q.find(NotWatched, message, "Change them, or move the object.")
	}
}
