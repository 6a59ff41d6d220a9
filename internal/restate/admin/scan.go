package admin

import (
	"context"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// scanQuery covers all deployments in one scan of the invocations. Its last row is a constant, which tells an
// incomplete reply from one that means that there is no work.
//
// Restate before 1.7 refuses two equal expressions in one SELECT, even two NULLs, unless they have names.
const scanQuery = `SELECT 'latest' AS kind, deployment_id AS deployment, name AS service, 1 AS n FROM sys_service
UNION ALL SELECT 'open', pinned_deployment_id, target_service_name, count(*)
  FROM sys_invocation_status WHERE status <> 'completed' GROUP BY 2, 3
UNION ALL SELECT 'attempt', last_attempt_deployment_id, NULL, count(*)
  FROM sys_invocation_state WHERE in_flight GROUP BY 2
UNION ALL SELECT 'known', id, NULL, 1 FROM sys_deployment
UNION ALL SELECT 'answered', NULL AS deployment, NULL AS service, 1`

// Scan counts unfinished invocations. It reads a whole table, so call it sparingly.
func (c Client) Scan(ctx context.Context) (*restate.Scan, error) {
	rows, err := query[struct {
		Kind, Deployment, Service string
		N                         int64
	}](ctx, c, scanTimeout, scanQuery)
	if err != nil {
		return nil, err
	}
	scan := &restate.Scan{
		Known: map[string]bool{}, Latest: map[string]string{},
		Pinned: map[string]int64{}, Running: map[string]int64{}, Unpinned: map[string]int64{},
	}
	answered := false
	for _, row := range rows {
		switch {
		case row.Kind == "answered":
			answered = true
		case row.Kind == "known":
			scan.Known[row.Deployment] = true
		case row.Kind == "latest":
			scan.Latest[row.Service] = row.Deployment
		case row.Kind == "attempt":
			scan.Running[row.Deployment] += row.N
		case row.Kind == "open" && row.Deployment != "":
			scan.Pinned[row.Deployment] += row.N
		case row.Kind == "open":
			scan.Unpinned[row.Service] += row.N
		}
	}
	if !answered {
		return nil, missingRows()
	}
	return scan, nil
}
