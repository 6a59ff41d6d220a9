//go:build linux

package process

import (
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func anyRequest(r bed.Request) bool { return r.ObjectRef.Resource != "" }

// stir causes reconciles that have nothing to do, through a change of no concern to the operator.
func stir(w *World, children ...client.Object) {
	w.Helper()
	for round := range 3 {
		reconciles := w.Metric("restate_operator_reconciliations_total")
		for _, child := range children {
			w.Patch(child, `{"metadata":{"labels":{"stirred":"%s-%d-%v"}}}`, w.Name, round, reconciles)
		}
		w.AwaitMetric(reconciles+float64(len(children)), "restate_operator_reconciliations_total")
	}
}

func TestTheOperatorIsSilentAtRestInMidDrainAndAfterARestart(t *testing.T) {
	w := world(t)
	w.StartOperator(bed.OperatorOptions{})
	proxy := w.Proxy(Shared)
	s, v1 := w.Deploy(proxy.Use(), `spec: {latestService: {enabled: true}, autoscaling: {maxReplicas: 2}}`)
	w.Equal("scans for a first version", proxy.Count(Scan), 0)
	v2 := s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)
	s.AwaitPods(v1, 0)
	scans := proxy.Count(Scan)
	s.RequestReconcile(s.Ref())
	proxy.AwaitAtLeast(Scan, scans+1)
	nodes := Get[appsv1.StatefulSet](w, "restate/restate")

	// At rest, until the observer's next look at the routing.
	stir(w, nodes, s.ReplicaSet(v2))
	requests, scans := w.Requests(), proxy.Count(Scan)
	stir(w, nodes, s.ReplicaSet(v2))
	proxy.AwaitMore(Routing, 1)
	w.Equal("requests at rest", requests(anyRequest), []string{})
	w.Equal("scans at rest", proxy.Count(Scan), scans)

	// In mid-drain, while invocations come and go on both versions.
	held := []string{s.Hold(), s.Hold(), s.Hold()}
	v3 := s.RollOut("greeter:3")
	s.AwaitVersion(v2, v1beta1.VersionDraining, meta.HeldByInvocations)
	requests = w.Requests()
	for _, invocation := range held[1:] {
		s.Release(invocation, "v2")
		s.Hold()
		stir(w, s.ReplicaSet(v3))
		proxy.AwaitMore(Scan, 1)
	}
	w.Equal("requests in mid-drain", requests(anyRequest), []string{})

	w.Equal("the exit code", Operator.Stop(syscall.SIGTERM), 0)
	requests, registrations := w.Requests(), proxy.Count(Register)
	w.StartOperator(bed.OperatorOptions{})
	proxy.AwaitMore(Scan, 2)
	w.Equal("writes after a restart", requests(bed.Request.IsWrite), []string{})
	w.Equal("registrations after a restart", proxy.Count(Register), registrations)
	w.Equal("requests for its own children, lists aside", requests(func(r bed.Request) bool {
		return r.ObjectRef.Namespace == w.Name && r.Verb != "list"
	}), []string{})
	proxy.AwaitMore(Lookup, 1)

	// That must not hide what has changed while the operator was down.
	w.Equal("the exit code", Operator.Stop(syscall.SIGTERM), 0)
	w.Patch(Get[corev1.Service](w, v3), `{"spec":{"selector":{"pod-template-hash":"other"}}}`)
	w.Patch(Get[corev1.Service](w, v1), `{"metadata":{"ownerReferences":null}}`)
	w.StartOperator(bed.OperatorOptions{})
	Await(w, v3, func(service *corev1.Service) bool { return service.Spec.Selector[meta.PodTemplateHashLabel] != "other" })
	Await(w, v1, func(service *corev1.Service) bool { return len(service.OwnerReferences) == 1 })
	s.Release(held[0], "v2")
	s.AwaitPods(v2, 0)
}
