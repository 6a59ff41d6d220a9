package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// PageSize is the most invocations that one call of Holders returns.
const PageSize = 1000

// holdersQuery lists what scanQuery counts for one deployment. An attempt that is not pinned yet holds the deployment
// that runs it, and any other invocation without a pin holds the one that its service is routed to.
const holdersQuery = `SELECT id, target, target_service_name AS service, target_handler_name AS handler, status,
  created_at AS created, pinned_deployment_id IS NOT NULL AS pinned, substr(last_failure, 1, %[5]d) AS error
  FROM sys_invocation WHERE status <> 'completed' AND id > %[1]s AND CASE
    WHEN pinned_deployment_id IS NOT NULL THEN pinned_deployment_id = %[2]s
    WHEN status = 'running' AND last_attempt_deployment_id IS NOT NULL THEN last_attempt_deployment_id = %[2]s
    ELSE target_service_name IN (%[3]s) END
  ORDER BY id LIMIT %[4]d`

const lastErrorsQuery = `SELECT id, last_value(event_json ORDER BY appended_at) AS event
  FROM sys_journal_events WHERE event_type = 'TransientError' AND id IN (%s) GROUP BY id`

// Holders returns one page of the unfinished invocations that hold a deployment, in the order of their ids. services
// are those that are routed to it. after is the last id of the page before, or "".
func (c Client) Holders(
	ctx context.Context, deployment string, services []string, after string,
) ([]restate.Holder, error) {
	sql := fmt.Sprintf(holdersQuery, quote(after), quote(deployment), quoteAll(services), PageSize, restate.EchoLimit)
	page, err := query[restate.Holder](ctx, c, scanTimeout, sql)
	if err != nil {
		return nil, err
	}
	return page, c.addLastErrors(ctx, page)
}

// addLastErrors reads the journal's events, since Restate forgets last_failure when an invocation is paused or queued.
func (c Client) addLastErrors(ctx context.Context, page []restate.Holder) error {
	var ids []string
	byID := map[string]*restate.Holder{}
	for i, holder := range page {
		if holder.Error == "" && (holder.Status == restate.Paused || holder.Status == restate.Ready) {
			ids, byID[holder.ID] = append(ids, holder.ID), &page[i]
		}
	}
	if len(ids) == 0 {
		return nil
	}
	rows, err := query[struct{ ID, Event string }](ctx, c, scanTimeout, fmt.Sprintf(lastErrorsQuery, quoteAll(ids)))
	for _, row := range rows {
		var event struct {
			Code    int    `json:"error_code"`
			Message string `json:"error_message"`
		}
		if holder := byID[row.ID]; holder != nil && json.Unmarshal([]byte(row.Event), &event) == nil {
			holder.Error = fmt.Sprintf("[%d] %s", event.Code, event.Message)
		}
	}
	return err
}

// Cancel asks an invocation's handler to clean up and end.
func (w Writer) Cancel(ctx context.Context, invocation string) error {
	return w.steer(ctx, invocation, "cancel")
}

// Kill ends an invocation at once, without its handler.
func (w Writer) Kill(ctx context.Context, invocation string) error {
	return w.steer(ctx, invocation, "kill")
}

// Wake runs an invocation now, on the deployment that it is pinned to.
func (w Writer) Wake(ctx context.Context, invocation string) error {
	return w.steer(ctx, invocation, "resume")
}

func (w Writer) steer(ctx context.Context, invocation, verb string) error {
	patch := request{method: http.MethodPatch, resource: "invocations", id: invocation, verb: verb, timeout: writeTimeout}
	return w.call(ctx, patch, nil)
}
