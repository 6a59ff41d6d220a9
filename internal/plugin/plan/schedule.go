package plan

import (
	"cmp"
	"fmt"

	"k8s.io/utils/ptr"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

// schedule reports the changes of spec.backups. before is nil for a new cluster.
func (o *objectPlan) schedule(before, after *v1.RestateCluster) {
	before = cmp.Or(before, &v1.RestateCluster{})
	was, is := before.Spec.Backups, after.Spec.Backups
	switch {
	case is == nil && was != nil:
		o.add(Update, "takes no more scheduled backups, and those that exist stay")
	case is == nil:
	case was == nil || describeSchedule(before) != describeSchedule(after):
		o.add(Update, "%s", describeSchedule(after))
	}
	if was != nil && is != nil && is.Kept() < was.Kept() {
		o.add(DataLoss, "keeps %s in place of %d, and deletes the older ones with their snapshots",
			count(is.Kept(), "scheduled backup"), was.Kept())
	}
}

func describeSchedule(c *v1.RestateCluster) string {
	backups := c.Spec.Backups
	text := fmt.Sprintf("takes a backup at %q, and keeps %d", backups.Schedule, backups.Kept())
	if nodes := ptr.Deref(c.Spec.Compute.Replicas, 1); nodes > 1 && backups.MaxDowntime != "" {
		text += fmt.Sprintf(". Each stops all nodes for up to %s", backups.MaxDowntime)
	}
	return text
}
