package render

import (
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// CheckNew returns why the pods of an object that does not exist yet could never start, or why a new backup could
// never be taken.
func (r Renderer) CheckNew(object client.Object) error {
	switch object := object.(type) {
	case *v1.RestateCluster:
		return result.First(r.Cluster(object).CheckChange(nil), r.Cluster(object).CheckConfig()).Problem()
	case *v1alpha1.RestateBackup:
		c := Lookup[*v1.RestateCluster](r.Set, v1.ClusterKind, "", object.Spec.Cluster)
		if c != nil && object.Spec.Contents == nil {
			return backup.CheckRequest(object, ptr.Deref(c.Spec.Compute.Replicas, 1)).Problem()
		}
	}
	return nil
}

// CheckIgnored returns why an object would be Stalled although the operator applies the rest of its spec.
func (r Renderer) CheckIgnored(object client.Object) error {
	switch object := object.(type) {
	case *v1.RestateCluster:
		b := r.Cluster(object)
		options := b.CheckServerOptions(b.TaggedVersion())
		return result.First(b.CheckPoliciesAreManaged(), options, backup.CheckSchedule(object)).Problem()
	case *v1beta1.RestateDeployment:
		return subscriptions.CheckGroups(subscriptions.Declared(object.Spec.Services...)).Problem()
	}
	return nil
}

// CheckRestore returns why a cluster that does not exist yet could not start from its backup. It finds nothing if
// the set lacks the contents of that backup.
func (r Renderer) CheckRestore(object client.Object) error {
	c, isCluster := object.(*v1.RestateCluster)
	if !isCluster || c.Spec.Restore == nil {
		return nil
	}
	from := Lookup[*v1alpha1.RestateBackup](r.Set, v1alpha1.BackupKind, "", c.Spec.Restore.From)
	if from == nil || from.Spec.Contents == nil {
		return nil
	}
	return r.Cluster(c).CheckRestore(from).Problem()
}
