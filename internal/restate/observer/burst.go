package observer

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// debounce is the silence that ends a burst.
const debounce = 100 * time.Millisecond

// burst notices when several objects change or write at about the same time.
type burst struct {
	lastObject     types.NamespacedName
	lastAt, endsAt time.Time
}

func (b *burst) add(object types.NamespacedName, now time.Time) {
	if object != b.lastObject && now.Sub(b.lastAt) < fastInterval {
		b.endsAt = now.Add(debounce)
	}
	b.lastObject, b.lastAt = object, now
}

// burstGap holds a call back until a burst is over, but no longer than longest. Calls slow down
// the registrations, and each answers more objects the later it comes.
func (e *endpoint) burstGap(l *loop, longest time.Duration) time.Duration {
	if len(e.waiting) > 0 {
		return longest
	}
	return min(e.burst.endsAt.Sub(l.began), longest)
}
