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
	m.receipts, m.offers = with(m.receipts, version, receipt), without(m.offers, version)
}

func (m *memory) keepOffer(version string, offer rollout.Offer) {
	m.offers = with(m.offers, version, offer)
}

// forgetReceipt also drops the offer that has led to the registration.
func (m *memory) forgetReceipt(version string) {
	m.receipts, m.offers = without(m.receipts, version), without(m.offers, version)
}

func with[V any](byVersion map[string]V, version string, value V) map[string]V {
	changed := maps.Collect(maps.All(byVersion))
	changed[version] = value
	return changed
}

// without gives nil in place of an empty map, which would keep its room for as long as the deployment exists.
func without[V any](byVersion map[string]V, version string) map[string]V {
	changed := maps.Clone(byVersion)
	delete(changed, version)
	if len(changed) == 0 {
		return nil
	}
	return changed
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
