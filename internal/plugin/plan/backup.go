package plan

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// backup reports what a RestateBackup does to its cluster. before is nil if it is new.
func (o *objectPlan) backup(before, after *v1alpha1.RestateBackup) error {
	switch {
	case before == nil && o.CannotListBackups:
		o.add(Unknown, "not examined, because you may not list the cluster's RestateBackups. It may exist already")
		return nil
	case before == nil && after.Spec.Contents != nil:
		o.add(Create, "created over snapshots that exist, so it takes no backup and stops nothing")
		return nil
	case before == nil:
		return o.takeBackup(after, Create, "created")
	}
	if after.Spec.DeletionPolicy == v1.Delete && before.Spec.DeletionPolicy != v1.Delete {
		o.add(Update, "from now on, removing it deletes its snapshots")
	}
	// A backup is taken once, so a new spec starts one only if the backup never began.
	if after.Spec.Attempt != nil || after.Spec.Contents != nil || equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	isCorrected := o.before.CheckNew(before) != nil && o.after.CheckNew(after) == nil
	if o.Live != nil || isCorrected || before.Spec.Cluster != after.Spec.Cluster {
		return o.takeBackup(after, Update, "changed")
	}
	o.addDoubt("if the backup never began, this change starts it")
	return nil
}

func (o *objectPlan) takeBackup(b *v1alpha1.RestateBackup, effect Effect, verb string) error {
	c := render.Lookup[*v1.RestateCluster](o.after.Set, v1.ClusterKind, "", b.Spec.Cluster)
	if err := o.after.CheckNew(b); err != nil {
		return err
	}
	o.add(effect, "%s, and takes a backup of RestateCluster %s", verb, b.Spec.Cluster)
	if c == nil {
		o.add(Unknown, "not examined, because RestateCluster %s is not in the input. If that has several nodes, "+
			"the backup stops them", b.Spec.Cluster)
	} else if nodes := ptr.Deref(c.Spec.Compute.Replicas, 1); nodes > 1 {
		o.add(Outage, "stops the %d nodes of RestateCluster %s for up to %s", nodes, c.Name, b.Spec.MaxDowntime)
	}
	return nil
}

func (o *objectPlan) backupRemoval(b *v1alpha1.RestateBackup) {
	if b.Spec.DeletionPolicy == v1.Delete {
		o.add(DataLoss, "removed, and its snapshots are deleted")
	} else {
		o.add(Remove, "removed, snapshots kept")
	}
}

// noteBackupsStay says that the backups of a removed cluster are not removed with it, if it is known to have any.
func (o *objectPlan) noteBackupsStay(c *v1.RestateCluster) {
	hasBackups := c.Spec.Backups != nil || c.Status.Backups != nil
	for key, item := range o.Old {
		b, isBackup := item.Typed.(*v1alpha1.RestateBackup)
		hasBackups = hasBackups || (isBackup && b.Spec.Cluster == c.Name && !o.isPruned(key))
	}
	if hasBackups {
		o.add(Remove, "its backups stay, and no new one is taken")
	}
}
