package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// checkOutsideOperator looks for the traces of an operator that has no Deployment in this cluster.
func (q *inquiry) checkOutsideOperator(ctx context.Context) error {
	var leases coordinationv1.LeaseList
	named := client.MatchingFields{"metadata.name": meta.Operator}
	if err := q.Client.List(ctx, &leases, client.InNamespace(q.OperatorNamespace), named); err != nil {
		return err
	}
	held := slices.IndexFunc(leases.Items, isHeld)
	switch {
	case held >= 0:
		lease := leases.Items[held]
		q.Notes = append(q.Notes, fmt.Sprintf("The operator runs outside this cluster: %s holds the Lease %s/%s.",
			*lease.Spec.HolderIdentity, lease.Namespace, lease.Name))
	case len(leases.Items) == 0 && q.isGone:
		// Without the object, nothing shows whether an operator is at work.
	case len(leases.Items) == 0 && q.hasCurrentStatus():
		q.Notes = append(q.Notes, "An operator without a Deployment in this cluster has written its status. "+
			"To see that it still runs: kubectl restate reconcile "+q.reference())
	default:
		q.find(NoOperator, "No Deployment of the operator was found, and none that runs elsewhere is acting on it.",
			"Install the operator. If it runs outside this cluster, read its log.")
	}
	return nil
}

func isHeld(lease coordinationv1.Lease) bool {
	spec := lease.Spec
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil && time.Since(spec.RenewTime.Time) <= duration
}

// hasCurrentStatus reports whether the operator has answered the object's spec, and the last request to reconcile it.
func (q *inquiry) hasCurrentStatus() bool {
	generation, _, _ := unstructured.NestedInt64(q.object.Object, "status", "observedGeneration")
	handled, _, _ := unstructured.NestedString(q.object.Object, "status", "lastHandledReconcileAt")
	requested := q.object.GetAnnotations()[meta.RequestedAtAnnotation]
	isOurs := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == meta.Operator && entry.Subresource == "status"
	}
	isAnswered := generation == q.object.GetGeneration() && (requested == "" || requested == handled)
	return (isAnswered || meta.Suspended(q.object)) && slices.ContainsFunc(q.object.GetManagedFields(), isOurs)
}
