package nodes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// dataLoss is the storage state that a node gives itself when it starts on an empty volume. It then exits.
const dataLoss = "data-loss"

const restoreAdvice = "Bring the volumes back if they still exist. Otherwise restore the cluster from a RestateBackup"

// isLost reports whether Restate says that a node has come back without its data.
func (c Cluster) isLost(p Pod) bool {
	member := c.Member(p.Name)
	return member != nil && member.Storage == dataLoss
}

func hasData(m restate.Member) bool { return m.State == alive && m.Storage != dataLoss }

// isBlank reports whether a former member has an empty volume, and cannot even tell the others. They have no quorum.
func (s State) isBlank(ordinal int32) bool {
	pod := s.Pods[ordinal]
	wasMember := s.Member(pod.Name) != nil || s.volume(ordinal).Membership == Member || slices.Contains(s.Known, pod.Name)
	return wasMember && pod.Health != nil && pod.Health.AwaitsProvisioning()
}

// checkQuorum stalls a cluster of which so many nodes have lost their volumes that no repair exists.
func checkQuorum(s State) result.Result {
	var emptied []string
	for ordinal, pod := range s.Pods {
		if s.isLost(pod) || s.isBlank(int32(ordinal)) {
			emptied = append(emptied, pod.Name)
		}
	}
	// A cluster that is empty throughout has its own verdict.
	if len(emptied) == 0 || len(emptied) == len(s.Pods) {
		return result.Result{}
	}
	hasQuorum := 2*len(emptied) < len(s.Pods)
	if s.Survey != nil {
		hasQuorum = s.hasQuorumAmong(s.membersWhere(func(m restate.Member) bool {
			return !slices.Contains(emptied, m.Name) && !slices.Contains(emptied, m.Host)
		}))
	}
	if hasQuorum {
		return result.Result{}
	}
	lost := result.Stall(meta.QuorumLost,
		"The volumes of %d of %d nodes are empty: %s. The rest are no quorum, so the cluster takes no write, and "+
			"Restate cannot repair that. Whatever had no copy on the rest is lost with those volumes. %s",
		len(emptied), len(s.Pods), strings.Join(emptied, ", "), restoreAdvice)
	// A node that is only starting looks empty for a moment.
	if s.Steady < 2*Settle && s.Reported != lost.Message {
		return result.Result{}
	}
	return lost
}

// checkPermission says why the spec does not allow a replacement now, or gives "".
func (s State) checkPermission(leaving int32, member *restate.Member) string {
	pod := s.Pods[leaving]
	isAsked := pod.ToReplace || s.Discarded == member.ID
	isLeaving := func(v Volume) bool {
		return v.Ordinal != leaving && !v.Terminating && (v.Membership == Draining || v.Membership == Retired)
	}
	ask := fmt.Sprintf("kubectl restate replace-node %s %s", s.Namespace, pod.Name)
	switch {
	case !s.Spec.Provisions():
		return "The operator replaces nodes only in a cluster that it provisions. Set spec.cluster.autoProvision"
	case !s.HasSnapshots:
		return "Its logs can be given up only after a snapshot. Set spec.cluster.snapshots. " + AdviseOnRestarts
	case s.Spec.NodeReplacement == v1.NodeReplacementManual && !isAsked:
		return "spec.cluster.nodeReplacement is Manual. To replace it, run " + ask
	case s.isBeingDrained(pod):
		// A roll or a shrink that was committed since it began waits for it.
		return ""
	case s.Wanted < s.Live && slices.ContainsFunc(s.Volumes, isLeaving):
		return "A shrink is under way. Revert spec.compute.replicas"
	case s.Roller != RolledByHand && s.othersAreOutdated(leaving) && !isAsked:
		return "A roll is under way, and waits for it. To hold the roll and replace the node first, run " + ask
	}
	return ""
}

// AdviseOnRestarts is needed because no node is restarted while another is away, so a commit does not reach them.
const AdviseOnRestarts = "If the other pods need a new template, delete them one at a time, which pauses writes"

func (s State) othersAreOutdated(except int32) bool {
	return slices.ContainsFunc(s.outdated(), func(p Pod) bool { return p.Name != Name(except) })
}

// checkOthers says what the other nodes lack for doing without a member, or gives "".
func (c Cluster) checkOthers(leaving *restate.Member) string {
	others := c.membersWhere(func(m restate.Member) bool { return m.ID != leaving.ID && hasData(m) })
	able := slices.DeleteFunc(slices.Clone(others), func(m restate.Member) bool { return !takesCopies(m) })

	remedy := "Raise spec.compute.replicas"
	// A node that has lost its data too would bring nothing back.
	away := c.membersWhere(func(m restate.Member) bool {
		return m.ID != leaving.ID && m.State != alive && m.Storage != dataLoss
	})
	if len(away) > 0 {
		remedy = "Bring back " + away[0].Name
	}
	if !c.hasQuorumAmong(others) {
		return "The other nodes are no quorum. " + remedy
	}
	// While every member has its data, a partition without a copy is only new.
	intact := c.membersWhere(hasData)
	if lost := c.partitionsBeyond(intact); len(lost) > 0 && len(intact) < len(c.Survey.Members) {
		if len(away) == 0 {
			remedy = restoreAdvice
		}
		return fmt.Sprintf("No other node has all the data of the partitions %v. %s", lost, remedy)
	}
	if copies := c.liveReplication(); !spread(able).Covers(copies) {
		return fmt.Sprintf("The other nodes cannot keep the copies of %s. %s, or lower the replication", copies, remedy)
	}
	return ""
}

// partitionsBeyond returns the partitions of which some members may not have all the data.
func (c Cluster) partitionsBeyond(members []restate.Member) (partitions []uint64) {
	isAmong := func(id restate.NodeID) bool {
		return slices.ContainsFunc(members, func(m restate.Member) bool { return m.ID == id })
	}
	for partition := range c.Survey.Partitions {
		var hasCopy bool
		var applied uint64
		for _, r := range c.Survey.Replicas {
			if r.Partition == partition && r.Current && isAmong(r.Node) {
				hasCopy, applied = true, max(applied, r.Applied)
			}
		}
		for i, segment := range c.Survey.Segments {
			// A record is on as many of the segment's nodes as its replication says, and it is not known on which.
			absent := len(slices.DeleteFunc(slices.Clone(segment.Nodes), isAmong))
			if segment.Log == partition && absent >= int(Copies(segment.Replication)) {
				hasCopy = hasCopy && !segment.Last && applied+1 >= c.Survey.Segments[i+1].Base
			}
		}
		if !hasCopy {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}
