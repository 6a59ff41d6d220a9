//go:build linux

package process

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAStaleCacheRepeatsWritesOnlyWithTheGateOff(t *testing.T) {
	for _, gate := range []bool{false, true} {
		t.Run(fmt.Sprint("gate=", gate), func(t *testing.T) {
			w := world(t)
			api := w.APIProxy()
			api.Options.Args = []string{fmt.Sprint("--feature-gates=StaleControllerConsistencyRestateDeployment=", gate)}
			w.StartOperator(api.Options)
			api.WatchDelay.Store(int64(400 * time.Millisecond))

			// Restate's answers wake the object at once, while its own writes are still on their way.
			s, v1 := w.Deploy()
			s.RollOut("greeter:2")
			s.AwaitPods(v1, 0)
			if repeats := api.Repeated(w.Name); (len(repeats) == 0) != gate {
				t.Errorf("repeated writes: %q", repeats)
			}
			w.Equal("whether passes were skipped", w.Metric("restate_operator_stale_sync_skips_total", "RestateDeployment") > 0, gate)
			w.AwaitMetric(1, "informer_store_resource_version", `group="apps"`, `version="v1"`, `resource="replicasets"`)
		})
	}
}

func TestAnOperatorThatDiesAfterEveryWriteGetsThere(t *testing.T) {
	w := world(t)
	api, restate := w.APIProxy(), w.Proxy(Shared)
	api.Options.Args = []string{"--controllers=RestateDeployment"}
	// Each life lasts until its first write to either server has taken effect.
	wrote, died, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	ctx, stop := context.WithCancel(t.Context())
	die := func() {
		select {
		case wrote <- struct{}{}:
			<-died
		case <-ctx.Done():
		}
	}
	api.AfterWrite.Store(&die)
	for _, call := range []string{Register, Deregister} {
		restate.Inject(call, func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			die()
		})
	}
	lives := 0
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; lives++ {
			operator, err := Bed.StartOperator(t.Context(), api.Options)
			if err != nil {
				t.Error(err)
				return
			}
			select {
			case <-wrote:
				operator.Stop(syscall.SIGKILL)
				died <- struct{}{}
			case <-ctx.Done():
				operator.Stop(syscall.SIGKILL)
			}
		}
	}()
	defer func() { stop(); <-done }()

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
	stop()
	<-done
	t.Log("The operator had", lives, "lives")
	w.Equal("whether it died often", lives > 30, true)
}

func TestARolloutOutlastsRestartsOfBothServersAndOfTheLeader(t *testing.T) {
	w := world(t)
	elected := bed.OperatorOptions{Args: []string{"--leader-elect"}}
	leader := w.StartOperator(elected)
	s, v1 := w.Deploy()
	invocation := s.Hold()
	w.StartOperator(elected)
	s.Change("%s", s.Image("late-"+w.Name))
	s.Await(InProgress, meta.ReplicaSetPodNotReady)

	leader.Stop(syscall.SIGKILL)
	w.Must(Bed.RestartAPIServer())
	node := Await[corev1.Pod](w, "restate/restate-0", nil)
	w.Delete(node, metav1.DeletePropagationBackground)
	Bed.AddImage("late-"+w.Name, bed.Image{Program: bed.Program("greeter-v2")})
	Await(w, "restate/restate-0", func(pod *corev1.Pod) bool { return pod.UID != node.UID && bed.IsReady(pod) })

	s.ExpectRegistered(v1, s.AwaitReady())
	s.Greet("v2")
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestFortyObjectsWhoseRestateHangsDelayNoOther(t *testing.T) {
	w := world(t)
	w.StartOperator(bed.OperatorOptions{})
	silent, stuck := w.Proxy(Shared), w.Proxy(Shared)
	silent.Inject(Routing, Hang)
	var ended atomic.Int32
	stuck.Inject(Register, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		Hang(w, r, next)
		ended.Add(1)
	})
	var waiting []*Service
	for i := range 40 {
		waiting = append(waiting, w.Service(fmt.Sprintf("s%02d", i)))
		waiting[i].Create([]*Proxy{silent, stuck}[i%2].Use())
	}
	for _, s := range waiting {
		Await(w, s.Object, func(d *v1beta1.RestateDeployment) bool { return len(d.Finalizers) > 0 })
	}
	stuck.AwaitAtLeast(Register, 4)

	// Twenty of them would take every worker, if their calls were not bounded.
	healthy, _ := w.Deploy()
	healthy.RollOut("greeter:2")
	w.Equal("calls that hang", stuck.Count(Register)-int(ended.Load()) <= 4, true)

	silent.Heal()
	stuck.Heal()
	for _, s := range waiting {
		s.AwaitReady()
	}
}
