//go:build linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// draining returns a deployment whose version 1 drains, held by one invocation.
func draining(w *World, patches ...string) (s *Service, v1, v2, invocation string) {
	w.Helper()
	s, v1 = w.Deploy(patches...)
	invocation = s.Hold()
	v2 = s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	return s, v1, v2, invocation
}

func TestABadScanIsNoEvidence(t *testing.T) {
	for name, test := range map[string]struct {
		fault  Fault
		heldBy meta.Reason
	}{
		"no rows":                   {Answer(http.StatusOK, `{"rows":[]}`), meta.AdminCallFailed},
		"an error":                  {Answer(http.StatusInternalServerError, `{"message":"partition unavailable"}`), meta.AdminCallRejected},
		"cut-off JSON":              {Answer(http.StatusOK, `{"rows":[{"kind":"answered","n":1},{"ki`), meta.AdminCallFailed},
		"a node that knows nothing": {Answer(http.StatusOK, `{"rows":[{"kind":"answered","n":1}]}`), meta.HeldByInvocations},
		"no answer":                 {Hang, meta.HeldByInvocations},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			proxy := w.Proxy(Shared)
			s, v1, v2, invocation := draining(w, proxy.Use(), `spec: {revisionHistoryLimit: 0}`)
			pods := s.Pods(v1)

			proxy.Inject(Scan, test.fault)
			proxy.AwaitMore(Scan, 1)
			if name != "no answer" {
				// That is twice as many as a version needs to go.
				proxy.AwaitMore(Scan, 3)
			}
			s.RequestReconcile(s.Ref())
			s.AwaitVersion(v1, v1beta1.VersionDraining, test.heldBy)
			s.AwaitReady()
			s.Equal("the old version's pods", s.Pods(v1), pods)
			s.ExpectRegistered(v1, v2)
			// Nor does it hold up a rollout.
			v3 := s.RollOut("greeter:3")
			s.Equal("the pods of version 2", len(s.Pods(v2)), 1)

			proxy.Heal()
			s.Release(invocation, "v1")
			AwaitGone[v1alpha1.RestateVersion](w, v1)
			AwaitGone[v1alpha1.RestateVersion](w, v2)
			s.ExpectRegistered(v3)
		})
	}
}

func TestAnAttemptThatIsNotPinnedYetHoldsItsVersion(t *testing.T) {
	s, v1 := world(t).Deploy()
	gate := make(chan struct{})
	reached := make(chan struct{}, 1)
	url := serveOnNode(s.World, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		reached <- struct{}{}
		<-gate
	}))
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	invocation, err := s.Restate.Send(t.Context(), s.Handler+"/work", strconv.Quote(url))
	s.Must(err)
	<-reached

	s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	_, err = s.Restate.PinnedTo(t.Context(), invocation)
	s.Contains(fmt.Sprint(err), "is not pinned")

	open()
	result, err := s.Restate.Result(t.Context(), invocation)
	s.Must(err)
	s.Equal("the version that did the work", result, "v1")
	s.AwaitPods(v1, 0)
}

// serveOnNode serves a handler where pods can reach it, and returns its URL.
func serveOnNode(w *World, handler http.Handler) string {
	w.Helper()
	listener, err := net.Listen("tcp", bed.NodeAddress+":0")
	w.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	w.Cleanup(server.Close)
	return server.URL
}

func TestAnIdleVersionWaitsOutItsDrainDelay(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {restate: {drainDelaySeconds: 9223372036854775807}}`)
	s.RollOut("greeter:2")
	listed := s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByDrainDelay)
	replicaSet := s.ReplicaSet(v1)
	stamp, err := time.Parse(time.RFC3339Nano, replicaSet.Annotations[meta.RemoveAtAnnotation])
	s.Must(err)
	s.Equal("whether the stamp is decades ahead", stamp.After(time.Now().AddDate(50, 0, 0)), true)
	s.Equal("removeAt", listed.RemoveAt.Unix(), stamp.Unix())
	s.Equal("its pods", listed.Replicas, int32(1))

	soon := time.Now().Add(2 * time.Second)
	s.Patch(replicaSet, `{"metadata":{"annotations":{%q:%q}}}`, meta.RemoveAtAnnotation, soon.UTC().Format(time.RFC3339Nano))
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
	s.Equal("whether the stamp had passed", time.Now().After(soon), true)
	s.AwaitPods(v1, 0)
}

func TestADrainingVersionComesBack(t *testing.T) {
	s, v1, _, invocation := draining(world(t), `spec: {replicas: 2}`)
	s.Kubectl("", "scale", "replicaset/"+v1, "--replicas=0")
	s.AwaitPods(v1, 2)

	deleted := s.ReplicaSet(v1)
	s.Delete(deleted, metav1.DeletePropagationForeground)
	rebuilt := Await(s.World, v1, func(r *appsv1.ReplicaSet) bool { return r.UID != deleted.UID && r.Status.ReadyReplicas == 2 })
	s.Equal("the rebuilt template", rebuilt.Spec.Template, deleted.Spec.Template)
	s.AwaitEvent(meta.VersionRestored, v1)

	record := Get[v1alpha1.RestateVersion](s.World, v1)
	s.Delete(record, metav1.DeletePropagationBackground)
	Await(s.World, v1, func(r *v1alpha1.RestateVersion) bool { return r.UID != record.UID && len(r.Spec.Registrations) == 1 })
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestARetiredVersionIsWokenByWork(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, v1 := w.Deploy(proxy.Use())
	firstID := s.Get().Status.DeploymentID
	s.RollOut("greeter:1", "BUILD=2")
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
	s.AwaitPods(v1, 0)

	invocation := s.Hold()
	s.Eventually(func() error {
		_, _, _ = bed.Fetch(t.Context(), http.MethodPatch, s.Restate.Admin()+"/invocations/"+invocation+"/pause", "")
		return bed.FetchJSON(t.Context(), http.MethodPatch, s.Restate.Admin()+"/invocations/"+invocation+"/resume?deployment="+firstID, "", nil)
	})
	s.RequestReconcile(s.Ref())
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestADroppedServiceIsKeptUntilTheSpecLetsItGo(t *testing.T) {
	s := world(t).Service("greeter")
	dropped := "Dropped" + s.Handler
	both := "SERVICES=" + s.Handler + " " + dropped
	s.Create(s.Image("greeter:1", both))
	v1 := s.AwaitReady()
	v2 := s.RollOut("greeter:2", both)
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
	v3 := s.RollOut("greeter:3")
	s.Contains(s.AwaitVersion(v2, v1beta1.VersionDraining, meta.HeldByDroppedRoutes).Message, dropped, "removedServices: Drain")
	invocation, err := s.Restate.Hold(t.Context(), dropped)
	s.Must(err)

	// Version 1 must not stay registered: without pods, it would get the dropped service.
	s.Change(`spec: {restate: {removedServices: Drain}}`)
	AwaitGone[v1alpha1.RestateVersion](s.World, v1)
	s.AwaitVersion(v2, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Release(invocation, "v2")
	AwaitGone[v1alpha1.RestateVersion](s.World, v2)
	s.ExpectRegistered(v3)
	_, err = s.Restate.Call(t.Context(), dropped+"/greet", "")
	s.Contains(fmt.Sprint(err), "404")
}

func TestADrainingVersionHasItsOwnAutoscaler(t *testing.T) {
	const autoscaling = `spec: {autoscaling: {minReplicas: 0, maxReplicas: 4}}`
	s, v1, v2, invocation := draining(world(t), autoscaling, `spec: {replicas: 2}`)
	autoscaler := Await[autoscalingv2.HorizontalPodAutoscaler](s.World, v1, nil)
	s.Equal("the target", autoscaler.Spec.ScaleTargetRef, autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: v1})
	s.Equal("minReplicas", *autoscaler.Spec.MinReplicas, int32(1))
	s.Equal("whether the current version has one", Exists[autoscalingv2.HorizontalPodAutoscaler](s.World, v2), false)

	s.Kubectl("", "scale", "replicaset/"+v1, "--replicas=1")
	s.Change(`spec: {autoscaling: {maxReplicas: -1}}`)
	s.AwaitEvent(meta.AutoscalingApplyFailed, v1)
	s.AwaitReady()
	s.Equal("the autoscaler's count", *s.ReplicaSet(v1).Spec.Replicas, int32(1))

	s.Change(`spec: {autoscaling: null}`)
	AwaitGone[autoscalingv2.HorizontalPodAutoscaler](s.World, v1)
	s.AwaitPods(v1, 2)

	s.Change(autoscaling)
	Await[autoscalingv2.HorizontalPodAutoscaler](s.World, v1, nil)
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
	s.Equal("whether the retired version has one", Exists[autoscalingv2.HorizontalPodAutoscaler](s.World, v1), false)
}

func TestAVersionDrainsAgainstTheRestateThatKnowsIt(t *testing.T) {
	c := cluster(t)
	c.Create()
	s, v1 := New(t).Deploy()
	invocation := s.Hold()

	s.Change(`spec: {restate: {register: {cluster: %s}}}`, c.Name)
	v2 := s.AwaitReady()
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Release(invocation, "v1")
	AwaitGone[v1alpha1.RestateVersion](s.World, v1)
	s.ExpectRegistered()
	s.Restate = c.Restate
	s.ExpectRegistered(v2)
}

func TestAnotherNameForTheSameRestateRemovesNothing(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, v1, v2, invocation := draining(w, proxy.Use())
	id := s.Get().Status.DeploymentID
	for _, call := range []string{Routing, Scan} {
		proxy.Inject(call, Answer(http.StatusBadGateway, ""))
	}

	s.Change(`spec: {restate: {register: {url: null, service: {name: restate, namespace: restate}}}}`)
	s.Equal("the version", s.AwaitReady(), v2)
	s.Equal("its id", s.Get().Status.DeploymentID, id)
	s.Release(invocation, "v1")
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
	s.ExpectRegistered(v1, v2)
	s.Equal("its registrations", len(Get[v1alpha1.RestateVersion](w, v2).Spec.Registrations), 1)
}
