package reconciler

import (
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// rustOperatorTimeout is longer than the Rust operator's longest pause between two reconciles.
	rustOperatorTimeout = 7 * time.Minute
	// conflictReportInterval bounds our writes, since the Rust operator answers each with one of its own.
	conflictReportInterval = time.Minute
)

// rustOperatorDetector notices the Rust operator at work on an object. That operator holds no lease and
// uses our field manager, so its one trace is a Ready condition without a generation, in place of ours.
type rustOperatorDetector struct {
	// statusWasOurs is true if this operator had written the status when the last reconcile ended.
	statusWasOurs bool
	// seen is when the Rust operator last overwrote the status, and reported is when we last wrote it back.
	seen, reported time.Time
	// requestedAt is the value that the annotation had when the Rust operator was seen.
	requestedAt string
}

func statusIsOurs(object Object) bool {
	ready := conditions.Get(object, meta.ReadyCondition)
	return ready == nil || ready.ObservedGeneration > 0
}

func (d *rustOperatorDetector) recordStatus(object Object) {
	d.statusWasOurs = statusIsOurs(object) && conditions.Has(object, meta.ReadyCondition)
}

// check blocks from when our status was overwritten until the Rust operator has long been silent, or
// until a person asks for a reconcile.
func (d *rustOperatorDetector) check(object Object, now time.Time) result.Result {
	requestedAt := object.GetAnnotations()[meta.RequestedAtAnnotation]
	if d.statusWasOurs && !statusIsOurs(object) {
		d.statusWasOurs = false
		d.seen = now
		d.requestedAt = requestedAt
	}
	if now.Sub(d.seen) >= rustOperatorTimeout || requestedAt != d.requestedAt {
		d.seen = time.Time{}
		return result.Result{}
	}
	if !statusIsOurs(object) {
		pause := d.reported.Add(conflictReportInterval).Sub(now)
		if pause > 0 {
			return result.KeepStatus().RequeueAfter(pause)
		}
		d.reported = now
	}
	stalled := result.Stall(meta.AnotherOperator,
		"Another operator writes this object, so this one leaves it alone. Stop the other operator. "+
			"This one resumes %v later, or at once when it restarts or the annotation %s changes",
		rustOperatorTimeout, meta.RequestedAtAnnotation)
	return stalled.RequeueAfter(d.seen.Add(rustOperatorTimeout).Sub(now))
}
