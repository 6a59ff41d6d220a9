package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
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

// errorsOf finds the invocations with failed attempts, and counts their journal mismatches (error 570). It reads the
// journal's events, because no other table shows failed attempts in every release of Restate.
const errorsOf = `SELECT id, count(*) FILTER (WHERE event_json LIKE '%"error_code":570,%') AS mismatches
  FROM sys_journal_events WHERE event_type = 'TransientError'`

func query[Row any](ctx context.Context, c Client, timeout time.Duration, sql string) ([]Row, error) {
	var reply struct{ Rows []Row }
	post := request{method: http.MethodPost, resource: "query", timeout: timeout, body: map[string]string{"query": sql}}
	err := c.call(ctx, post, &reply)
	if err == nil && reply.Rows == nil {
		err = notRestate("POST /query")
	}
	return reply.Rows, err
}

// missingRows is the error for a reply that lacks a row which the query always has.
func missingRows() error {
	return &restate.CallError{Call: "POST /query", Cause: errors.New("rows are missing from the reply")}
}

const invocationsQuery = `SELECT 'invocation' AS kind, i.id, i.status, i.pin, i.journal, e.mismatches
  FROM (SELECT id, status, pinned_deployment_id AS pin, journal_size AS journal
    FROM sys_invocation WHERE %s LIMIT %d) i
  LEFT JOIN (%s GROUP BY id) e ON i.id = e.id
UNION ALL SELECT 'known', NULL AS id, NULL AS status, NULL AS pin, NULL AS journal, NULL AS mismatches
  FROM sys_deployment WHERE id = %s`

// invocations fails unless the answering node knows a deployment. An answer that lacks an invocation
// then means that Restate no longer has it, and not that the node has only just started.
func (c Client) invocations(ctx context.Context, deployment, where string, limit int) ([]restate.Invocation, error) {
	rows, err := query[struct {
		Kind string
		restate.Invocation
	}](ctx, c, readTimeout, fmt.Sprintf(invocationsQuery, where, limit, errorsOf, quote(deployment)))
	if err != nil {
		return nil, err
	}
	var found []restate.Invocation
	known := false
	for _, row := range rows {
		if row.Kind == "known" {
			known = true
		} else {
			found = append(found, row.Invocation)
		}
	}
	if !known {
		return nil, missingRows()
	}
	return found, nil
}

// Waiting lists up to limit suspended or backing-off invocations of the given services, pinned to a deployment.
func (c Client) Waiting(
	ctx context.Context, deployment string, services []string, limit int,
) ([]restate.Invocation, error) {
	// Restate 1.8 reports an invocation that is backing off as "ready".
	const where = "pinned_deployment_id = %s AND target_service_name IN (%s)" +
		" AND status IN ('suspended', 'backing-off', 'ready')"
	return c.invocations(ctx, deployment, fmt.Sprintf(where, quote(deployment), quoteAll(services)), limit)
}

// Invocations reads invocations by id. deployment is the one that they began on. An invocation that Restate no
// longer has is left out.
func (c Client) Invocations(ctx context.Context, deployment string, ids []string) ([]restate.Invocation, error) {
	return c.invocations(ctx, deployment, "id IN ("+quoteAll(ids)+")", len(ids))
}

// Resume pins an invocation to a deployment, and runs it there. It returns false if the invocation must be paused
// first.
func (w Writer) Resume(ctx context.Context, invocation, deployment string) (bool, error) {
	err := w.call(ctx, request{
		method: http.MethodPatch, resource: "invocations", id: invocation, verb: "resume",
		query:   url.Values{"deployment": {deployment}},
		timeout: readTimeout,
	}, nil)
	if restate.HasStatus(err, http.StatusConflict) {
		return false, nil
	}
	return err == nil, err
}

// Pause asks an invocation to pause. It is not an error if the invocation has already ended.
func (w Writer) Pause(ctx context.Context, invocation string) error {
	err := w.call(ctx, request{
		method: http.MethodPatch, resource: "invocations", id: invocation, verb: "pause", timeout: readTimeout,
	}, nil)
	if restate.HasStatus(err, http.StatusConflict) {
		return nil
	}
	return ignoreNotFound(err)
}
