package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

func allowsEviction(budget *policyv1.PodDisruptionBudget) bool {
	return budget != nil && budget.Spec.MaxUnavailable.IntValue() > 0
}

func (c *clusterRepo) budget() *policyv1.PodDisruptionBudget {
	return kubemodel.Get[policyv1.PodDisruptionBudget](c.api, clusterName, v1.ChildName)
}

// missedNode names a node that is away or catching up, if the operator has been able to see that.
func (c *clusterRepo) missedNode() string {
	stored, set, cluster := c.stored(), c.statefulSet(), c.nodes.Cluster()
	if stored == nil || meta.Suspended(stored) || isGoing(stored) || set == nil || *set.Spec.Replicas < 2 || cluster == nil {
		return ""
	}
	var missed string
	var isSeen bool
	for _, member := range cluster.Members {
		pod := kubemodel.Get[corev1.Pod](c.api, clusterName, member.Name)
		switch {
		case kubemodel.Ordinal(member.Name) >= *set.Spec.Replicas:
		case member.CaughtUp():
			isSeen = isSeen || (pod != nil && c.api.Admits(pod, v1.NodePort, operatorPeer))
		case cluster.IsCatchingUp(member), !member.Running && time.Since(member.Since) > surveyAge:
			missed = member.Name
		}
	}
	if !isSeen {
		return ""
	}
	return missed
}

func (c *clusterRepo) evictionWhileNodeIsMissed() string {
	if !allowsEviction(c.budget()) {
		return ""
	}
	if missed := c.missedNode(); missed != "" {
		return "the disruption budget allows an eviction while " + missed + " is away. " + c.verdict()
	}
	return ""
}

// checkBudgetOpens judges the write that allows evictions again. Nodes that cannot be asked hold up none.
func (c *clusterRepo) checkBudgetOpens() {
	excuses := []time.Time{c.lastFault(), c.changedAt}
	if missed := c.missedNode(); missed != "" && !slices.ContainsFunc(excuses, recently) {
		c.failf(HoldsEvictions, "the operator allows an eviction while %s is away or catching up", missed)
	}
}

func (c *clusterRepo) readyWithoutEvictions() string {
	if budget := c.budget(); c.isReady() && !meta.Suspended(c.stored()) && budget != nil && !allowsEviction(budget) {
		return "the cluster is Ready, and its disruption budget allows no eviction"
	}
	return ""
}
