package deployment

import (
	"maps"
	"time"

	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
)

// memory is what one reconcile of a deployment leaves for the next.
type memory struct {
	// receipts are by version. The map is replaced and never changed, because an observation shares it.
	receipts map[string]rollout.Receipt
	nextMove time.Time
}

func (m *memory) keepReceipt(version string, receipt rollout.Receipt) {
	m.forgetReceipt(version)
	m.receipts[version] = receipt
}

func (m *memory) forgetReceipt(version string) {
	m.receipts = maps.Collect(maps.All(m.receipts))
	delete(m.receipts, version)
}
