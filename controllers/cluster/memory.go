package cluster

import (
	"time"

	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
)

// memory is what one reconcile of a cluster leaves for the next.
type memory struct {
	progress      string
	progressSince time.Time
	canaryRetry   decide.CanaryRetry
}

// steadyFor notes the nodes' progress, and returns how long that has been the same.
func (m *memory) steadyFor(progress string, now time.Time) time.Duration {
	if m.progress != progress {
		m.progress, m.progressSince = progress, now
	}
	return now.Sub(m.progressSince)
}
