//go:build linux

package upgrade

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// move has two invocations to move. One has been moved, and a proxy refuses the operator's calls about the other.
type move struct {
	*service
	proxy        *Proxy
	v1, v2       string
	moved, stuck string
	// oldID is Restate's id of the first version.
	oldID string

	// These are set in this order.
	refused, halfway, unblocked atomic.Bool
}

func (m *move) create() {
	m.proxy = m.Proxy(m.Restate)
	moving := `spec: {restate: {moveInvocations: {after: 0s}}}`
	m.Create(noHistory, moving, m.proxy.Use(), m.Image("greeter:1", "SUSPENDS=1"))
}

func (m *move) begin() {
	m.v1 = m.AwaitReady()
	m.oldID = m.Get().Status.DeploymentID
	m.moved = m.Hold()
	m.stuck = m.Hold()
	// The operator moves only invocations that wait.
	m.AwaitSuspended(m.moved, m.oldID)
	m.AwaitSuspended(m.stuck, m.oldID)

	m.proxy.Inject("PATCH /invocations", m.refuseToMove)
	m.proxy.Inject(Scan, m.refuseToFollowUp)
	m.Change("%s", m.Image("greeter:2", "SUSPENDS=1"))
}

func (m *move) refuseToMove(w http.ResponseWriter, request *http.Request, restate http.Handler) {
	if m.unblocked.Load() || !strings.Contains(request.URL.Path, m.stuck) {
		restate.ServeHTTP(w, request)
		return
	}
	m.refused.Store(true)
	w.WriteHeader(http.StatusServiceUnavailable)
}

// refuseToFollowUp keeps the stuck invocation in the version's record, where today's operator must find it.
func (m *move) refuseToFollowUp(w http.ResponseWriter, request *http.Request, restate http.Handler) {
	query, err := io.ReadAll(request.Body)
	blocked := m.halfway.Load() && !m.unblocked.Load()
	if err != nil || (blocked && bytes.Contains(query, []byte(m.stuck))) {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	request.Body = io.NopCloser(bytes.NewReader(query))
	restate.ServeHTTP(w, request)
}

func (m *move) awaitBlocked() {
	m.v2 = m.AwaitReady()
	m.Eventually(func() error {
		return Differ("whether the operator has tried to move "+m.stuck, m.refused.Load(), true)
	})
	m.AwaitSuspended(m.moved, m.Get().Status.DeploymentID)
	m.halfway.Store(true)
	m.AwaitSuspended(m.stuck, m.oldID)
	m.AwaitVersion(m.v1, v1beta1.VersionDraining, meta.HeldByMoves)
}

func (m *move) reconcile() { m.RequestReconcile(m.Ref()) }

func (m *move) unblock() { m.unblocked.Store(true) }

func (m *move) awaitFinished() {
	m.awaitOnlyVersion(m.v1, m.v2)
	for _, invocation := range []string{m.moved, m.stuck} {
		result, err := m.Restate.Release(m.Context(), m.Handler, invocation)
		m.Must(err)
		m.Equal("the result of "+invocation, result, "began on v1, ended on v2")
	}
}
