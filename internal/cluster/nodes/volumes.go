package nodes

import (
	"slices"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

// Membership says whether the cluster needs a volume. It is noted on the volume, so that it stays with the
// data. The rest of a removal's state is in Restate.
type Membership string

// The values of Membership. It is empty for a volume whose node has not been seen to join.
const (
	Member Membership = "member"
	// Draining can still be undone.
	Draining Membership = "draining"
	// Retired holds nothing that the cluster needs, and must never start again.
	Retired Membership = "retired"
	// Unjoined belongs to a node that ran, and was stopped before it was seen to join. It may have joined just then.
	Unjoined Membership = "unjoined"
)

// isUnconfirmed is true until a survey has shown that the volume's node is a member.
func (m Membership) isUnconfirmed() bool { return m == "" || m == Unjoined }

// Volume is the PersistentVolumeClaim of one node.
type Volume struct {
	Ordinal     int32
	Exists      bool
	Terminating bool
	Membership  Membership
	// Inherited is true if it is older than the RestateCluster.
	Inherited bool
	// Version is the newest Restate that has run on it, or "".
	Version    string
	Succession Succession
}

// volume returns the zero value for a node that has none.
func (s State) volume(ordinal int32) Volume {
	if at := slices.IndexFunc(s.Volumes, func(v Volume) bool { return v.Ordinal == ordinal }); at >= 0 {
		return s.Volumes[at]
	}
	return Volume{}
}

// AllowedNodes is the spec's count as far as that is safe now. No node stops before it has drained, and
// no retired volume starts.
func (s State) AllowedNodes() int32 {
	allowed := s.Wanted
	if allowed > 0 && s.Spec.ScaleDown != v1.ScaleDownImmediate {
		allowed = max(allowed, s.neededNodes())
	}
	for _, v := range s.Volumes {
		if v.Membership == Retired {
			allowed = min(allowed, v.Ordinal)
		}
	}
	return allowed
}

// neededNodes is how many must run until the last of them has drained.
func (s State) neededNodes() int32 {
	needed := s.Live
	if s.Live > 0 {
		if s.holdsNothing(s.Live - 1) {
			needed--
		}
		for _, v := range s.Volumes {
			if v.Membership == Unjoined && !v.Terminating && s.Member(Name(v.Ordinal)) != nil {
				// It has joined while its pod was being stopped, and must come back to be drained.
				needed = max(needed, v.Ordinal+1)
			}
		}
		return needed
	}
	// A stopped cluster starts with all its members, and shrinks from there.
	for _, v := range s.Volumes {
		// A node may have joined while no survey could show that.
		mayBeMember := v.Membership.isUnconfirmed() && v.Version != ""
		if !v.Terminating && (v.Membership == Member || v.Membership == Draining || mayBeMember) {
			needed = max(needed, v.Ordinal+1)
		}
	}
	return needed
}

// holdsNothing is true of a node that has never joined, such as one that could not be scheduled.
func (s State) holdsNothing(ordinal int32) bool {
	if int(ordinal) >= len(s.Pods) || !s.volume(ordinal).Membership.isUnconfirmed() {
		return false
	}
	pod := s.Pods[ordinal]
	if s.Survey != nil {
		return s.Member(pod.Name) == nil && !pod.HasJoined()
	}
	mayHoldData := func(v Volume) bool { return !v.Terminating && (v.Version != "" || v.Inherited) }
	isSilent := !pod.Running || pod.IsBroken()
	return isSilent && !s.isFormed() && !s.Provisioned && !slices.ContainsFunc(s.Volumes, mayHoldData)
}

// MembershipOf returns what is to be noted on a volume, given the survey.
func (s State) MembershipOf(v Volume) Membership {
	switch {
	case s.Survey == nil:
	case v.Membership.isUnconfirmed() && v.Ordinal < s.Live && s.Member(Name(v.Ordinal)) != nil:
		return Member
	case v.Membership == "" && s.isAboutToStop(v.Ordinal):
		return Unjoined
	case v.Membership == Member && v.Ordinal >= max(s.Live, s.Wanted):
		// It was stopped without draining.
		return ""
	}
	return v.Membership
}

// isAboutToStop reports whether a shrink that drains its nodes is about to stop one that runs.
func (s State) isAboutToStop(ordinal int32) bool {
	drains := s.Wanted > 0 && s.Spec.ScaleDown != v1.ScaleDownImmediate
	return drains && int(ordinal) < len(s.Pods) && s.Pods[ordinal].Running && ordinal >= s.AllowedNodes()
}
