//go:build linux

package e2e

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// load sends invocations of a handler until stop is called, which returns them.
func load(s *Service, handler string) (stop func() []string) {
	ctx, cancel := context.WithCancel(s.Context())
	var sender sync.WaitGroup
	var sent []string
	sender.Go(func() {
		for ctx.Err() == nil {
			if id, err := s.Restate.Send(s.Context(), s.Handler+"/"+handler, ""); err == nil {
				sent = append(sent, id)
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	s.Cleanup(sender.Wait)
	return func() []string {
		cancel()
		sender.Wait()
		return sent
	}
}

func TestAVersionThatThrowsIsRolledBack(t *testing.T) {
	// Invocations of greet fail before they are pinned, and those of charge after.
	for _, handler := range []string{"greet", "charge"} {
		t.Run(handler, func(t *testing.T) {
			s, v1 := world(t).Deploy(`spec: {rollout: {analysis: {window: 1h, minInvocations: 5}}}`)
			pods, stop := s.Pods(v1), load(s, handler)
			s.Change("%s", s.Image("greeter:2", "THROWS=1"))
			s.Contains(s.Await(Failed, meta.RolledBack), "invocations were failing")
			s.AwaitVersion(v1, v1beta1.VersionLatest, "")
			sent, v2 := stop(), s.Get().Status.Rollout.Version
			s.Equal("the pods of the previous version", s.Pods(v1), pods)
			s.Contains(s.Plugin(1, "", "status"), "RolledBack", v2)

			s.Change(`spec: {replicas: 2, restate: {moveInvocations: {after: 0s}}}`)
			s.AwaitPods(v1, 2)
			for _, invocation := range sent {
				answer, err := s.Restate.Result(t.Context(), invocation)
				s.Must(err)
				s.Equal("the version that ended "+invocation, answer, "v1")
			}
			s.AwaitPods(v2, 0)
			s.Await(Failed, meta.RolledBack)
			s.Equal("the rollbacks", s.Metric("restate_operator_rollbacks_total", s.Name), 1.0)

			s.Plugin(0, "", "retry", "restatedeployment/"+s.Object)
			s.Contains(s.Await(InProgress, meta.Analyzing), v2)
			s.Equal("the version after a revert", s.RollOut("greeter:1"), v1)
		})
	}
}

func TestARejectedVersionThatAddedAServiceIsNotTriedAgain(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, v1 := w.Deploy(proxy.Use(), `spec: {revisionHistoryLimit: 0, restate: {removedServices: Drain}, rollout: {analysis: {window: 1h, minInvocations: 5}}}`)
	stop := load(s, "greet")
	s.Change("%s", s.Image("greeter:2", "THROWS=1", "SERVICES="+s.Handler+" "+s.Handler+"Added"))
	s.Await(Failed, meta.RolledBack)
	stop()
	v2 := s.Get().Status.Rollout.Version
	s.AwaitVersion(v2, v1beta1.VersionDraining, meta.HeldByDroppedRoutes)
	s.RequestReconcile(s.Ref())
	s.Equal("the registrations: both versions, and the way back", proxy.Count(Register), 3)

	s.Equal("the version after a revert", s.RollOut("greeter:1"), v1)
	AwaitGone[v1alpha1.RestateVersion](w, v2)
	s.ExpectRegistered(v1)
}

func TestAnOutageOfRestateIsNoVerdict(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, v1 := w.Deploy(proxy.Use(), `spec: {rollout: {analysis: {window: 1h}}}`)
	s.Change("%s", s.Image("greeter:2"))
	s.Await(InProgress, meta.Analyzing)
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByAnalysis)

	proxy.Inject(Scan, Answer(http.StatusInternalServerError, "down"))
	proxy.AwaitMore(Scan, 3)
	s.Change(`spec: {rollout: {analysis: {window: 1s}}}`)
	s.Contains(s.Await(InProgress, meta.Analyzing), "no verdict")
	s.AwaitPods(v1, 1)

	proxy.Heal()
	v2 := s.AwaitReady()
	s.AwaitEvent(meta.AnalysisPassed, v2)
	s.AwaitPods(v1, 0)
}
