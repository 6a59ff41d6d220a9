package rollout

import (
	"fmt"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// OldVersion is what the drain needs to know of a version that is not to get new invocations.
type OldVersion struct {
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
	// Backup, if set, names a RestateBackup that keeps it in the history, since a restore would need it.
	Backup string
	// Successor, if set, says which other RestateDeployment is about to take over one of its services.
	Successor string
}

// Work sums the version's unfinished invocations, as far as they are counted.
func (v OldVersion) Work() restate.Work {
	var sum restate.Work
	counted := map[string]bool{}
	for _, r := range v.Registrations {
		// Two endpoints can be names of one Restate.
		if !counted[r.ID] {
			sum = sum.Plus(r.Work)
		}
		counted[r.ID] = counted[r.ID] || (r.ID != "" && r.Counted)
	}
	return sum
}

// Serves returns the services whose new invocations the version gets.
func (v OldVersion) Serves() []string {
	var services []string
	for _, r := range v.Registrations {
		services = append(services, r.Serves()...)
	}
	return services
}

// fallsBackTo reports whether deregistering v would send one of its services to other.
func (v OldVersion) fallsBackTo(other OldVersion) bool {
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

// Action is what to do with an old version.
type Action int

// The values of Action.
const (
	// Leave changes nothing about its pods.
	Leave Action = iota
	// Run makes sure that it has pods.
	Run
	// Stop scales it to zero.
	Stop
	// Remove deregisters and deletes it.
	Remove
)

// Verdict is the decision about one old version.
type Verdict struct {
	Version string
	Action  Action
	State   v1beta1.VersionState
	// RemoveAt is the end of its drain delay, or zero if it has none.
	RemoveAt time.Time
	// HeldBy and Message say what keeps it. They are empty while evidence is on its way.
	HeldBy  meta.Reason
	Message string
	// Fault is why there is no evidence.
	Fault result.Result
	// Scan says what the next verdict needs scans for, if anything.
	Scan restate.Need
}

// need asks for proof beside a removal, since one that fails is tried again.
func (v Verdict) need() restate.Need {
	if v.Action == Remove {
		return restate.Proof
	}
	return v.Scan
}

func (v Verdict) with(action Action, state v1beta1.VersionState) Verdict {
	v.Action, v.State = action, state
	return v
}

func (v Verdict) heldBy(reason meta.Reason, format string, args ...any) Verdict {
	v.HeldBy, v.Message = reason, fmt.Sprintf(format, args...)
	return v
}

// Failed returns the verdict with a fault as what holds the version.
func (v Verdict) Failed(fault result.Result) Verdict {
	v.Fault = fault
	return v.heldBy(fault.Reason, "%s", fault.Message)
}
