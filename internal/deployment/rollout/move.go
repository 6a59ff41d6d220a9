package rollout

import (
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// MoveAction is what to do with an invocation that was noted for a move.
type MoveAction int

// The values of MoveAction.
const (
	// Watch waits for its progress.
	Watch MoveAction = iota
	// Advance resumes it on the new deployment, and Return on the old one.
	Advance
	Return
	// Progressed and Dismiss both end its tracking. The first means that the move has worked.
	Progressed
	Dismiss
)

// NextMove decides from what Restate says of the invocation now. seen is nil if Restate no longer has it.
// moving is false once the spec or a mismatch has stopped the moving.
func NextMove(noted v1alpha1.MovedInvocation, seen *restate.Invocation, moving bool) MoveAction {
	switch {
	case seen == nil || seen.Status == restate.Completed:
		return Progressed
	case seen.Pin != noted.From && (noted.Returning || seen.Mismatches > noted.Mismatches):
		return Return
	case seen.Pin != noted.From && (seen.Status == restate.Suspended || seen.Journal > noted.Journal):
		// Resuming has made it run, so it has replayed its whole journal.
		return Progressed
	case seen.Pin != noted.From:
		return Watch
	case seen.Status == restate.Paused && !noted.Paused:
		// A person has paused it meanwhile.
		return Dismiss
	case moving && !noted.Returning && (seen.Journal == noted.Journal || noted.Paused):
		return Advance
	case seen.Status == restate.Paused:
		return Return
	}
	return Dismiss
}
