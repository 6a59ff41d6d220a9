package deployment

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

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

// recentlyDesired holds a rollout.Desired for the deployments that were reconciled last. Each has its template twice,
// which is too much to keep for a whole fleet.
type recentlyDesired struct{ *lru.Cache }

func newRecentlyDesired() recentlyDesired {
	const deployments = 256
	return recentlyDesired{lru.New(deployments)}
}

func (r recentlyDesired) get(key types.NamespacedName) rollout.Desired {
	found, _ := r.Get(key)
	desired, _ := found.(rollout.Desired)
	return desired
}
