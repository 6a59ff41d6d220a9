// Package backup reconciles RestateBackups. It holds no rule of its own: those are in internal/backup.
package backup

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// uploadTimeout is how long the storage may take to make a snapshot ready. Some copy the whole volume elsewhere first.
const uploadTimeout = 12 * time.Hour

type request = reconciler.Request[*v1alpha1.RestateBackup]

type controller struct {
	// watched are the namespaces to act in. None means all.
	watched []string
}

// Reconcile takes the backup one step further, or checks that Kubernetes still knows its snapshots.
func (c *controller) Reconcile(ctx context.Context, r *request) result.Result {
	return c.run(ctx, r, backup.Reconcile)
}

// Finalize starts any nodes that the backup has stopped, and keeps or deletes the snapshots.
func (c *controller) Finalize(ctx context.Context, r *request) result.Result {
	return c.run(ctx, r, backup.Deletion)
}

func (c *controller) run(ctx context.Context, r *request, decide func(backup.Observed) backup.Plan) result.Result {
	var plan backup.Plan
	seen, err := reader{Reader: r.Reader, watched: c.watched}.observe(ctx, r.Object, r.Now)
	if err == nil {
		plan = decide(seen)
		err = r.Act(ctx, plan.Actions, func(_ context.Context, next action.Action) error {
			return fmt.Errorf("a RestateBackup has no action %T", next)
		})
	} else if backup.HasFailed(r.Object) {
		return result.KeepStatus().RequeueAfter(time.Second)
	}
	status, res := backup.Report(seen, plan, err)
	r.Object.Status = status
	return res
}

// Deadline gives the storage more time than any other wait gets, but only for snapshots that it has just cut.
func (c *controller) Deadline(b *v1alpha1.RestateBackup) reconciler.Deadline {
	deadline := reconciler.Deadline{Limit: meta.DefaultProgressDeadline, Attempt: fmt.Sprint(b.Generation)}
	if b.Spec.Attempt != nil && b.DeletionTimestamp == nil {
		deadline.Limit = uploadTimeout
	}
	return deadline
}

// Forget has nothing to drop.
func (c *controller) Forget(types.NamespacedName) {}
