//go:build linux

package process

import (
	"fmt"
	"net/http"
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

			// Restate's answers enqueue the object at once, while its own writes are still on their way.
			s, v1 := w.Deploy()
			s.RollOut("greeter:2")
			s.AwaitPods(v1, 0)
			if repeats := api.Repeated(w.Name); (len(repeats) == 0) != gate {
				t.Errorf("repeated writes: %q", repeats)
			}
			w.Equal("whether reconciles were skipped", w.Metric("restate_operator_stale_sync_skips_total", "RestateDeployment") > 0, gate)
			w.AwaitMetric(1, "informer_store_resource_version", `group="apps"`, `version="v1"`, `resource="replicasets"`)
		})
	}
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
