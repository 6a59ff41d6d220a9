package deployment

import (
	"maps"
	"time"

	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
)

// memory is what one reconcile of a deployment leaves for the next.
type memory struct {
	// receipts and offers are by version. The maps are replaced and never changed, because an observation shares them.
	receipts map[string]rollout.Receipt
	offers   map[string]rollout.Offer
	nextMove time.Time
	readings map[rollout.ReadingKey]rollout.Reading
}

func (m *memory) keepReceipt(version string, receipt rollout.Receipt) {
	m.forgetReceipt(version)
	m.receipts[version] = receipt
}

func (m *memory) keepOffer(version string, offer rollout.Offer) {
	m.offers = maps.Collect(maps.All(m.offers))
	m.offers[version] = offer
}

// forgetReceipt also drops the offer that has led to the registration.
func (m *memory) forgetReceipt(version string) {
	m.receipts, m.offers = maps.Collect(maps.All(m.receipts)), maps.Clone(m.offers)
	delete(m.receipts, version)
	delete(m.offers, version)
}
