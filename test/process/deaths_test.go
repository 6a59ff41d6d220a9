//go:build linux

package process

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAnOperatorThatDiesAfterEveryWriteGetsThere(t *testing.T) {
	if deaths := liveThrough(t, func(int64) bool { return true }); deaths < 30 {
		t.Errorf("it died only %d times", deaths)
	}
}

func TestOneDeathAfterEachWriteInTurnIsHarmless(t *testing.T) {
	OnlyLong(t)
	var writes, deaths atomic.Int64
	liveThrough(t, func(int64) bool {
		writes.Add(1)
		return false
	})
	t.Run("write", func(t *testing.T) {
		for fatal := int64(1); fatal <= writes.Load(); fatal++ {
			t.Run(strconv.FormatInt(fatal, 10), func(t *testing.T) {
				t.Parallel()
				deaths.Add(int64(liveThrough(t, func(write int64) bool { return write == fatal })))
			})
		}
	})
	// A run can do with a few writes less than the first.
	if deaths.Load() < 30 {
		t.Errorf("only %d of %d runs had a death", deaths.Load(), writes.Load())
	}
}

// liveThrough runs a rollout, a rollback and a deletion, which must always end the same.
func liveThrough(t *testing.T, isFatal func(write int64) bool) (deaths int) {
	t.Helper()
	w := world(t)
	restate := w.Proxy(Shared)
	stop := runMortal(w, restate, isFatal)
	defer stop()

	s, v1 := w.Deploy(restate.Use())
	id, first := s.Get().Status.DeploymentID, s.Hold()
	v2 := s.RollOut("greeter:2")
	second := s.Hold()
	w.Equal("the version after the rollback", s.RollOut("greeter:1"), v1)
	w.Equal("its id", s.Get().Status.DeploymentID, id)
	s.Greet("v1")
	s.ExpectRegistered(v1, v2)

	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	s.Await(Terminating, meta.DeploymentInUse)
	s.Release(first, "v1")
	s.Release(second, "v2")
	s.AwaitGone()
	s.ExpectRegistered()
	w.Eventually(func() error {
		return Differ("what is left", w.Kubectl("", "get", "replicasets,restateversions,services", "-o", "name"), "")
	})
	return stop()
}

// runMortal keeps an operator running, and kills it once a fatal write to either server has taken
// effect, before it gets the reply. stop returns how often that was.
func runMortal(w *World, restate *Proxy, isFatal func(write int64) bool) (stop func() (deaths int)) {
	api := w.APIProxy()
	api.Options.Args = []string{"--controllers=RestateDeployment", "--watch-namespaces=" + w.Name}
	wrote, died, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	ctx, cancel := context.WithCancel(w.Context())
	var writes atomic.Int64
	afterWrite := func() {
		if !isFatal(writes.Add(1)) {
			return
		}
		select {
		case wrote <- struct{}{}:
			<-died
		case <-ctx.Done():
		}
	}
	api.AfterWrite.Store(&afterWrite)
	for _, call := range []string{Register, Deregister} {
		restate.Inject(call, func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
			held := httptest.NewRecorder()
			next.ServeHTTP(held, r)
			afterWrite()
			reply.WriteHeader(held.Code)
			_, _ = held.Body.WriteTo(reply) // Its reader may be dead.
		})
	}

	deaths := 0
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			operator, err := Bed.StartOperator(w.Context(), api.Options)
			if err != nil {
				w.Error(err)
				return
			}
			select {
			case <-wrote:
				operator.Stop(syscall.SIGKILL)
				deaths++
				died <- struct{}{}
			case <-ctx.Done():
				operator.Stop(syscall.SIGKILL)
			}
		}
	}()
	return func() int {
		cancel()
		<-done
		return deaths
	}
}
