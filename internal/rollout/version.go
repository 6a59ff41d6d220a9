// Package rollout decides what happens to the versions of a RestateDeployment. Its functions take what
// was observed and the time, touch no client, and return each decision with its reason.
package rollout

import (
	"errors"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Version is what was observed of one version.
type Version struct {
	Name  string
	State v1beta1.VersionState
	// Replicas is the pod count that its workload asks for.
	Replicas int32
	// RemoveAt is the end of its drain delay, or zero.
	RemoveAt      time.Time
	Registrations []Registration
	// Standby, if set, is why it must keep its pods whether or not it has work.
	Standby meta.Reason
	// Rejected keeps it in the history, since its record is what stops it from being tried again.
	Rejected bool
}

// Server says whether the Restate of a registration still exists.
type Server int

// The values of Server.
const (
	// ServerPresent is any Restate that is not known to be gone.
	ServerPresent Server = iota
	// ServerRetained is gone, but its data is kept, so it can return.
	ServerRetained
	// ServerLost is gone with its data.
	ServerLost
)

// Registration is what was observed of a version in one Restate.
type Registration struct {
	observer.Facts
	// Endpoint names that Restate, and is equal for equal ones.
	Endpoint string
	// Home is true if the spec names that Restate.
	Home   bool
	Server Server
}

// Work sums the version's unfinished invocations, as far as they are counted.
func (v Version) Work() observer.Work {
	var sum observer.Work
	seen := map[string]bool{}
	for _, r := range v.Registrations {
		// Two endpoints can be names of one Restate.
		if !seen[r.ID] {
			sum = sum.Plus(r.Work)
		}
		seen[r.ID] = seen[r.ID] || (r.ID != "" && r.Counted)
	}
	return sum
}

// Serves returns the services whose new invocations the version gets.
func (v Version) Serves() []string {
	var services []string
	for _, r := range v.Registrations {
		services = append(services, r.Serves()...)
	}
	return services
}

// fallsBackTo reports whether deregistering v would send one of its services to other.
func (v Version) fallsBackTo(other Version) bool {
	for _, mine := range v.Registrations {
		for _, theirs := range other.Registrations {
			for _, route := range theirs.Routes {
				if route.ID == mine.ID && mine.ID != theirs.ID && mine.ID != "" {
					return true
				}
			}
		}
	}
	return false
}

// Explain turns a failure to reach or use Restate into an outcome.
func Explain(endpoint string, err error, now time.Time) outcome.Outcome {
	if carried, ok := outcome.Of(err); ok {
		return carried
	}
	if errors.Is(err, observer.ErrBusy) {
		return outcome.Defer()
	}
	if errors.Is(err, restate.ErrNotAllowed) {
		return outcome.Stall(meta.AdminURLNotAllowed, "%s: %v", endpoint, err).Counted()
	}
	reason := meta.AdminCallFailed
	if _, rejected := errors.AsType[*restate.RejectedError](err); rejected {
		reason = meta.AdminCallRejected
	}
	// The observer retries reads and wakes the object, so this timer only paces the error metric.
	after := 30 * time.Second
	if failed, ok := errors.AsType[*observer.WriteError](err); ok {
		after = max(failed.RetryAt.Sub(now), time.Millisecond)
	}
	return outcome.Fail(reason, "%s: %v", endpoint, err).Within(after).Counted()
}
