package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	cohortCase = `
  WHEN i.created_at >= TIMESTAMP %s AND (i.pinned_deployment_id = %s` +
		` OR (i.pinned_deployment_id IS NULL AND i.target_service_name IN (%s))) THEN %d`

	// The arguments are: 1, whether a failure's code is ignored; 2, whether an invocation is stuck; 3, the cohorts'
	// cases; 4, errorsOf; and 5, their deployment ids.
	//
	// Restate gives a cancelled or killed invocation the code 409. A journal's first command is the input, and its second
	// is written as the first step begins, so only a third shows progress. Its other entries prove nothing, since a
	// cancellation adds one without the handler. Each entry sets modified_at.
	tallyQuery = `SELECT 'count' AS kind, '' AS deployment, cohort,
  count(*) FILTER (WHERE status <> 'pending') AS total,
  count(*) FILTER (WHERE status = 'pending') AS queued,
  count(*) FILTER (WHERE (failure IS NOT NULL AND failure NOT LIKE '[409]%%' AND NOT (%[1]s))
    OR is_retried OR (%[2]s)) AS failing,
  count(*) FILTER (WHERE %[2]s) AS stuck,
  count(*) FILTER (WHERE coalesce(failure, '') NOT LIKE '[409]%%'
    AND (status IN ('completed', 'suspended') OR journal_commands_size > 2)) AS progressed,
  min(created_at) AS oldest
  FROM (SELECT CASE%[3]s END AS cohort, i.status, i.created_at, i.modified_at, i.journal_commands_size,
    CASE WHEN i.completion_result = 'failure' THEN i.completion_failure END AS failure,
    i.status IN ('backing-off', 'ready', 'paused') AND e.id IS NOT NULL AS is_retried
    FROM sys_invocation i LEFT JOIN (%[4]s GROUP BY id) e ON i.id = e.id WHERE i.status <> 'scheduled')
  GROUP BY cohort
UNION ALL SELECT 'known', id, NULL AS cohort, 0 AS total, 0 AS queued, 0 AS failing, 0 AS stuck, 0 AS progressed,
  NULL AS oldest FROM sys_deployment WHERE id IN (%[5]s)`
)

// Tally counts all cohorts in one query. A node that is still starting knows no deployments, and would report zero
// invocations. So a cohort's tally is nil if the answering node does not know its deployment.
func (c Client) Tally(ctx context.Context, cohorts []restate.Cohort) ([]*restate.Tally, error) {
	rows, err := query[struct {
		Kind, Deployment string
		Cohort           *int
		restate.Tally
	}](ctx, c, scanTimeout, tallySQL(cohorts))

	counts := map[int]restate.Tally{}
	known := map[string]bool{}
	for _, row := range rows {
		if row.Kind == "known" {
			known[row.Deployment] = true
		} else if row.Cohort != nil {
			counts[*row.Cohort] = row.Tally
		}
	}
	tallies := make([]*restate.Tally, len(cohorts))
	for i, cohort := range cohorts {
		if known[cohort.ID] {
			tallies[i] = new(counts[i])
		}
	}
	return tallies, err
}

func tallySQL(cohorts []restate.Cohort) string {
	var cases strings.Builder
	var ids []string
	ignored, stuck := []string{"false"}, []string{"false"}
	for i, cohort := range cohorts {
		ids = append(ids, cohort.ID)
		since := time.Unix(cohort.Since, 0).UTC().Format(time.RFC3339)
		fmt.Fprintf(&cases, cohortCase, quote(since), quote(cohort.ID), quoteAll(cohort.Services), i)
		if cohort.IgnoredCodes != "" {
			pattern := quote(`^\[(` + cohort.IgnoredCodes + `)\]`)
			ignored = append(ignored, fmt.Sprintf("cohort = %d AND regexp_like(failure, %s)", i, pattern))
		}
		if cohort.StuckAfter > 0 {
			const isStuck = "cohort = %d AND status = 'running' AND modified_at < now() - INTERVAL '%d seconds'"
			stuck = append(stuck, fmt.Sprintf(isStuck, i, cohort.StuckAfter/time.Second))
		}
	}
	return fmt.Sprintf(tallyQuery,
		strings.Join(ignored, " OR "), strings.Join(stuck, " OR "), cases.String(), errorsOf, quoteAll(ids))
}
