//go:build linux

package e2e

import (
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestASuspendedDeploymentIsLeftAlone(t *testing.T) {
	s, v1 := world(t).Deploy()
	s.Change(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	suspended := Await(s.World, "greeter", func(d *v1beta1.RestateDeployment) bool { return d.Status.Reconciliation == meta.ReconciliationDisabled })
	s.Equal("the condition", conditions.GetReason(suspended, meta.ReconcilingCondition), string(meta.Disabled))
	s.Equal("kstatus", s.Verdict(suspended), Current)
	s.AwaitEvent(meta.Suspending)
	s.AwaitMetric(1, "restate_operator_suspended", s.Name)

	s.Change("%s", s.Image("late-"+s.Name))
	s.Kubectl("", "scale", "replicaset/"+v1, "--replicas=2")
	s.AwaitPods(v1, 2)
	s.Equal("kstatus after an edit", s.Verdict(s.Get()), InProgress)
	s.Equal("the versions", len(s.Get().Status.Versions), 1)

	s.Change(`metadata: {annotations: {restate.dev/reconcile: null}}`)
	s.Await(InProgress, meta.ReplicaSetPodNotReady)
	s.Equal("reconciliation", s.Get().Status.Reconciliation, meta.ReconciliationResuming)
	s.AwaitEvent(meta.Resumed)
	s.RollOut("greeter:1")
	s.AwaitPods(v1, 1)
	s.Equal("reconciliation", s.Get().Status.Reconciliation, meta.ReconciliationActive)
}

func TestAnObjectCreatedSuspendedGetsNothing(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	d := Await(s.World, "greeter", func(d *v1beta1.RestateDeployment) bool { return d.Status.Reconciliation == meta.ReconciliationDisabled })
	s.Equal("the finalizers", len(d.Finalizers), 0)
	s.Equal("kstatus", s.Verdict(d), InProgress)
	s.Contains(s.Kubectl("", "get", "replicasets,restateversions"), "No resources")
}
