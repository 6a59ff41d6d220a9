package recovery

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	clusterbuild "github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
)

const (
	// leastNodes is the smallest cluster whose other nodes keep a quorum while one is replaced.
	leastNodes = 3
	// noticeTime is how long the operator gets to notice a request. A cluster with a lost disk is often Stalled
	// already, and that stall is no answer to the request.
	noticeTime = 20 * time.Second
)

// Node is a node's ordinal.
type Node int32

// ParseNode takes a pod's name, with or without pod/ before it, or an ordinal.
func ParseNode(text string) (Node, error) {
	digits := strings.TrimPrefix(strings.TrimPrefix(text, "pod/"), v1.ChildName+"-")
	ordinal, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is no node. Give a pod's name, such as restate-1, or its ordinal", text)
	}
	return Node(ordinal), nil
}

// String returns the name of the node, which is also that of its pod.
func (n Node) String() string { return nodes.Name(int32(n)) }

// ClaimName returns the name of the node's PersistentVolumeClaim.
func (n Node) ClaimName() string { return clusterbuild.ClaimName(int32(n)) }

// CheckReplacement returns why the operator could not replace a node of a cluster that has a number of nodes.
func CheckReplacement(c *v1.RestateCluster, node Node, nodes int32) error {
	name := v1.ClusterKind + " " + c.Name
	switch {
	case c.DeletionTimestamp != nil:
		return fmt.Errorf("%s is being deleted", name)
	case nodes < leastNodes:
		return fmt.Errorf("a replacement needs at least %d nodes, so that the others keep a quorum, and %s has %d",
			leastNodes, name, nodes)
	case int32(node) >= nodes:
		return fmt.Errorf("%s has no node %s. Its nodes are %s to %s", name, node, Node(0), Node(nodes-1))
	case !c.Spec.Cluster.Provisions():
		return fmt.Errorf("the operator does not provision %s, and so does not change its members. "+
			"That needs spec.cluster.replication or spec.cluster.autoProvision", name)
	case !clusterbuild.Builder{Cluster: c}.HasSnapshots():
		return fmt.Errorf("%s has no snapshot store for a new node to catch up from. Set spec.cluster.snapshots", name)
	case meta.Suspended(c):
		return fmt.Errorf("%s is suspended. Resume it first", name)
	}
	return nil
}

// IsUnderWay reports whether a node needs no further request. One on its new claim would replace it a second time.
func IsUnderWay(c *v1.RestateCluster, node Node, claim *corev1.PersistentVolumeClaim) bool {
	reason := meta.Reason(conditions.GetReason(c, meta.ReadyCondition))
	isActing := reason == meta.ReplacingNode || reason == meta.ReplacementFailed
	return decide.IsToReplace(claim) || (stepOf(c, node) != "" && (isActing || claim == nil))
}

// stepOf returns the step that a node's replacement has reached, or "" if it is not being replaced.
func stepOf(c *v1.RestateCluster, node Node) string {
	if c.Status.Replacement == nil || c.Status.Replacement.Node != node.String() {
		return ""
	}
	return c.Status.Replacement.Step
}

func idOf(c *v1.RestateCluster, node Node) string {
	for _, member := range c.Status.Nodes {
		if member.Name == node.String() {
			return member.ID
		}
	}
	return ""
}

// Replacement remembers how a cluster was when the user began to wait for a node's replacement.
type Replacement struct {
	node Node
	// oldID and oldClaim are empty if the replacement was past the request by then, since they may be the new ones.
	oldID    string
	oldClaim types.UID
	// wasStalled is true if the cluster was Stalled before the request.
	wasStalled bool
}

// NewReplacement takes the cluster from before the request, and the claim from after it.
func NewReplacement(c *v1.RestateCluster, node Node, claim *corev1.PersistentVolumeClaim) Replacement {
	r := Replacement{node: node, wasStalled: conditions.IsStalled(c)}
	if decide.IsToReplace(claim) {
		r.oldID, r.oldClaim = idOf(c, node), claim.UID
	}
	return r
}

// Progress judges the cluster and the node's claim, which may be nil, some time after the request.
func (r Replacement) Progress(
	c *v1.RestateCluster, claim *corev1.PersistentVolumeClaim, waited time.Duration,
) Progress {
	hasOldClaim := claim != nil && claim.UID == r.oldClaim && claim.DeletionTimestamp == nil
	step, id := stepOf(c, r.node), idOf(c, r.node)
	isReplaced := !hasOldClaim && step == "" && r.hasSuccessor(c, claim)
	isCurrent := c.Status.ObservedGeneration == c.Generation
	isStalled := isCurrent && conditions.IsStalled(c) && (!r.wasStalled || isReplaced || waited >= noticeTime)

	standing := r.standing(c, isReplaced, hasOldClaim)
	switch {
	case hasOldClaim && !decide.IsToReplace(claim):
		return Progress{Failed, fmt.Sprintf("The request was taken back, and %s keeps its volume.", r.node)}
	case meta.Suspended(c):
		return Progress{Failed, fmt.Sprintf("RestateCluster %s was suspended. %s", c.Name, standing)}
	case isStalled:
		cause := strings.TrimSuffix(describe(c), ".")
		return Progress{Failed, fmt.Sprintf("RestateCluster %s is Stalled. %s. %s", c.Name, cause, standing)}
	case isReplaced && isCurrent && conditions.IsReady(c):
		return Progress{Succeeded, fmt.Sprintf("%s is replaced, and is now %s. RestateCluster %s is ready.",
			r.node, id, c.Name)}
	case step != "":
		return Progress{Running, step + ": " + conditions.GetMessage(c, meta.ReadyCondition)}
	case !isCurrent || conditions.IsReady(c) || conditions.IsStalled(c):
		return Progress{Running, "Waiting for the operator."}
	}
	return Progress{Running, describe(c)}
}

// hasSuccessor goes by the id. A member that is revived keeps that, and then only a status that is newer than the new
// claim shows that it serves.
func (r Replacement) hasSuccessor(c *v1.RestateCluster, claim *corev1.PersistentVolumeClaim) bool {
	id := idOf(c, r.node)
	isReadyAnew := claim != nil && conditions.IsReady(c) &&
		claim.CreationTimestamp.Before(conditions.GetLastTransitionTime(c, meta.ReadyCondition))
	return id != "" && (id != r.oldID || isReadyAnew)
}

// standing says what becomes of the replacement when the command stops following it.
func (r Replacement) standing(c *v1.RestateCluster, isReplaced, hasOldClaim bool) string {
	switch {
	case isReplaced:
		return fmt.Sprintf("%s is replaced.", r.node)
	case hasOldClaim:
		return fmt.Sprintf("The request stands until you run kubectl restate replace-node %s %s --cancel", c.Name, r.node)
	}
	return "The operator goes on once the cause is gone."
}
