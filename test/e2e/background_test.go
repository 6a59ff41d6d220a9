//go:build linux

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const inBackground = `spec: {restate: {deletePolicy: background}}`

func TestAnOverdueBackgroundDrainShowsUntilItIsForced(t *testing.T) {
	s, v1, _, _ := draining(world(t), inBackground, `spec: {restate: {drain: {timeoutSeconds: 1}}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	s.AwaitGone()
	s.AwaitMetric(1, "restate_operator_deletion_phase", s.Name, "Overdue")
	s.Equal("unclaimed versions", s.Metric("restate_operator_unclaimed_versions", s.Name), 0.0)
	s.Contains(s.Plugin(1, "", "why", "rsd/greeter"), "was deleted", v1+" (1 pinned", "patch restateversion")
	s.Greet("v2")

	s.Kubectl("", "patch", "restateversion", v1, "--type=merge", `--patch={"spec":{"deletion":{"deletePolicy":"force"}}}`)
	s.Eventually(func() error { return Differ("the records", s.Kubectl("", "get", "restateversions", "-o", "name"), "") })
	expectNothingLeft(s)
	s.AwaitEvent(meta.ForcedDeletion, v1+" (1 pinned")
	s.Eventually(func() error {
		return Differ("series of the deletion", s.Metric("restate_operator_deletion_phase", s.Name), 0.0)
	})
}

func TestBackgroundIsTheWayBackFromADeletionThatDrains(t *testing.T) {
	s, v1, v2, invocation := draining(world(t))
	pods, id := s.PodUIDs(nil), s.Get().Status.DeploymentID
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.Contains(s.Await(Terminating, meta.DeploymentInUse), "background")
	s.Change(inBackground)
	s.AwaitGone()

	s.Create(s.Image("greeter:2"))
	s.Equal("the version", s.AwaitReady(), v2)
	s.Equal("its id", s.Get().Status.DeploymentID, id)
	s.Equal("the pods", s.PodUIDs(nil), pods)
	s.AwaitEvent(meta.VersionTakenBack, v1, v2)
	s.Release(invocation, "v1")
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
}

func TestARevertKeepsWhatGitDoesNotHave(t *testing.T) {
	const patient = `spec: {restate: {drainDelaySeconds: 3600}}`
	s, v1 := world(t).Deploy(inBackground, patient)
	s.Kubectl("", "scale", "rsd/greeter", "--replicas=2")
	s.Kubectl("", "annotate", "rsd/greeter", meta.RetryAnnotation+"=once")
	s.AwaitReady()
	pods := s.Pods(v1)

	// The second time, the count is one that the operator has restored.
	for range 2 {
		s.Delete(s.Ref(), metav1.DeletePropagationBackground)
		s.AwaitGone()
		s.Create(inBackground, patient)
		s.AwaitReady()
		s.Equal("the pods", s.Pods(v1), pods)
		s.Equal("the retry", s.Get().Annotations[meta.RetryAnnotation], "once")
	}
}

func TestANamespaceFinishesDuringABackgroundDrain(t *testing.T) {
	s, _ := world(t).Deploy(inBackground, `spec: {restate: {drainDelaySeconds: 3600}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()

	s.Kubectl("", "delete", "namespace", s.Name, "--wait=false")
	AwaitGone[corev1.Namespace](s.World, s.Name)
	s.ExpectRegistered()
}
