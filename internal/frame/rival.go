package frame

import (
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

const (
	// rivalSilence is longer than the Rust operator's longest pause between two passes.
	rivalSilence = 7 * time.Minute
	// rivalReportInterval bounds our writes, since the rival answers each with one of its own.
	rivalReportInterval = time.Minute
)

// rivalry notices the Rust operator at work on an object. It holds no lease and uses our field
// manager, so its one trace is a Ready condition without a generation, in place of ours.
type rivalry struct {
	// signed is true if status was ours when the last pass ended.
	signed       bool
	seen         time.Time
	reported     time.Time
	requestValue string
}

func signed(object Object) bool {
	ready := conditions.Get(object, meta.ReadyCondition)
	return ready == nil || ready.ObservedGeneration > 0
}

func (r *rivalry) stored(object Object) {
	r.signed = signed(object) && conditions.Has(object, meta.ReadyCondition)
}

// check objects from when our status was overwritten until the rival has long been silent, or a
// person asks for a pass.
func (r *rivalry) check(object Object, now time.Time) outcome.Outcome {
	requested := object.GetAnnotations()[meta.RequestedAtAnnotation]
	if r.signed && !signed(object) {
		r.signed, r.seen, r.requestValue = false, now, requested
	}
	if now.Sub(r.seen) >= rivalSilence || requested != r.requestValue {
		r.seen = time.Time{}
		return outcome.Outcome{}
	}
	if !signed(object) {
		if pause := r.reported.Add(rivalReportInterval).Sub(now); pause > 0 {
			return outcome.Defer().Within(pause)
		}
		r.reported = now
	}
	return outcome.Stall(meta.AnotherOperator,
		"Another operator writes this object, so this one leaves it alone. Stop the other operator. "+
			"This one resumes %v later, or at once when it restarts or the annotation %s changes",
		rivalSilence, meta.RequestedAtAnnotation).Within(r.seen.Add(rivalSilence).Sub(now))
}
