package inspect

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

func timestamp(at metav1.Time) string { return at.UTC().Format(time.RFC3339) }

func describeBackup(node *Node, b *v1alpha1.RestateBackup) {
	if node.State == Stalled && b.Status.Phase == v1alpha1.BackupFailed && b.DeletionTimestamp == nil {
		node.State = Failed
	}
	var facts []string
	if b.Spec.Contents != nil {
		facts = append(facts, "Taken at "+timestamp(b.Spec.Contents.TakenAt))
	}
	if b.Status.Downtime != "" {
		facts = append(facts, "The nodes were down for "+b.Status.Downtime)
	}
	// One line is enough for a completed backup, of which a cluster can have many.
	if node.State == Ready && len(facts) > 0 {
		node.Message = strings.Join(facts, ". ")
	}
}

// describeBackupsOf sums up a cluster's backups and its restore.
func describeBackupsOf(c *v1.RestateCluster) (details []string) {
	if backups := c.Status.Backups; backups != nil {
		summary := "No backup has completed"
		if backups.LastCompletedAt != nil {
			summary = fmt.Sprintf("The last backup is %s, taken at %s",
				backups.LastCompleted, timestamp(*backups.LastCompletedAt))
		}
		if backups.NextAt != nil {
			summary += ". The next is at " + timestamp(*backups.NextAt)
		}
		details = append(details, summary)
	}
	if restore := c.Status.Restore; restore != nil {
		verb := "Restoring"
		if restore.Completed {
			verb = "Restored"
		}
		summary := fmt.Sprintf("%s from %s, taken at %s", verb, restore.From, timestamp(restore.TakenAt))
		if c.Spec.IsDrill() {
			summary += ". It is a drill, and reaches no service"
		}
		details = append(details, summary)
	}
	return details
}
