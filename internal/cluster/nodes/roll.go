package nodes

import (
	"fmt"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// Settle is how long the cluster must stay healthy before a node goes. Nodes report every 1.5 s.
	Settle = 3 * time.Second
	// stuckTimeout is how long a node may make no progress before the new template is taken for its repair.
	// Fetching a large snapshot shows no progress.
	stuckTimeout = 10 * time.Minute
	// outageTimeout replaces it while a survey says that no partition serves, since there is then nothing to protect.
	outageTimeout = 30 * time.Second
)

// roll restarts the next outdated node, once Restate says that the others can do without it.
func roll(s State) Action {
	paced := s.Roller == RolledByOperator
	switch {
	case paced && (s.PortTimedOut || len(s.Pods) < 2):
		return endRoll
	case s.Roller == RolledByHand, len(s.Pods) < 2, !paced && !s.RevisionKnown:
		return Action{}
	case !s.RevisionKnown:
		return wait(result.Wait(meta.NodesRolling, "Kubernetes has not acted on the changed StatefulSet yet"))
	case !s.isFormed():
		return rollUnformed(s)
	case !paced:
		// Kubernetes waits for an updated pod to get ready, which that may never do without the broken ones.
		return s.restartFirst(Pod.IsBroken)
	case s.Unreachable():
		return wait(result.Wait(meta.NodesRolling,
			"The roll waits for the nodes to answer on port 5122. %s", s.AdviseOnPort()))
	}
	return rollPaced(s)
}

// endRoll needs no report, because the change of the StatefulSet starts the next reconcile.
var endRoll = Action{Kind: EndRoll, Report: result.KeepStatus()}

// isFormed is false while the nodes are no cluster: before it is provisioned, or after its data was lost.
func (s State) isFormed() bool {
	hasJoined := func(p Pod) bool { return p.Ready || p.HasJoined() }
	wasMember := func(v Volume) bool { return v.Membership != "" }
	return !s.Empty() && (s.Provisioned || anyPod(s.Pods, hasJoined) || slices.ContainsFunc(s.Volumes, wasMember))
}

// rollUnformed never waits, since nothing serves yet, and the nodes get ready only once they are provisioned.
func rollUnformed(s State) Action {
	next := s.restartFirst(func(Pod) bool { return true })
	if next.Kind == Nothing && s.Roller == RolledByOperator {
		return endRoll
	}
	return next
}

func rollPaced(s State) Action {
	outdated, awaited := s.outdated(), s.Awaited("")
	switch {
	case awaited == "" && len(outdated) == 0:
		return endRoll
	case awaited == "" && s.Steady >= Settle:
		return s.restart(outdated[0])
	case awaited == "":
		return wait(s.rollReport("%s is next", outdated[0].Name))
	}

	// A template that does not start must not spread.
	if at := slices.IndexFunc(s.Pods, func(p Pod) bool { return !p.Outdated && p.IsBroken() }); at >= 0 {
		failed := s.Pods[at]
		stopped := s.rollReport("The roll stops at %s. A commit that corrects the spec, or reverts it, ends that",
			s.Describe(failed))
		stopped.Class, stopped.Reason = result.Stalled, meta.RollStopped
		return wait(stopped)
	}
	// Such a node serves nothing, so restarting it costs nothing.
	if next := s.restartFirst(func(p Pod) bool { return p.IsBroken() || !p.Running }); next.Kind != Nothing {
		return next
	}
	if next := s.restartFirst(s.isStuck); next.Kind != Nothing {
		return next
	}
	if leaving := s.Pods[len(s.Pods)-1]; s.Wanted < s.Live && s.Trouble(leaving) != "" && s.Awaited(leaving.Name) == "" {
		// Only a node that is to leave is in trouble, so removing it is what ends this wait.
		return Action{}
	}
	return wait(s.rollReport("Waiting for %s", awaited))
}

// isStuck reports whether an outdated node is what the roll waits for, and will not get better by waiting.
func (s State) isStuck(p Pod) bool {
	isAway := func(other Pod) bool { return other.Health == nil }
	if p.Health != nil && anyPod(s.Pods, isAway) {
		// This one may be what keeps the quorum.
		return false
	}
	if s.Trouble(p) == "" && anyPod(s.Pods, func(other Pod) bool { return s.Trouble(other) != "" }) {
		return false
	}
	// Without a survey, readiness is all that is known. A ready node then stays while another is not ready.
	if s.Survey == nil && p.Ready && anyPod(s.Pods, func(other Pod) bool { return !other.Ready }) {
		return false
	}
	// A survey that fails says nothing about the partitions.
	isOutage := s.Survey != nil && s.Partitions().Available == 0
	isStarting := func(other Pod) bool { return !other.Outdated && !other.Ready }
	if isOutage && !anyPod(s.Pods, isStarting) {
		return s.Steady >= outageTimeout
	}
	return s.Steady >= stuckTimeout
}

// outdated returns the pods that still have an older template, the last first.
func (s State) outdated() []Pod {
	pods := slices.DeleteFunc(slices.Clone(s.Pods), func(p Pod) bool { return !p.Outdated })
	slices.Reverse(pods)
	return pods
}

// restartFirst restarts the first outdated pod that qualifies, if any does.
func (s State) restartFirst(qualifies func(Pod) bool) Action {
	outdated := s.outdated()
	if at := slices.IndexFunc(outdated, qualifies); at >= 0 {
		return s.restart(outdated[at])
	}
	return Action{}
}

func (s State) restart(p Pod) Action {
	report := s.rollReport("Restarting %s", p.Name)
	if trouble := s.Trouble(p); trouble != "" {
		report.Message += ", which " + trouble
	}
	// Pods are not watched, so their deletion triggers no reconcile.
	return Action{Kind: Restart, Pod: p.Name, Report: report.Requeue()}
}

func (s State) rollReport(format string, args ...any) result.Result {
	updated := len(s.Pods) - len(s.outdated())
	detail := fmt.Sprintf(format, args...)
	return result.Wait(meta.NodesRolling, "%d of %d nodes are up to date. %s", updated, len(s.Pods), detail)
}
