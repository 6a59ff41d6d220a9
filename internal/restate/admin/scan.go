package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// scanQuery covers all deployments in one scan of the invocations. Its last row is a constant, which tells an
// incomplete reply from one that means that there is no work.
//
// Restate before 1.7 refuses two equal expressions in one SELECT, even two NULLs, unless they have names.
const scanQuery = `SELECT 'latest' AS kind, deployment_id AS deployment, name AS service, 1 AS n, 0 AS total,
  NULL AS witness FROM sys_service
UNION ALL SELECT 'open', pinned_deployment_id, target_service_name, count(*) FILTER (WHERE status <> 'completed'),
  count(*), min(id) FILTER (WHERE status <> 'completed') FROM sys_invocation_status GROUP BY 2, 3
UNION ALL SELECT 'attempt', last_attempt_deployment_id, NULL AS service, count(*), 0, NULL AS witness
  FROM sys_invocation_state WHERE in_flight GROUP BY 2
UNION ALL SELECT 'known', id, NULL AS service, 1, 0, NULL AS witness FROM sys_deployment
UNION ALL SELECT 'answered', NULL AS deployment, NULL AS service, 1, 0, NULL AS witness`

// pinsQuery reads only the named rows, since an invocation's id is its key.
const pinsQuery = `SELECT id, pinned_deployment_id AS pin FROM sys_invocation_status
  WHERE id IN (%s) AND status <> 'completed'`

// Pins returns the deployment that each of some invocations is pinned to, or "". Those that have ended are left out.
func (c Client) Pins(ctx context.Context, invocations []string) (map[string]string, error) {
	rows, err := query[struct{ ID, Pin string }](ctx, c, readTimeout, fmt.Sprintf(pinsQuery, quoteAll(invocations)))
	pins := map[string]string{}
	for _, row := range rows {
		pins[row.ID] = row.Pin
	}
	return pins, err
}

// Scan counts unfinished invocations. It reads a whole table, so call it sparingly.
func (c Client) Scan(ctx context.Context) (*restate.Scan, error) {
	rows, err := query[struct {
		Kind, Deployment, Service, Witness string
		N, Total                           int64
	}](ctx, c, scanTimeout, scanQuery)
	if err != nil {
		return nil, err
	}
	scan := &restate.Scan{
		Known: map[string]bool{}, Latest: map[string]string{},
		Pinned: map[string]int64{}, Running: map[string]int64{}, Unpinned: map[string]int64{},
		PinnedWitness: map[string]string{}, UnpinnedWitness: map[string]string{},
	}
	answered := false
	for _, row := range rows {
		scan.Rows += row.Total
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
			scan.PinnedWitness[row.Deployment] = cmp.Or(row.Witness, scan.PinnedWitness[row.Deployment])
		case row.Kind == "open":
			scan.Unpinned[row.Service] += row.N
			scan.UnpinnedWitness[row.Service] = row.Witness
		}
	}
	if !answered {
		return nil, missingRows()
	}
	return scan, nil
}
