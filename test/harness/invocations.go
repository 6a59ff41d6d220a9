//go:build linux

package harness

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// AwaitRows waits until a query to a Restate gives these rows. All of its columns must be text.
func (w *World) AwaitRows(restate bed.Restate, sql string, want ...map[string]string) {
	w.Helper()
	body := fmt.Sprintf(`{"query": %q}`, sql)
	w.Eventually(func() error {
		var reply struct{ Rows []map[string]string }
		err := bed.FetchJSON(w.Context(), http.MethodPost, restate.Admin()+"/query", body, &reply)
		return errors.Join(err, Differ(sql, reply.Rows, want))
	})
}

// AwaitSuspended waits until an invocation is suspended, and pinned to the deployment with this id.
func (s *Service) AwaitSuspended(invocation, deployment string) {
	s.Helper()
	sql := fmt.Sprintf("SELECT status, pinned_deployment_id AS pin FROM sys_invocation WHERE id = '%s'", invocation)
	s.AwaitRows(s.Restate, sql, map[string]string{"status": "suspended", "pin": deployment})
}
