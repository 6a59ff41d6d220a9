package rollout

import (
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestReplicasFor(t *testing.T) {
	draining := func(heldBy meta.Reason) Verdict { return Verdict{State: v1beta1.VersionDraining, HeldBy: heldBy} }
	serving := Verdict{State: v1beta1.VersionLatest, HeldBy: meta.HeldByRouting}
	capped := func(d *v1beta1.RestateDeployment) { d.Spec.Restate.DrainingReplicas = 1 }
	cappedInDeletion := func(d *v1beta1.RestateDeployment) { d.Spec.Restate.DrainingReplicas, d.DeletionTimestamp = 1, ago(0) }
	autoscaledToNine := func(d *v1beta1.RestateDeployment) {
		d.Spec.Replicas, d.ManagedFields = new(int32(9)), []metav1.ManagedFieldsEntry{{Subresource: "scale"}}
	}
	setToNine := func(d *v1beta1.RestateDeployment) { d.Spec.Replicas = new(int32(9)) }
	neverHadPods := func(v *Version) { v.Record.Spec.Replicas = 0 }
	withAutoscaler := func(v *Version) { v.Autoscaler = &autoscalingv2.HorizontalPodAutoscaler{} }

	for name, test := range map[string]struct {
		version Version
		verdict Verdict
		spec    func(*v1beta1.RestateDeployment)
		want    int32
	}{
		"a draining version keeps its count":          {version("v1", withPods(5)), draining(meta.HeldByInvocations), nil, 5},
		"a stopped one gets the count that it had":    {version("v1", withPods(0)), draining(meta.HeldByInvocations), nil, 2},
		"so does a deleted one":                       {version("v1", withoutWorkload), draining(meta.HeldByInvocations), nil, 2},
		"work needs a pod":                            {version("v1", withPods(0), neverHadPods), draining(meta.HeldByInvocations), nil, 1},
		"the drain delay does not":                    {version("v1", withPods(0), neverHadPods), draining(meta.HeldByDrainDelay), nil, 0},
		"drainingReplicas caps it":                    {version("v1", withPods(5)), draining(meta.HeldByInvocations), capped, 1},
		"but not the way back from an analysis":       {version("v1", withPods(5)), draining(meta.HeldByAnalysis), capped, 5},
		"nor a version that serves":                   {version("v1", withPods(5)), serving, capped, 5},
		"nor in a deletion":                           {version("v1", withPods(5)), draining(meta.HeldByInvocations), cappedInDeletion, 5},
		"a version that serves follows an autoscaler": {version("v1"), serving, autoscaledToNine, 9},
		"but not a commit":                            {version("v1"), serving, setToNine, 2},
		"without its autoscaler it follows the spec":  {version("v1", withPods(1), withAutoscaler), draining(meta.HeldByInvocations), setToNine, 9},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe(version("v2"), test.version)
			if test.spec != nil {
				test.spec(seen.Deployment)
			}
			if got := ReplicasFor(seen, test.version, test.verdict); got != test.want {
				t.Errorf("got %d, want %d", got, test.want)
			}
		})
	}
}
