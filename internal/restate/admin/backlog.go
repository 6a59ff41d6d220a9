package admin

import (
	"context"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// backlogQuery counts an invocation that backs off as due, since that is what one does while its service has no pod.
// The rows without a service are the deployments, which a node that is still starting does not know.
const backlogQuery = `SELECT target_service_name AS service, pinned_deployment_id AS deployment,
  count(*) FILTER (WHERE status = 'running') AS running, count(*) FILTER (WHERE status <> 'running') AS due
  FROM sys_invocation WHERE status IN ('running', 'ready', 'backing-off', 'pending') GROUP BY 1, 2
UNION ALL SELECT NULL AS service, id, 0 AS running, 0 AS due FROM sys_deployment`

// Backlogs counts the work of all services, without the invocations that are delayed, suspended or paused.
func (c Client) Backlogs(ctx context.Context) ([]restate.Backlog, error) {
	rows, err := query[restate.Backlog](ctx, c, scanTimeout, backlogQuery)
	if err == nil && len(rows) == 0 {
		err = missingRows()
	}
	return slices.DeleteFunc(rows, func(row restate.Backlog) bool { return row.Service == "" }), err
}
