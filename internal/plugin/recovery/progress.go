// Package recovery holds the rules of the commands that replace a node and take a backup. It needs no cluster.
package recovery

import (
	"cmp"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// Outcome says whether a command goes on waiting.
type Outcome int

// The values of Outcome.
const (
	Running Outcome = iota
	Succeeded
	Failed
)

// Progress is how far the operator has got with a request.
type Progress struct {
	Outcome Outcome
	// Message is one line for the user.
	Message string
}

// describe returns the reason and the message of an object's Stalled condition, or else those of Ready.
func describe(object conditions.Getter) string {
	conditionType := meta.ReadyCondition
	if conditions.IsStalled(object) {
		conditionType = meta.StalledCondition
	}
	reason := cmp.Or(conditions.GetReason(object, conditionType), "NotReady")
	return reason + ": " + conditions.GetMessage(object, conditionType)
}
