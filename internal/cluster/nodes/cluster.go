// Package nodes decides how a Restate cluster's nodes are provisioned, roll, replicate and leave. Next
// chooses among those. Its functions take what was observed, and hold no client.
package nodes

import (
	"errors"
	"fmt"
	"slices"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const alive = "alive"

// Pod is one place of the StatefulSet.
type Pod struct {
	Name string
	// Exists is false while it is missing or being deleted.
	Exists, Running, Ready bool
	// Outdated is true if it runs another template than the StatefulSet has.
	Outdated bool
	// Broken is Kubernetes' reason why it cannot start, such as a bad image.
	Broken string
	// Health is nil if its node port does not answer, and HealthErr then says why, if it was asked.
	Health    *restate.Health
	HealthErr error
}

// HasJoined reports whether the node says that it belongs to a cluster.
func (p Pod) HasJoined() bool { return p.Health != nil && p.Health.Incarnation != "" }

// Name returns the name of a node's pod.
func Name(ordinal int32) string { return fmt.Sprintf("%s-%d", v1.ChildName, ordinal) }

// Cluster is what was observed of a cluster's nodes. It is empty for a cluster whose nodes are not asked.
type Cluster struct {
	// Pods are by ordinal.
	Pods []Pod
	// Stopping names the pods that still exist beyond the StatefulSet's count.
	Stopping []string
	// Survey is nil if no node gave one. SurveyErr is why the last that was asked did not.
	Survey    *restate.Survey
	SurveyErr error
	// SurveyedBy names the pod that gave the survey.
	SurveyedBy string
}

// Member returns the node of a pod, or nil.
func (c Cluster) Member(pod string) *restate.Member {
	if c.Survey == nil {
		return nil
	}
	at := slices.IndexFunc(c.Survey.Members, func(m restate.Member) bool { return m.Name == pod || m.Host == pod })
	if at < 0 {
		return nil
	}
	return &c.Survey.Members[at]
}

// Unreachable reports whether pods are ready, and yet none can be seen to be a Restate node. It also holds
// for a server that answers, but is too old for a survey.
func (c Cluster) Unreachable() bool {
	isReady := func(p Pod) bool { return p.Ready }
	isNode := func(p Pod) bool { return p.HasJoined() && (c.Survey == nil || c.Member(p.Name) != nil) }
	return errors.Is(c.SurveyErr, restate.ErrUnsupported) || (anyPod(c.Pods, isReady) && !anyPod(c.Pods, isNode))
}

// Empty reports whether every node has started without data.
func (c Cluster) Empty() bool {
	mayHaveData := func(p Pod) bool { return p.Health == nil || !p.Health.AwaitsProvisioning() }
	return len(c.Pods) > 0 && !anyPod(c.Pods, mayHaveData)
}

// Trouble says why a node cannot be relied on, with the error behind that if there is one, or gives "".
func (c Cluster) Trouble(p Pod) string {
	trouble, cause := c.diagnose(p)
	if cause != nil {
		return fmt.Sprintf("%s: %v", trouble, cause)
	}
	return trouble
}

// diagnose looks only at nodes that have a place in the StatefulSet. Any other may be gone for good, and
// must then not hold everything up.
func (c Cluster) diagnose(p Pod) (trouble string, cause error) {
	member := c.Member(p.Name)
	switch {
	case !p.Exists:
		return "has no pod yet", nil
	case p.Broken != "":
		return "cannot start: " + p.Broken, nil
	case !p.Running:
		return "is not running yet", nil
	case p.Health == nil:
		return "does not answer on port 5122", p.HealthErr
	case c.Survey == nil && p.HasJoined():
		return "does not answer status queries on port 5122", c.SurveyErr
	case member == nil:
		return "has not joined the cluster", nil
	case member.State != alive || member.Incarnation != p.Health.Incarnation:
		// The second is a survey from before its restart.
		return "the other nodes do not list as alive yet", nil
	case c.joinsMetadata(member, p.Health):
		return "has not joined the metadata cluster", nil
	case len(c.lagging(member)) > 0:
		return "has partitions that have not caught up", nil
	case !p.Ready:
		return "is not ready", nil
	}
	return "", nil
}

// joinsMetadata reports whether a node is meant to vote, and does not yet. The survey has only what it is meant to do.
func (c Cluster) joinsMetadata(member *restate.Member, health *restate.Health) bool {
	inUse := slices.ContainsFunc(c.Survey.Members, func(m restate.Member) bool { return m.Metadata == metadataMember })
	meant := member.Metadata == metadataMember || member.Metadata == "provisioning"
	return inUse && meant && health.Metadata != "" && health.Metadata != "Member"
}

func (c Cluster) lagging(member *restate.Member) []restate.Replica {
	return slices.DeleteFunc(slices.Clone(c.Survey.Replicas), func(r restate.Replica) bool {
		return r.Node != member.ID || (r.Active && r.Incarnation == member.Incarnation)
	})
}

// Awaited says what keeps the cluster from being healthy, or gives "". It overlooks the pod named except.
func (c Cluster) Awaited(except string) string {
	var troubled []Pod
	for _, p := range slices.Backward(c.Pods) {
		if p.Name != except && c.Trouble(p) != "" {
			troubled = append(troubled, p)
		}
	}
	if len(troubled) > 0 {
		// A node that is away is likely to be what troubles the others.
		away := slices.IndexFunc(troubled, func(p Pod) bool { return p.Broken != "" || p.Health == nil })
		culprit := troubled[max(away, 0)]
		return culprit.Name + ", which " + c.Trouble(culprit)
	}
	if partitions := c.Partitions(); partitions.Available < partitions.Total {
		return "each partition to have a leader"
	}
	return ""
}

// Partitions counts those that serve.
func (c Cluster) Partitions() v1.PartitionsStatus {
	if c.Survey == nil {
		return v1.PartitionsStatus{}
	}
	led := map[uint64]bool{}
	for _, r := range c.Survey.Replicas {
		isItsNode := func(m restate.Member) bool { return m.Incarnation == r.Incarnation && m.State == alive }
		if r.Leader && r.Active && slices.ContainsFunc(c.Survey.Members, isItsNode) {
			led[r.Partition] = true
		}
	}
	//nolint:gosec // Partition ids have 16 bits.
	return v1.PartitionsStatus{Total: int32(c.Survey.Partitions), Available: int32(len(led))}
}

// Progress changes for as long as any node that lags, or is being drained, is getting somewhere.
func (c Cluster) Progress() string {
	var marks []string
	for _, p := range c.Pods {
		trouble, _ := c.diagnose(p)
		marks = append(marks, fmt.Sprint(p.Outdated, trouble))
		if member := c.Member(p.Name); member != nil {
			marks = append(marks, fmt.Sprint(c.lagging(member)), c.drainStep(p.Name, member).Step)
		}
	}
	return fmt.Sprint(marks)
}
