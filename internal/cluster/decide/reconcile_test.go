package decide

import (
	"errors"
	"testing"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
)

func TestTheDataIsProtectedWhateverElseFails(t *testing.T) {
	const want = "annotate PersistentVolumeClaim prod/storage-restate-0"
	badSpec := observe(func(seen *Observed) { seen.Cluster.Spec.Security.AzureWorkloadIdentity = true })
	for name, plan := range map[string]Plan{
		"the spec cannot work": Reconcile(badSpec),
		"a read fails":         OnlyProtection(observe(), errors.New("the list has failed")),
	} {
		if got := describeActions(plan.Protection); got != want || !plan.result.Failed() {
			t.Errorf("%s: does %q and ends with %+v", name, got, plan.result)
		}
	}
}

func TestTheNodePortsTimeoutStartsOnlyOnceThePolicyAdmitsTheOperator(t *testing.T) {
	unreachable := func(seen *Observed) {
		seen.Cluster.Spec.Compute.Replicas = new(int32(2))
		seen.Settings.EKSCluster = ""
		seen.Children = append(seen.Children, seen.Builder().HeadlessService())
		seen.Nodes.Pods = []nodes.Pod{{Name: "restate-0", Ready: true}, {Name: "restate-1", Ready: true}}
	}
	badSpec := func(seen *Observed) { seen.Cluster.Spec.Security.AzureWorkloadIdentity = true }
	for name, test := range map[string]struct {
		traits   []trait
		failures Failures
		starts   bool
	}{
		"the policy is applied": {traits: given(unreachable), starts: true},
		"the spec is refused":   {traits: given(unreachable, badSpec)},
		"a write fails":         {traits: given(unreachable), failures: Failures{Actions: errors.New("refused")}},
	} {
		seen := observe(test.traits...)
		status := Report(seen, Reconcile(seen), test.failures).Status
		if starts := apimeta.IsStatusConditionFalse(status.Conditions, meta.PacedRollsCondition); starts != test.starts {
			t.Errorf("%s: the timeout starts: %v", name, starts)
		}
	}
}

func TestAClusterWaitsForItsFormerNamespaceToGo(t *testing.T) {
	terminating := func(seen *Observed) { seen.Namespace.DeletionTimestamp = &metav1.Time{Time: now} }
	checkSteps(t, ensureNamespace, map[string]stepCase{"it is terminating": {given(terminating), "", meta.NamespaceTerminating}})
}
