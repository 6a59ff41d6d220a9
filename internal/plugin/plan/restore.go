package plan

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// restore reports a new cluster that starts from a backup, or returns why the operator would refuse that.
func (o *objectPlan) restore(ctx context.Context, c *v1.RestateCluster, replicas int32) error {
	if err := o.checkNoVolumes(ctx, c); err != nil {
		return err
	}
	if err := o.after.CheckRestore(c); err != nil {
		return err
	}
	from := c.Spec.Restore.From
	if c.Spec.IsDrill() {
		o.add(Create, "created with %s from RestateBackup %s, as a drill that reaches no service",
			count(replicas, "node"), from)
	} else {
		o.add(Create, "created with %s from RestateBackup %s. Steps after that backup run again",
			count(replicas, "node"), from)
	}
	b := render.Lookup[*v1alpha1.RestateBackup](o.after.Set, v1alpha1.BackupKind, "", from)
	switch {
	case b == nil && o.Live != nil && !o.CannotListBackups:
		o.add(Note, "RestateBackup %s does not exist, and the cluster waits until it does", from)
	case b == nil || b.Spec.Contents == nil:
		o.add(Unknown, "RestateBackup %s was not examined, because its contents could not be read here. "+
			"The operator refuses a cluster that does not fit them", from)
	}
	if b != nil && b.Spec.Cluster != c.Name && !c.Spec.IsDrill() && o.stillRuns(b.Spec.Cluster) {
		o.add(Note, "the restore is refused while RestateCluster %s runs. For a drill beside it, "+
			"set spec.restore.isolated", b.Spec.Cluster)
	}
	return nil
}

// stillRuns reports whether a cluster has nodes after the change.
func (o *objectPlan) stillRuns(name string) bool {
	c := render.Lookup[*v1.RestateCluster](o.after.Set, v1.ClusterKind, "", name)
	return c != nil && !o.isPruned(render.KeyOf(c)) && ptr.Deref(c.Spec.Compute.Replicas, 1) > 0
}

// checkNoVolumes refuses a restore over the volumes that an earlier cluster of the same name has left.
func (o *objectPlan) checkNoVolumes(ctx context.Context, c *v1.RestateCluster) error {
	if o.Live == nil {
		return nil
	}
	var claims corev1.PersistentVolumeClaimList
	err := o.Live.List(ctx, &claims, client.InNamespace(c.Name), client.MatchingLabels(v1.SelectorLabels(c.Name)))
	if err != nil {
		return err
	}
	at := slices.IndexFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[meta.RestoredAnnotation] == "" && claim.DeletionTimestamp == nil
	})
	if at < 0 {
		return nil
	}
	return result.Stall(meta.RestoreRefused, "spec.restore never changes data that exists, and "+
		"PersistentVolumeClaim %s/%s does", c.Name, claims.Items[at].Name).Problem()
}

// checkLateRestore refuses a restore into a cluster that exists. before is nil if only the StatefulSet does.
func (o *objectPlan) checkLateRestore(before, after *v1.RestateCluster) error {
	const rule = "spec.restore starts only a new cluster, and never changes one that has data"
	if before == nil || after.Spec.Restore == nil {
		return nil
	}
	from := after.Spec.Restore.From
	switch was, done := before.Spec.Restore, before.Status.Restore; {
	case was != nil && was.From == from, done != nil && done.From == from:
	case was != nil && o.Live == nil:
		// The commit may correct the name of a backup that was never found.
		o.addDoubt(rule)
	default:
		return result.Stall(meta.RestoreRefused, "%s. Revert that field", rule).Problem()
	}
	return nil
}
