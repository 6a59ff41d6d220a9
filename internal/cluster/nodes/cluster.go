// Package nodes decides how a Restate cluster's nodes are provisioned, roll, replicate and leave. Next
// chooses among those. Its functions take what was observed, and hold no client.
package nodes

import (
	"errors"
	"fmt"
	"slices"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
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
	// ToReplace is true if a person has asked for its node to be replaced.
	ToReplace bool
	// Trouble is what Kubernetes says of a pod that does not run, or is not ready.
	Trouble diagnose.Trouble
	// Health is nil if its node port does not answer, and HealthErr then says why, if it was asked.
	Health    *restate.Health
	HealthErr error
}

// brokenCauses are those with which a container has failed to start on its node. A pod that has yet to get its
// node or its volume is not among them, since an autoscaler or a driver may need no more than time.
var brokenCauses = []diagnose.Cause{
	diagnose.InvalidImage, diagnose.ImageNotPulled, diagnose.ContainerNotCreated, diagnose.Crashing, diagnose.OutOfMemory,
}

// IsBroken reports whether a container of the pod has failed to start.
func (p Pod) IsBroken() bool { return !p.Ready && slices.Contains(brokenCauses, p.Trouble.Cause) }

// HasJoined reports whether the node says that it belongs to a cluster.
func (p Pod) HasJoined() bool { return p.Health != nil && p.Health.Incarnation != "" }

// Name returns the name of a node's pod.
func Name(ordinal int32) string { return fmt.Sprintf("%s-%d", v1.ChildName, ordinal) }

// Cluster is what was observed of a cluster's nodes. It is empty for a cluster whose nodes are not asked.
type Cluster struct {
	Namespace string
	// Reported is the message that status has. What it quotes of Kubernetes is kept while a trouble stays the same.
	Reported string
	// CertifiedName is the name that the first node's certificate must have, or "" if the port has no TLS.
	CertifiedName string
	// IsDrill is true for an isolated restore. It has no snapshot store, so a copy of a partition that was behind a
	// trimmed log can never catch up. It is whole once each partition has a leader.
	IsDrill bool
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

// joinsMetadata reports whether a node is meant to vote, and does not yet. The survey has only what it is meant to do.
func (c Cluster) joinsMetadata(member *restate.Member, health *restate.Health) bool {
	inUse := slices.ContainsFunc(c.Survey.Members, func(m restate.Member) bool { return m.Metadata == metadataMember })
	meant := member.Metadata == metadataMember || member.Metadata == provisioning
	return inUse && meant && health.Metadata != "" && health.Metadata != "Member"
}

func (c Cluster) lagging(member *restate.Member) []restate.Replica {
	return slices.DeleteFunc(slices.Clone(c.Survey.Replicas), func(r restate.Replica) bool {
		return c.IsDrill || r.Node != member.ID || (r.Active && r.Incarnation == member.Incarnation)
	})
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
