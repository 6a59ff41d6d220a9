// Package nodes decides how a Restate cluster's nodes roll, replicate and leave. Its functions take
// what was observed, touch no client, and return each decision with its reason.
package nodes

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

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
	// Health is nil if its node port does not answer.
	Health *restate.Health
}

// Name returns the name of a node's pod.
func Name(ordinal int32) string { return fmt.Sprintf("%s-%d", v1.ChildName, ordinal) }

// Cluster is what was observed of a cluster.
type Cluster struct {
	// Pods are by ordinal.
	Pods []Pod
	// Survey is nil if no node gave one.
	Survey *restate.Survey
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

// Unreachable reports whether pods are ready, and yet none can be seen to be a Restate node.
func (c Cluster) Unreachable() bool {
	return slices.ContainsFunc(c.Pods, func(p Pod) bool { return p.Ready }) && !slices.ContainsFunc(c.Pods, func(p Pod) bool {
		return p.Health != nil && p.Health.Incarnation != "" && (c.Survey == nil || c.Member(p.Name) != nil)
	})
}

// Empty reports whether every node has started without data.
func (c Cluster) Empty() bool {
	return len(c.Pods) > 0 && !slices.ContainsFunc(c.Pods, func(p Pod) bool { return p.Health == nil || !p.Health.AwaitsProvisioning() })
}

// Trouble says why a node cannot be relied on, or gives "". A node with no pod is left out: it may
// be gone for good, and must then not hold everything up.
func (c Cluster) Trouble(p Pod) string {
	member := c.Member(p.Name)
	switch {
	case !p.Exists:
		return "has no pod yet"
	case p.Broken != "":
		return "cannot start: " + p.Broken
	case p.Health == nil:
		return "does not answer"
	case c.Survey == nil:
		return "cannot say how the cluster is"
	case member == nil:
		return "has not joined the cluster"
	case member.State != alive || member.Incarnation != p.Health.Incarnation:
		// The second is a survey from before its restart.
		return "is not alive to its peers yet"
	case c.joinsMetadata(member, p.Health):
		return "has not joined the metadata cluster"
	case len(c.lagging(member)) > 0:
		return "has partitions that have not caught up"
	case !p.Ready:
		return "is not ready"
	}
	return ""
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

// Awaited says what keeps the cluster from being whole, or gives "". It overlooks the pod named except.
func (c Cluster) Awaited(except string) string {
	for _, p := range slices.Backward(c.Pods) {
		if trouble := c.Trouble(p); trouble != "" && p.Name != except && (!p.Exists || p.Broken != "" || p.Health == nil) {
			// Its absence is what troubles the others.
			return p.Name + ", which " + trouble
		}
	}
	for _, p := range slices.Backward(c.Pods) {
		if trouble := c.Trouble(p); trouble != "" && p.Name != except {
			return p.Name + ", which " + trouble
		}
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
		if r.Leader && r.Active && slices.ContainsFunc(c.Survey.Members, func(m restate.Member) bool { return m.Incarnation == r.Incarnation && m.State == alive }) {
			led[r.Partition] = true
		}
	}
	return v1.PartitionsStatus{Total: int32(c.Survey.Partitions), Available: int32(len(led))} //nolint:gosec // Partition ids have 16 bits.
}

// Progress changes for as long as any node that lags is getting somewhere.
func (c Cluster) Progress() string {
	var marks []string
	for _, p := range c.Pods {
		marks = append(marks, fmt.Sprint(p.Outdated, c.Trouble(p)))
		if member := c.Member(p.Name); member != nil {
			marks = append(marks, fmt.Sprint(c.lagging(member)))
		}
	}
	return fmt.Sprint(marks)
}

var counts = regexp.MustCompile(`\d+`)

// Copies returns how many nodes a replication such as {zone: 2, node: 3} needs. None spelled is one.
func Copies(replication string) int32 {
	copies := int32(1)
	for _, count := range counts.FindAllString(replication, -1) {
		parsed, _ := strconv.ParseInt(count, 10, 32)
		copies = max(copies, int32(parsed))
	}
	return copies
}
