package nodes

import "github.com/restate-gitops/restate-operator/internal/restate"

// Succession is noted on a volume from just before its node's lost member is removed, until the node serves again.
type Succession struct {
	Of restate.NodeID `json:"of"`
	// Restarted is true once the member is gone, and the pod has had its restart.
	Restarted bool `json:"restarted,omitempty"`
}

// noteRemoval restarts the pod of a member that has just been removed or revived.
// Kubernetes would wait up to five minutes.
func noteRemoval(s State) Action {
	for ordinal, pod := range s.Pods {
		succession := s.volume(int32(ordinal)).Succession
		if s.Survey == nil || succession.Of == 0 || succession.Restarted || s.isLost(pod) {
			continue
		}
		next := Action{Succession: &Succession{Of: succession.Of, Restarted: true}}
		if pod.IsBroken() {
			next.Kind = Restart
		}
		return replacing(pod.Name, stepJoin, "starting it again", next)
	}
	return Action{}
}

// resetSuccessor comes before a roll, which would wait for the new member to join the metadata cluster.
func resetSuccessor(s State) Action {
	for ordinal, pod := range s.Pods {
		if !s.volume(int32(ordinal)).Succession.Restarted {
			continue
		}
		// Its failed starts have stored the old member's id, under which it would ask to join for ever.
		if s.stageOf(pod) == joiningMetadata && pod.Health.Metadata == "Standby" && s.Steady >= Settle {
			reset := Action{Kind: ResetMetadata}
			return replacing(pod.Name, "ResetMetadata", "clearing the old member's id from its metadata server", reset)
		}
	}
	return Action{}
}

// awaitSuccessor ends a replacement once the new member serves.
func awaitSuccessor(s State) Action {
	for ordinal, pod := range s.Pods {
		if !s.volume(int32(ordinal)).Succession.Restarted {
			continue
		}
		if s.Trouble(pod) != "" {
			return replacing(pod.Name, stepJoin, "waiting for "+s.Describe(pod), Action{})
		}
		done := Action{Kind: EndReplacement, Succession: &Succession{}, ID: s.Member(pod.Name).ID}
		return replacing(pod.Name, stepJoin, "it serves as "+done.ID.String(), done)
	}
	return Action{}
}
