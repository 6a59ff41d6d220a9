package decide

import (
	"slices"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
)

func admitsControlJob(builder build.Builder) bool {
	isJob := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.PodSelector != nil && peer.PodSelector.MatchLabels[meta.NameLabel] == build.ControlName
	}
	policies, _ := builder.NetworkPolicies()
	for _, policy := range policies {
		for _, rule := range policy.Spec.Ingress {
			if slices.ContainsFunc(rule.From, isJob) {
				return true
			}
		}
	}
	return false
}

// The last steps of a shrink to one node come after the StatefulSet has only one pod left.
func TestTheNodePortIsUsedUntilTheLastLeavingVolumeIsGone(t *testing.T) {
	for name, test := range map[string]struct {
		traits []trait
		used   bool
	}{
		"one node":                             {},
		"a second node is draining":            {given(withClaim(1, nodes.Draining)), true},
		"a second node is still to be removed": {given(withClaim(1, nodes.Retired)), true},
		"a second node was just stopped":       {given(withClaim(1, "")), false},
	} {
		t.Run(name, func(t *testing.T) {
			builder := observe(test.traits...).Builder()
			if builder.NeedsSurveys() != test.used || admitsControlJob(builder) != test.used {
				t.Errorf("surveyed: %v, the Job is admitted: %v, want %v", builder.NeedsSurveys(), admitsControlJob(builder), test.used)
			}
		})
	}
}
