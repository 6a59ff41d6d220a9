//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// suspending deploys a greeter whose waiting invocations are suspended after a second.
func suspending(w *World) (s *Service, v1 string) {
	s = w.Service("greeter")
	s.Create(s.Image("greeter:1", "SUSPENDS=1"), `spec: {revisionHistoryLimit: 0, restate: {moveInvocations: {after: 0s, batchSize: 2}}}`)
	return s, s.AwaitReady()
}

func awaitInvocation(s *Service, id, status, deployment string) {
	s.Helper()
	s.Eventually(func() error {
		var reply struct{ Rows []map[string]string }
		s.Admin(http.MethodPost, "/query", fmt.Sprintf(`{"query": "SELECT status, pinned_deployment_id AS pin FROM sys_invocation WHERE id = '%s'"}`, id), &reply)
		return Differ("the invocation", reply.Rows, []map[string]string{{"status": status, "pin": deployment}})
	})
}

func TestAWeekLongSleepMovesAndItsVersionGoes(t *testing.T) {
	s, v1 := suspending(world(t))
	first := s.Get().Status.DeploymentID
	var naps []string
	for range 4 {
		id, err := s.Restate.Send(t.Context(), s.Handler+"/nap", "")
		s.Must(err)
		naps = append(naps, id)
	}
	for _, id := range naps {
		awaitInvocation(s, id, "suspended", first)
	}
	// Restate 1.7 cannot pause a suspended invocation.
	paused, canPause := naps[0], bed.RestateMinor() != "1.7"
	if canPause {
		s.Admin(http.MethodPatch, "/invocations/"+paused+"/pause", "", nil)
		awaitInvocation(s, paused, "paused", first)
	}

	v2 := s.RollOut("greeter:2", "SUSPENDS=1")
	second := s.Get().Status.DeploymentID
	s.AwaitMetric(3, "restate_operator_moved_invocations_total", s.Name, `"moved"`)
	s.AwaitEvent(meta.InvocationsMoved, v1)
	if canPause {
		awaitInvocation(s, paused, "paused", first)
		s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
		s.Admin(http.MethodPatch, "/invocations/"+paused+"/resume", "", nil)
		s.RequestReconcile(s.Ref())
	}
	AwaitGone[appsv1.ReplicaSet](s.World, v1)
	s.ExpectRegistered(v2)
	for _, id := range naps {
		awaitInvocation(s, id, "suspended", second)
	}
}

func TestAnInvocationThatDoesNotFitIsMovedBack(t *testing.T) {
	s, v1 := suspending(world(t))
	first, held := s.Get().Status.DeploymentID, s.Hold()
	awaitInvocation(s, held, "suspended", first)
	s.RollOut("greeter:2", "SUSPENDS=1", "INCOMPATIBLE=1")
	s.AwaitEvent(meta.MoveStopped, v1, held)
	awaitInvocation(s, held, "suspended", first)
	s.AwaitMetric(1, "restate_operator_moved_invocations_total", s.Name, `"returned"`)
	s.Contains(s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations).Warning, held, "moved back")
	s.Release(held, "v1")
	AwaitGone[appsv1.ReplicaSet](s.World, v1)
}

func TestADrainingVersionShrinks(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {replicas: 2, restate: {drainingReplicas: 1}}`)
	held := s.Hold()
	v2 := s.RollOut("greeter:2")
	s.AwaitPods(v1, 1)
	s.AwaitPods(v2, 2)
	s.Release(held, "v1")
	s.AwaitPods(v1, 0)
}
