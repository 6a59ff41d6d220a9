//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAChangedServiceTypeStallsUntilItIsAllowed(t *testing.T) {
	s, v1 := world(t).Deploy()
	s.Change("%s", s.Image("greeter:2", "SERVICES=Other"+s.Handler, "OBJECTS="+s.Handler))
	s.Contains(s.Await(Failed, meta.RegistrationRefused), "META0006", "allowBreakingChanges")
	s.Greet("v1")
	s.ExpectRegistered(v1)

	s.Change(`spec: {restate: {allowBreakingChanges: true}}`)
	s.ExpectRegistered(v1, s.AwaitReady())
}

func TestAFailedRegistrationIsRetriedAndALostReplyIsNotRepeated(t *testing.T) {
	w := world(t)
	proxy, s := w.Proxy(Shared), w.Service("greeter")
	proxy.Inject(Register, Answer(http.StatusServiceUnavailable, `{"message":"try later"}`))
	s.Create(proxy.Use())
	s.Contains(s.Await(InProgress, meta.AdminCallRejected), "503", "try later")
	s.AwaitMetric(1, "restate_operator_failures_total", s.Name, string(meta.AdminCallRejected))
	proxy.AwaitMore(Register, 1)

	var delivered atomic.Int32
	proxy.Inject(Register, func(_ http.ResponseWriter, r *http.Request, restate http.Handler) {
		restate.ServeHTTP(httptest.NewRecorder(), r)
		delivered.Add(1)
		panic(http.ErrAbortHandler)
	})
	s.ExpectRegistered(s.AwaitReady())
	s.Equal("registrations that reached Restate", delivered.Load(), int32(1))
}

func TestARestateThatNeverAnswersIsReported(t *testing.T) {
	w := world(t)
	proxy, s := w.Proxy(Shared), w.Service("greeter")
	proxy.Inject(Routing, Hang)
	s.Create(proxy.Use())
	s.Contains(s.Await(InProgress, meta.AdminCallFailed), "no answer in time")
	s.AwaitEvent(meta.AdminCallFailed)
	proxy.Heal()
	s.AwaitReady()
}

func TestARollbackKeepsAPrivateServicePrivate(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {restate: {drainDelaySeconds: 3600}}`)
	s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByDrainDelay)
	s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public":false,"idempotency_retention":"3h"}`, nil)

	s.RollOut("greeter:1")
	var settings struct {
		Retention string `json:"idempotency_retention"`
	}
	s.Admin(http.MethodGet, "/services/"+s.Handler, "", &settings)
	s.Equal("whether it is public", s.IsPublic(), false)
	s.Equal("the retention", settings.Retention, "3h")
	s.Equal("the stamp", s.ReplicaSet(v1).Annotations[meta.RemoveAtAnnotation], "")
	s.Equal("the saved settings", len(Get[v1alpha1.RestateVersion](s.World, v1).Spec.Registrations[0].SavedSettings), 0)
}

func TestServicesThatSomeoneElseTookAreNotTakenBack(t *testing.T) {
	w := world(t)
	s, rival := w.Service("greeter"), w.Service("rival")
	both := "SERVICES=" + s.Handler + " Second" + s.Handler
	s.Create(s.Image("greeter:1", both))
	v1, invocation := s.AwaitReady(), s.Hold()
	s.RollOut("greeter:2", both)

	rival.Create(rival.Image("greeter:3", "SERVICES=Second"+s.Handler))
	rival.AwaitReady()
	s.RequestReconcile(s.Ref())
	s.Equal("the partial routing", conditions.GetReason(s.Get(), meta.FullyRoutedCondition), string(meta.PartiallyRouted))
	s.AwaitReady()

	rival.RollOut("greeter:3", both)
	s.RequestReconcile(s.Ref())
	s.Contains(s.Await(Failed, meta.ForeignDeployment), rival.Get().Status.DeploymentID)
	s.Greet("v3")
	// Draining goes on all the same.
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestARollbackWaitsWhileAnotherDeploymentHasOneOfItsServices(t *testing.T) {
	w := world(t)
	s, other := w.Service("greeter"), w.Service("other")
	both := "SERVICES=" + s.Handler + " " + other.Handler
	s.Create(s.Image("greeter:1", both))
	v1 := s.AwaitReady()
	s.RollOut("greeter:2")
	other.Create(other.Image("greeter:3"))
	other.AwaitReady()

	s.Change("%s", s.Image("greeter:1", both))
	s.Contains(s.Await(Failed, meta.RollbackBlocked), w.Name+"/greeter", w.Name+"/other", other.Handler)
	s.Greet("v2")
	other.Greet("v3")

	other.Delete(other.Ref(), metav1.DeletePropagationBackground)
	other.AwaitGone()
	s.RequestReconcile(s.Ref())
	s.Equal("the version", s.AwaitReady(), v1)
	other.Greet("v1")
}

func TestObjectsRebuiltFromGitReclaimTheirRegistrations(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {restate: {deletePolicy: abandon}}`)
	id, invocation := s.Get().Status.DeploymentID, s.Hold()
	v2 := s.RollOut("greeter:2")
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
	AwaitGone[corev1.Service](s.World, v1)

	// Git holds version 1, although Restate last routed to version 2.
	s.Create()
	s.Equal("the version", s.AwaitReady(), v1)
	s.Equal("its id", s.Get().Status.DeploymentID, id)
	s.ExpectRegistered(v1, v2)
	s.Release(invocation, "v1")
}
