package decide

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

func TestReadiness(t *testing.T) {
	unready := func(seen *Observed) { seen.StatefulSet.Status.ReadyReplicas = 0 }
	outdated := func(seen *Observed) { seen.StatefulSet.Status.UpdatedReplicas = 0 }
	unbound := func(seen *Observed) { seen.Claims[len(seen.Claims)-1].Status.Phase = corev1.ClaimPending }
	onDelete := func(seen *Observed) {
		seen.StatefulSet.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	partitioned := func(seen *Observed) {
		seen.StatefulSet.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	}
	decide := func(seen Observed) step { return blocked(Readiness(seen.StatefulSet, seen.volumes())) }
	checkSteps(t, decide, map[string]stepCase{
		"all pods are ready":                       {},
		"a pod is not ready":                       {given(unready), "", meta.StatefulSetPodNotReady},
		"an unbound volume is why":                 {given(unready, unbound), "", meta.PersistentVolumeClaimNotBound},
		"an unbound volume that no pod needs":      {given(unready, withClaim(1, ""), unbound), "", meta.StatefulSetPodNotReady},
		"a pod is missing":                         {given(func(seen *Observed) { seen.StatefulSet.Status.Replicas = 0 }), "", meta.StatefulSetScaling},
		"the status is about an older generation":  {given(func(seen *Observed) { seen.StatefulSet.Generation++ }), "", meta.StatefulSetRolling},
		"a pod is outdated":                        {given(outdated), "", meta.StatefulSetRolling},
		"a person restarts it, under OnDelete":     {traits: given(outdated, onDelete)},
		"a person holds it back, with a partition": {traits: given(outdated, partitioned)},
	})
}

func TestASingleNodeThatGivesNoSurvey(t *testing.T) {
	silent := func(seen *Observed) {
		seen.Nodes.Pods = []nodes.Pod{{Name: "restate-0", Exists: true, Running: true, Ready: true}}
	}
	didNotServe := func(seen *Observed) {
		kube.SetCondition(seen.Cluster, kube.Condition{Type: meta.ReadyCondition, Reason: meta.NodesNotServing}, now)
	}
	checkSteps(t, func(seen Observed) step { return blocked(checkServing(seen)) }, map[string]stepCase{
		"counts as serving":                  {traits: given(silent)},
		"unless its last survey has said no": {given(silent, didNotServe), "", meta.NodesNotServing},
	})
}
