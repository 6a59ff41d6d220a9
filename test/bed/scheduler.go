//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scheduler chooses the node of each pod.
type scheduler struct {
	mu sync.Mutex
	// nodes has the default node first, and then one for each zone.
	nodes []*node
	// placed has the node of each pod by UID, since the cache learns of a binding too late for the next pod.
	placed map[types.UID]*node
	// pinned has the node of each claim that was used in a zone, by UID.
	pinned map[types.UID]*node
}

func newScheduler() *scheduler {
	return &scheduler{nodes: []*node{{name: defaultNodeName}}, placed: map[types.UID]*node{}, pinned: map[types.UID]*node{}}
}

// awaitNode says why a pod cannot be scheduled, until it can. It returns nil if the pod is deleted first.
func (b *Bed) awaitNode(ctx context.Context, object *corev1.Pod) (chosen *node) {
	var said string
	_ = Await(ctx, time.Hour, func() (refusal error) { // The pod's condition has the error.
		if chosen, refusal = b.schedule(ctx, object); refusal != nil && refusal.Error() != said {
			said = refusal.Error()
			unschedulable := object.DeepCopy()
			unschedulable.Status.Conditions = []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: said,
			}}
			persist(ctx, func() error { return b.Client.Status().Patch(ctx, unschedulable, client.MergeFrom(object)) })
		}
		return refusal
	})
	return chosen
}

// schedule chooses a node, or refuses in the words of kube-scheduler.
func (b *Bed) schedule(ctx context.Context, object *corev1.Pod) (*node, error) {
	s := b.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	claims, err := b.boundClaims(ctx, object)
	if err != nil {
		return nil, s.refusal(err.Error())
	}
	candidates, err := s.feasibleNodes(object, claims)
	if err != nil {
		return nil, err
	}
	chosen := candidates[0]
	if spread := zoneSpread(object); spread != nil {
		if chosen, err = b.emptiestZone(ctx, candidates, object.Namespace, spread); err != nil {
			return nil, s.refusal(err.Error())
		}
	}
	s.placed[object.UID] = chosen
	if chosen.zone != "" {
		for _, claim := range claims {
			s.pinned[claim] = chosen
		}
	}
	return chosen, nil
}

func (s *scheduler) feasibleNodes(object *corev1.Pod, claims []types.UID) ([]*node, error) {
	var feasible []*node
	objections := map[string]int{}
	for _, n := range s.nodes {
		if objection := s.objection(n, object, claims); objection != "" {
			objections[objection]++
		} else {
			feasible = append(feasible, n)
		}
	}
	if len(feasible) > 0 {
		return feasible, nil
	}
	var reasons []string
	for objection, count := range objections {
		reasons = append(reasons, fmt.Sprintf("%d node(s) %s", count, objection))
	}
	slices.Sort(reasons)
	return nil, s.refusal(strings.Join(reasons, ", "))
}

// objection says why a pod cannot run on a node, or is empty. No node selector matches any node.
func (s *scheduler) objection(n *node, object *corev1.Pod, claims []types.UID) string {
	isElsewhere := func(claim types.UID) bool { return s.pinned[claim] != nil && s.pinned[claim] != n }
	spread := zoneSpread(object)
	switch {
	case n.unreachable:
		return "had untolerated taint {" + corev1.TaintNodeUnreachable + ": }"
	case len(object.Spec.NodeSelector) > 0:
		return "didn't match Pod's node affinity/selector"
	case slices.ContainsFunc(claims, isElsewhere):
		return "had volume node affinity conflict"
	case n.zone == "" && spread != nil && spread.WhenUnsatisfiable == corev1.DoNotSchedule:
		return "didn't match pod topology spread constraints (missing required label)"
	}
	return ""
}

func (s *scheduler) refusal(reason string) error {
	noNodes := fmt.Sprintf("0/%d nodes are available", len(s.nodes))
	message := fmt.Sprintf("%s: %s. preemption: %s.", noNodes, reason, noNodes)
	return errors.New(message)
}

func zoneSpread(object *corev1.Pod) *corev1.TopologySpreadConstraint {
	for _, constraint := range object.Spec.TopologySpreadConstraints {
		if constraint.TopologyKey == corev1.LabelTopologyZone {
			return &constraint
		}
	}
	return nil
}

// emptiestZone returns the first candidate with the fewest matching pods. The default node is the last resort.
func (b *Bed) emptiestZone(ctx context.Context, candidates []*node, namespace string, spread *corev1.TopologySpreadConstraint) (*node, error) {
	selector, err := metav1.LabelSelectorAsSelector(spread.LabelSelector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := b.cache.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	counts := map[*node]int{}
	for _, other := range pods.Items {
		if other.DeletionTimestamp == nil && selector.Matches(labels.Set(other.Labels)) {
			counts[b.scheduler.placed[other.UID]]++
		}
	}
	if len(candidates) > 1 && candidates[0].zone == "" {
		candidates = candidates[1:]
	}
	return slices.MinFunc(candidates, func(one, other *node) int { return counts[one] - counts[other] }), nil
}

// nodeIn returns a zone's node, or nil. The caller holds the mutex.
func (s *scheduler) nodeIn(zone string) *node {
	for _, n := range s.nodes[1:] {
		if n.zone == zone {
			return n
		}
	}
	return nil
}

func (s *scheduler) markUnreachable(zone string) (*node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodeIn(zone)
	switch {
	case n == nil:
		return nil, fmt.Errorf("the bed has no zone %q", zone)
	case n.unreachable:
		return nil, fmt.Errorf("zone %q is dead already", zone)
	}
	n.unreachable = true
	return n, nil
}

func (s *scheduler) markReachable(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.unreachable = false
}
