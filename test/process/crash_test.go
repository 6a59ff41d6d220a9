//go:build linux

package process

import (
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// crashAfter returns a fault that lets a call through, and kills the operator before it gets the reply.
func crashAfter(operator *bed.Operator, crashed chan<- struct{}) Fault {
	return func(_ http.ResponseWriter, r *http.Request, restate http.Handler) {
		restate.ServeHTTP(httptest.NewRecorder(), r)
		operator.Stop(syscall.SIGKILL)
		crashed <- struct{}{}
	}
}

func TestACrashRightAfterEachWriteToRestateIsHarmless(t *testing.T) {
	w := world(t)
	w.StartOperator(bed.OperatorOptions{})
	proxy, crashed := w.Proxy(Shared), make(chan struct{}, 1)
	s, v1 := w.Deploy(proxy.Use())
	through := func(call string, cause func(), whileDown func()) {
		proxy.Inject(call, crashAfter(Operator, crashed))
		cause()
		select {
		case <-crashed:
		case <-time.After(Timeout):
			t.Fatal("there was no call of", call)
		}
		proxy.Heal()
		whileDown()
		w.StartOperator(bed.OperatorOptions{})
	}

	// The version that was registered is not even wanted any more.
	through(Register, func() { s.Change("%s", s.Image("greeter:2")) }, func() { s.Change("%s", s.Image("greeter:3")) })
	s.AwaitReady()
	w.Equal("registered versions", len(s.Registered()), 3)

	s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public":false}`, nil)
	through(Register, func() { s.Change("%s", s.Image("greeter:1")) }, func() { w.Equal("whether the rollback made it public", s.IsPublic(), true) })
	w.Equal("the version", s.AwaitReady(), v1)
	w.Equal("whether it is public", s.IsPublic(), false)

	through(Deregister, func() { s.Delete(s.Ref(), metav1.DeletePropagationBackground) }, func() {})
	s.AwaitGone()
	s.ExpectRegistered()
	w.Contains(w.Kubectl("", "get", "restateversions"), "No resources")
}

func TestAStandbyTakesOverFromTheLeader(t *testing.T) {
	w := world(t)
	elected := bed.OperatorOptions{Args: []string{"--leader-elect"}}
	leader := w.StartOperator(elected)
	s, _ := w.Deploy()
	w.StartOperator(elected)
	s.RollOut("greeter:2")
	// Metric would also give 0 for a series that is missing.
	_, metrics, err := Operator.Get(w.Context(), "/metrics")
	w.Must(err)
	w.Contains(metrics, "\nrestate_operator_reconciliations_total 0\n")

	w.Equal("the leader's exit code", leader.Stop(syscall.SIGTERM), 0)
	s.RollOut("greeter:3")
	s.Greet("v3")
}

func TestANewLeaderBeginsWithWhatChangedMeanwhile(t *testing.T) {
	w := world(t)
	w.StartOperator(bed.OperatorOptions{})
	var all []*Service
	for _, name := range []string{"a", "b", "c", "d"} {
		all = append(all, w.Service(name))
		all[len(all)-1].Create()
	}
	for _, s := range all {
		s.AwaitReady()
	}
	Operator.Stop(syscall.SIGTERM)
	changed := all[len(all)-1]
	changed.Change("%s", changed.Image("greeter:2"))

	requests := w.Requests()
	w.StartOperator(bed.OperatorOptions{Args: []string{"--workers=1"}})
	changed.AwaitReady()
	w.Contains(requests(func(r bed.Request) bool { return r.ObjectRef.Namespace == w.Name })[0], "/d-")
}
