package nodes

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// A replacement drains the old member as a shrink does, and removes it while its pod has an empty volume. The pod
// then joins as a new member. A node that was asked for gets there by the deletion of its volume.
//
// Up to the removal, each step follows from Restate's own state. The rest follows from the volume's Succession.

// replacing completes an action as a step of a replacement.
func replacing(pod, step, doing string, next Action) Action {
	next.Pod, next.Step, next.IsReplacement = pod, step, true
	next.Report = result.Wait(meta.ReplacingNode, "Replacing node %s: %s", pod, doing)
	return next
}

// replace takes the next step for a node that has lost its data, or that a person wants replaced. A stall says why
// it cannot.
func replace(s State) Action {
	if lost := checkQuorum(s); lost.Blocks() {
		return wait(lost)
	}
	for _, step := range []func(State) Action{noteRemoval, resetSuccessor} {
		if next := step(s); next.Report.Blocks() {
			return next
		}
	}
	ordinal, found := s.nextToReplace()
	if !found {
		return Action{}
	}
	pod := s.Pods[ordinal]
	member := s.Member(pod.Name)
	switch {
	case s.volume(ordinal).Terminating && pod.ToReplace:
		return replacing(pod.Name, stepDeleteVolume, "waiting for its pod and its volume to go", Action{Kind: Discard})
	case len(s.Pods) == 1:
		return s.refuseReplacement(pod, "It is the only node. "+restoreAdvice)
	case s.Survey == nil:
		// A restart may be what brings the surveys back.
		return Action{}
	case member == nil && pod.HasJoined():
		return s.refuseReplacement(pod, "It belongs to another cluster than the rest, and may have data of its own")
	case member == nil:
		return s.discard(pod)
	}
	return s.replaceMember(ordinal, member)
}

// nextToReplace puts a node that is being drained before any other, so that there is one at a time.
func (s State) nextToReplace() (int32, bool) {
	var candidates []int32
	for ordinal, pod := range s.Pods {
		if (pod.ToReplace || s.isLost(pod)) && s.volume(int32(ordinal)).Membership != Retired {
			candidates = append(candidates, int32(ordinal))
		}
	}
	for _, isFirst := range []func(Pod) bool{s.isBeingDrained, s.isLost, func(Pod) bool { return true }} {
		if at := slices.IndexFunc(candidates, func(ordinal int32) bool { return isFirst(s.Pods[ordinal]) }); at >= 0 {
			return candidates[at], true
		}
	}
	return 0, false
}

func (c Cluster) isBeingDrained(p Pod) bool {
	member := c.Member(p.Name)
	return member != nil && (member.Worker == draining || member.Storage == readOnly)
}

func (s State) replaceMember(ordinal int32, member *restate.Member) Action {
	pod := s.Pods[ordinal]
	if obstacle := s.checkPermission(ordinal, member); obstacle != "" {
		return s.refuseReplacement(pod, obstacle)
	}
	next, hasBegun, isEmpty := s.handOver(*member), s.isBeingDrained(pod), s.isLost(pod) && !pod.ToReplace
	if next.Step == stepStop && isEmpty {
		// Nothing is left that the cluster could lose.
		return s.remove(pod, member)
	}
	if !hasBegun && s.hasOtherBusiness(ordinal) {
		return endOtherBusiness(s)
	}
	checking := replacing(pod.Name, "Check", "checking that the other nodes have a quorum and all data", Action{})
	if obstacle := s.checkOthers(member); obstacle != "" {
		// Nodes that have just started take a moment to see each other.
		if refusal := s.refuseReplacement(pod, obstacle); s.Steady >= Settle || s.Reported == refusal.Report.Message {
			return refusal
		}
		return checking
	}
	if partitions := s.Partitions(); !hasBegun && (s.Steady < Settle || partitions.Available < partitions.Total) {
		return checking
	}

	switch {
	case next.Step == stepRevive && isEmpty:
		return s.revive(pod, member)
	case next.Step == stepRevive, next.Step == stepStop:
		return s.discard(pod)
	}
	if pod.ToReplace {
		// With this mark, the node gets its work back if the request is taken back.
		next.Mark = Draining
	}
	next.Through = s.otherThan(pod)
	return replacing(pod.Name, next.Step, drainSteps[next.Step], next)
}

// handOver is the next step in draining a member, except from the metadata cluster. A node with an empty volume joins
// that again at each start, so it leaves only with its removal.
func (c Cluster) handOver(member restate.Member) Action {
	member.Metadata = ""
	next := c.drainStep(&member)
	if next.Step == stepTrimLogs && !hasData(member) {
		return c.releaseLogs(member.ID)
	}
	return next
}

// hasOtherBusiness reports whether a replacement must wait for something that ends without it.
func (s State) hasOtherBusiness(ordinal int32) bool {
	for i, other := range s.Pods {
		if int32(i) != ordinal && (s.volume(int32(i)).Succession.Of != 0 || s.isBeingDrained(other)) {
			return true
		}
	}
	// A roll waits for a node that is in trouble, and so cannot end before that is replaced.
	return s.Roller == RolledByOperator && s.Trouble(s.Pods[ordinal]) == "" && !s.isLost(s.Pods[ordinal])
}

// endOtherBusiness takes the steps that a roll would hold up, while that roll waits for the node to be replaced.
func endOtherBusiness(s State) Action {
	for _, next := range []Action{undrain(s), awaitSuccessor(s)} {
		if next.Kind != Nothing || next.Mark == Member {
			return next
		}
	}
	return Action{}
}

// discard deletes a volume as a person has asked, once a second survey agrees that the cluster needs nothing on it.
func (s State) discard(pod Pod) Action {
	next := Action{Kind: Discard}
	if member := s.Member(pod.Name); member != nil {
		next.ID = member.ID
	}
	if s.Steady < Settle {
		next = Action{}
	}
	return replacing(pod.Name, stepDeleteVolume, "deleting its pod and its volume", next)
}

func (s State) remove(pod Pod, member *restate.Member) Action {
	next := s.asLastStepOf(pod, member, command("nodes", "remove", "--nodes", member.ID.String()))
	return replacing(pod.Name, stepRemoveNode, "removing the old member from the cluster", next)
}

// asLastStepOf completes the command that ends a lost member. It leaves the metadata cluster right before that.
func (s State) asLastStepOf(pod Pod, member *restate.Member, next Action) Action {
	if member.Metadata != "" {
		next.FirstCommand = []string{"metadata-server", "remove-node", member.ID.String()}
	}
	next.Through, next.Succession = s.otherThan(pod), &Succession{Of: member.ID}
	return next
}

// otherThan names a node that answers, for restatectl to call.
func (c Cluster) otherThan(pod Pod) string {
	for _, other := range c.Pods {
		if other.Name != pod.Name && other.HasJoined() && !c.isLost(other) {
			return other.Name
		}
	}
	return ""
}

func (s State) refuseReplacement(pod Pod, obstacle string) Action {
	if s.isLost(pod) {
		return wait(result.Stall(meta.ReplacementRefused,
			"Node %s has lost its data, and is not replaced. %s", pod.Name, obstacle))
	}
	return wait(result.Stall(meta.ReplacementRefused,
		"Node %s is not replaced. %s. To take the request back, run kubectl restate replace-node %s %s --cancel",
		pod.Name, obstacle, s.Namespace, pod.Name))
}
