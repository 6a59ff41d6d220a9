package rollout

import (
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Drain is the input of the decision about old versions.
type Drain struct {
	// Versions are all but the current one, newest first.
	Versions     []OldVersion
	Delay        time.Duration
	HistoryLimit int
	// Replaced is true once the current version has been confirmed to get new invocations, and
	// Offered then holds its services.
	Replaced bool
	Offered  []string
	// DropServices lets a version go although it is the last to offer a service.
	DropServices bool
	// Deleting lets every version go once it has no work, and Forcing before that.
	Deleting, Forcing bool
	// Revocable puts off every removal while some version is in use, because the RestateDeployment may return.
	Revocable bool
	// CountUntil is how long forcing waits for a count of what it abandons.
	CountUntil time.Time
	Now        time.Time
}

// Decide returns a verdict per version, in the order in which to carry them out.
func (d Drain) Decide() []Verdict {
	var first, last []Verdict
	history := 0
	inUse := -1
	if d.Revocable && !d.Forcing {
		inUse = slices.IndexFunc(d.Versions, d.isInUse)
	}
	for _, v := range d.Versions {
		isInHistory := history < d.HistoryLimit || v.Rejected
		verdict := d.decide(v, isInHistory || v.Backup != "")
		if !isInHistory && verdict.HeldBy == meta.HeldByHistory {
			verdict = verdict.heldBy(meta.HeldByBackup, "Kept because a restore from RestateBackup %s would need it", v.Backup)
		}
		if inUse >= 0 {
			verdict = keepForReturn(v, verdict, d.Versions[inUse].Name)
		}
		if verdict.State == v1beta1.VersionRetired && d.mayStayRegistered(v) {
			history++
		}
		if len(v.Serves()) == 0 {
			first = append(first, verdict)
		} else {
			last = append(last, verdict)
		}
	}
	return append(first, last...)
}

// keepForReturn puts off the removal of a version until another one, which is in use, has drained.
func keepForReturn(v OldVersion, verdict Verdict, inUse string) Verdict {
	// It stays registered meanwhile, so it needs its pods if Restate routes to it.
	isRouted := len(v.Serves()) > 0 && v.State != v1beta1.VersionRetired
	isStopped := v.State == v1beta1.VersionRetired && v.Replicas == 0 && verdict.HeldBy == ""
	switch {
	case verdict.HeldBy == meta.HeldByOlderVersions, isRouted && verdict.Action == Stop && verdict.HeldBy == "":
		// It can still get calls, and each starts its drain delay again.
		verdict.Scan = restate.Proof
		return verdict.with(Run, v1beta1.VersionDraining).heldBy(meta.HeldByOlderVersions, goesAfter, inUse)
	case isStopped:
		// Whether it is idle can wait until it is to go.
		verdict.Scan = restate.Count
	case verdict.Action == Remove:
		verdict.Scan = restate.Proof
	default:
		return verdict
	}
	return verdict.with(Leave, v.State).heldBy(meta.HeldByHistory, keptForReturn)
}

// inDeletion gives a need that only a deletion has.
func (d Drain) inDeletion(need restate.Need) restate.Need {
	if d.Deleting {
		return need
	}
	return 0
}

// isInUse reports whether a version keeps its pods for its own sake, and not just until others have gone.
func (d Drain) isInUse(v OldVersion) bool {
	verdict := d.decide(v, false)
	return verdict.Action == Run && verdict.HeldBy != meta.HeldByOlderVersions
}

const (
	keptForRollback = "Kept for a rollback, within revisionHistoryLimit"
	goesAfter       = "Has no work, but goes only after %s"
	keptForReturn   = "Kept until the other versions have drained, in case the RestateDeployment returns"
)

// A check returns a verdict if it has a reason to stop the version on its way out.
type check func(Drain, OldVersion, Verdict) (Verdict, bool)

func (d Drain) decide(v OldVersion, roomInHistory bool) Verdict {
	unchanged := Verdict{Version: v.Name, State: v.State, RemoveAt: v.RemoveAt}
	parked := slices.ContainsFunc(v.Registrations, func(r Registration) bool { return r.ServerState == ServerRetained })
	// A Restate that is gone can give no evidence, and needs none.
	v.Registrations = slices.DeleteFunc(slices.Clone(v.Registrations), func(r Registration) bool {
		return r.ServerState != ServerPresent
	})

	checks := []check{
		routingIsUnknown, stillServes, awaitsSuccessor, standsBy, hasWork, isInDrainDelay, shieldsOlderVersions,
	}
	if d.Forcing {
		checks = []check{routingIsUnknown, workIsUncounted}
	}
	for _, check := range checks {
		if verdict, holds := check(d, v, unchanged); holds {
			return verdict
		}
	}

	stopped := v.State == v1beta1.VersionRetired && v.Replicas == 0
	kept := roomInHistory && d.mayStayRegistered(v)
	switch {
	case parked && (d.Forcing || idle(v)):
		return park(unchanged)
	case d.Forcing, len(v.Registrations) == 0 && !kept:
		return unchanged.with(Remove, v1beta1.VersionRetired)
	case stopped && kept:
		return unchanged.heldBy(meta.HeldByHistory, keptForRollback)
	case !idle(v):
		return awaitEvidence(d, v, unchanged)
	case stopped:
		return unchanged.with(Remove, v1beta1.VersionRetired)
	case kept:
		return unchanged.with(Stop, v1beta1.VersionRetired).heldBy(meta.HeldByHistory, keptForRollback)
	default:
		// Deregistering cannot be undone, so it waits for scans that begin after the pods were stopped.
		unchanged.Scan = restate.Proof
		return unchanged.with(Stop, v1beta1.VersionRetired)
	}
}

func routingIsUnknown(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	for _, r := range v.Registrations {
		if r.Fresh {
			continue
		}
		if r.Err != nil {
			verdict = verdict.Failed(Explain(r.Endpoint, r.Err, d.Now))
		}
		if v.State == v1beta1.VersionLatest || v.State == v1beta1.VersionDraining {
			verdict.Action = Run
		}
		return verdict, true
	}
	return verdict, false
}

func stillServes(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	verdict.RemoveAt = time.Time{}
	for _, r := range v.Registrations {
		services := r.Serves()
		switch {
		case len(services) == 0 || d.releases(r):
		case !d.Replaced || d.offersAny(services):
			return verdict.with(Run, v1beta1.VersionLatest).
				heldBy(meta.HeldByRouting, servesMeanwhile), true
		default:
			return verdict.with(Run, v1beta1.VersionDraining).heldBy(meta.HeldByDroppedRoutes,
				"Still serves %s, which the current version does not offer. "+
					"To remove that from Restate, set spec.restate.removedServices: Drain",
				strings.Join(services, ", ")), true
		}
	}
	return verdict, false
}

// awaitsSuccessor keeps a service answering while it moves to another RestateDeployment.
func awaitsSuccessor(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	// A deletion reports its unfinished invocations meanwhile.
	verdict.RemoveAt, verdict.Scan = time.Time{}, d.inDeletion(restate.Count)
	return verdict.with(Run, v1beta1.VersionDraining).heldBy(meta.HeldByClaimant, "%s", v.Successor), v.Successor != ""
}

var standbyMessages = map[meta.Reason]string{
	meta.HeldByAnalysis: "Keeps its pods until the new version has passed its analysis",
	meta.HeldByMoves:    "Keeps its pods until its moved invocations have made progress",
}

func standsBy(_ Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	if v.Standby == "" || len(v.Registrations) == 0 {
		return verdict, false
	}
	verdict.RemoveAt = time.Time{}
	if v.Standby == meta.HeldByMoves {
		verdict.Scan = restate.Proof
	}
	return verdict.with(Run, v1beta1.VersionDraining).heldBy(v.Standby, "%s", standbyMessages[v.Standby]), true
}

func hasWork(_ Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	work := v.Work()
	verdict.RemoveAt, verdict.Scan = time.Time{}, restate.Count
	return verdict.with(Run, v1beta1.VersionDraining).heldBy(meta.HeldByInvocations,
		"%d to %d unfinished invocations", work.Magnitude(), work.Magnitude()*10-1), work.Total() > 0
}

func isInDrainDelay(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	if v.State == v1beta1.VersionRetired || len(v.Registrations) == 0 {
		return verdict, false
	}
	if v.RemoveAt.IsZero() {
		if !idle(v) {
			return awaitEvidence(d, v, verdict), true
		}
		verdict.RemoveAt = d.Now.Add(d.Delay)
	}
	// In a deletion new work can still arrive, and starts the delay again.
	verdict.Scan = d.inDeletion(restate.Proof)
	verdict = verdict.with(Run, v1beta1.VersionDraining)
	verdict = verdict.heldBy(meta.HeldByDrainDelay, "Has no work, and waits out drainDelaySeconds")
	return verdict, verdict.RemoveAt.After(d.Now)
}

// shieldsOlderVersions holds the latest version until last. Without it, Restate would route to an
// older version that may have no pods, and the older versions' invocations could not call it.
func shieldsOlderVersions(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	if len(v.Serves()) == 0 {
		return verdict, false
	}
	for _, other := range d.Versions {
		needed := v.fallsBackTo(other) && !other.fallsBackTo(v)
		if other.Name != v.Name && (needed || d.mayCall(other, v)) {
			verdict.Scan = d.inDeletion(restate.Proof)
			return verdict.with(Run, v1beta1.VersionDraining).
				heldBy(meta.HeldByOlderVersions, goesAfter, other.Name), true
		}
	}
	return verdict, false
}

// workIsUncounted gives a forced deletion one count, so that it can say what it abandons.
func workIsUncounted(d Drain, v OldVersion, verdict Verdict) (Verdict, bool) {
	verdict.Scan = restate.Proof
	uncounted := slices.ContainsFunc(v.Registrations, func(r Registration) bool {
		return r.ID != "" && !r.Counted && r.ScanErr == nil
	})
	return verdict, uncounted && d.Now.Before(d.CountUntil)
}

func awaitEvidence(d Drain, v OldVersion, verdict Verdict) Verdict {
	verdict.Scan = restate.Proof
	if v.State != v1beta1.VersionRetired {
		verdict = verdict.with(Run, v1beta1.VersionDraining)
	}
	for _, r := range v.Registrations {
		if r.ScanErr != nil {
			return verdict.Failed(Explain(r.Endpoint, r.ScanErr, d.Now))
		}
	}
	return verdict
}

func park(verdict Verdict) Verdict {
	if verdict.State != v1beta1.VersionRetired {
		verdict.State = v1beta1.VersionParked
	}
	verdict.Action, verdict.RemoveAt = Stop, time.Time{}
	return verdict.heldBy(meta.HeldByRetainedData,
		"Its RestateCluster is gone, but the data was kept. It resumes when the cluster returns")
}

func idle(v OldVersion) bool {
	return !slices.ContainsFunc(v.Registrations, func(r Registration) bool { return !r.Idle })
}

// releases reports whether being routed to is no reason for a registration to stay.
func (d Drain) releases(r Registration) bool {
	dropped := d.DropServices && !d.offersAny(r.Serves())
	return d.Deleting || (d.Replaced && (r.Server != SpecServer || dropped))
}

func (d Drain) offersAny(services []string) bool {
	return slices.ContainsFunc(services, func(service string) bool { return slices.Contains(d.Offered, service) })
}

// mayCall reports whether other, in a deletion, can still have invocations that call latest.
func (d Drain) mayCall(other, latest OldVersion) bool {
	if !d.Deleting || len(other.Serves()) > 0 {
		return false
	}
	return slices.ContainsFunc(other.Registrations, func(theirs Registration) bool {
		return slices.ContainsFunc(latest.Registrations, func(mine Registration) bool { return mine.Server == theirs.Server })
	})
}

// mayStayRegistered is false for a version that has, or is about to get, invocations that it could
// not run without pods.
func (d Drain) mayStayRegistered(v OldVersion) bool {
	if d.Deleting || len(v.Serves()) > 0 {
		return false
	}
	return !slices.ContainsFunc(d.Versions, func(other OldVersion) bool {
		leaves := slices.ContainsFunc(other.Registrations, func(r Registration) bool {
			return len(r.Serves()) > 0 && d.releases(r)
		})
		return leaves && other.fallsBackTo(v)
	})
}
