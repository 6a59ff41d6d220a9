package restate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// quote makes text an SQL literal, whatever it holds.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// quoteAll makes the list of an IN, which SQL does not allow to be empty.
func quoteAll(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, quote(text))
	}
	return cmp.Or(strings.Join(quoted, ", "), "''")
}

// errorsOf counts each invocation's failed attempts. Only the journal's events show them in every release of Restate.
const errorsOf = `SELECT id, count(*) FILTER (WHERE event_json LIKE '%"error_code":570,%') AS mismatches
  FROM sys_journal_events WHERE event_type = 'TransientError'`

func query[Row any](ctx context.Context, c Client, timeout time.Duration, sql string) ([]Row, error) {
	var reply struct{ Rows []Row }
	err := c.call(ctx, request{method: http.MethodPost, resource: "query", timeout: timeout, body: map[string]string{"query": sql}}, &reply)
	if err == nil && reply.Rows == nil {
		err = &CallError{Call: "POST /query", Cause: errors.New("the reply is not Restate's")}
	}
	return reply.Rows, err
}

// Cohort is a deployment's own invocations since a time: those pinned to it, and those of its services that are not pinned.
type Cohort struct {
	ID       string
	Services []string
	Since    time.Time
}

// Tally counts a cohort. An invocation is failing if it waits to be retried, or has ended in an error without being cancelled.
type Tally struct{ Total, Failing int64 }

// Tally counts all cohorts in one query.
func (c Client) Tally(ctx context.Context, cohorts []Cohort) ([]Tally, error) {
	var cases strings.Builder
	for i, cohort := range cohorts {
		fmt.Fprintf(&cases, " WHEN i.created_at >= TIMESTAMP %s AND (i.pinned_deployment_id = %s OR (i.pinned_deployment_id IS NULL AND i.target_service_name IN (%s))) THEN %d",
			quote(cohort.Since.UTC().Format(time.RFC3339)), quote(cohort.ID), quoteAll(cohort.Services), i)
	}
	rows, err := query[struct {
		Cohort *int
		Tally
	}](ctx, c, scanTimeout, `SELECT CASE`+cases.String()+` END AS cohort, count(*) AS total, count(*) FILTER (WHERE
    (i.completion_result = 'failure' AND i.completion_failure NOT LIKE '[409]%') OR (i.status IN ('backing-off', 'ready', 'paused') AND e.id IS NOT NULL)) AS failing
  FROM sys_invocation i LEFT JOIN (`+errorsOf+` GROUP BY id) e ON i.id = e.id WHERE i.status NOT IN ('scheduled', 'pending') GROUP BY 1`)
	tallies := make([]Tally, len(cohorts))
	for _, row := range rows {
		if row.Cohort != nil && *row.Cohort >= 0 && *row.Cohort < len(tallies) {
			tallies[*row.Cohort] = row.Tally
		}
	}
	return tallies, err
}

// Invocation is one that can be moved, or has been.
type Invocation struct {
	ID, Status, Pin     string
	Journal, Mismatches int64
}

// The statuses that moving tells apart.
const (
	Suspended = "suspended"
	Paused    = "paused"
	Completed = "completed"
)

func (c Client) invocations(ctx context.Context, where string, limit int) ([]Invocation, error) {
	return query[Invocation](ctx, c, readTimeout, fmt.Sprintf(`SELECT i.id, i.status, i.pin, i.journal, e.mismatches
  FROM (SELECT id, status, pinned_deployment_id AS pin, journal_size AS journal FROM sys_invocation WHERE %s LIMIT %d) i
  LEFT JOIN (%s GROUP BY id) e ON i.id = e.id`, where, limit, errorsOf))
}

// Waiting lists some of a deployment's suspended and backing-off invocations of some services. Restate 1.8 calls the second ready.
func (c Client) Waiting(ctx context.Context, deployment string, services []string, limit int) ([]Invocation, error) {
	return c.invocations(ctx, fmt.Sprintf("pinned_deployment_id = %s AND target_service_name IN (%s) AND status IN ('suspended', 'backing-off', 'ready')",
		quote(deployment), quoteAll(services)), limit)
}

// Invocations reads some by id. One that Restate no longer has is left out.
func (c Client) Invocations(ctx context.Context, ids []string) ([]Invocation, error) {
	return c.invocations(ctx, "id IN ("+quoteAll(ids)+")", len(ids))
}

// Resume pins an invocation to a deployment, and runs it there. It reports false if the invocation must be paused first.
func (c Client) Resume(ctx context.Context, invocation, deployment string) (bool, error) {
	err := c.call(ctx, request{
		method: http.MethodPatch, resource: "invocations", id: invocation, verb: "resume", query: url.Values{"deployment": {deployment}}, timeout: readTimeout,
	}, nil)
	if hasStatus(err, http.StatusConflict) {
		return false, nil
	}
	return err == nil, err
}

// Pause asks an invocation to pause. One that has ended needs none.
func (c Client) Pause(ctx context.Context, invocation string) error {
	err := c.call(ctx, request{method: http.MethodPatch, resource: "invocations", id: invocation, verb: "pause", timeout: readTimeout}, nil)
	if hasStatus(err, http.StatusConflict) {
		return nil
	}
	return ignoreNotFound(err)
}
