package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// faults are what goes wrong between the operator and the servers.
type faults struct {
	// While these last, some calls fail before they arrive, or after they have taken effect.
	callsFail, repliesLost engine.Window
	// writesUntilCrash, if positive, counts down to the write whose reply the operator does not live to see.
	writesUntilCrash int
	// crashesAtEachWrite ends each operator at its first write that changes something.
	crashesAtEachWrite bool
	operatorStarted    time.Time

	// refusedImages are those that an admission policy refuses.
	refusedImages []string
	// webhookMutates is true while a webhook adds a toleration to each workload.
	webhookMutates bool
}

// intercept sees each call of the operator.
func (w *world) intercept(call engine.Call) engine.Fault {
	w.noteCall(call)
	f, topic := &w.faults, "fault of "+call.Name
	// client-go retries a watch after a random delay, which no seed decides.
	if strings.HasPrefix(call.Name, "watch") {
		return engine.NoFault
	}
	if call.Write && f.crashesAtEachWrite && call.Server != kubemodel.Name {
		w.crashBeforeReply()
	}
	if call.Write && f.writesUntilCrash > 0 {
		if f.writesUntilCrash--; f.writesUntilCrash == 0 {
			w.crashBeforeReply()
		}
	}
	switch {
	case f.callsFail.IsOpen() && w.engine.Chance(0.3, topic):
		return engine.Refuse
	case f.repliesLost.IsOpen() && call.Write && w.engine.Chance(0.4, topic):
		w.ledger.forgetSettingsNotes()
		return engine.LoseReply
	}
	return engine.NoFault
}

func (w *world) crashBeforeReply() {
	dying := w.operator
	w.engine.After(0, "crash", func() { w.crash(dying, restartDelay) })
}

// windows returns all passing faults.
func (w *world) windows() []*engine.Window {
	all := []*engine.Window{
		&w.faults.callsFail, &w.faults.repliesLost, &w.api.WatchLag,
		&w.nodes.SurveysFail, &w.nodes.PortBlocked, &w.nodes.JobsFail, &w.nodes.Stopped,
		&w.snapshotter.Slow, &w.snapshotter.Fails,
	}
	for _, server := range w.restates() {
		all = append(all, &server.Away, &server.Hangs, &server.Lags, &server.Blank)
	}
	return all
}

// lastFault returns when the operator's view was last disturbed. That is in the future while a fault lasts.
func (w *world) lastFault() time.Time {
	if w.operator == nil {
		return time.Now()
	}
	last := w.faults.operatorStarted
	for _, window := range w.windows() {
		last = later(last, window.End())
	}
	return last
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (w *world) stopFaults() {
	w.faults.writesUntilCrash = 0
	for _, window := range w.windows() {
		window.Close()
	}
	w.api.SyncIn(0)
}

// admit is the admission of workloads. As a real policy does, it judges updates too.
func (w *world) admit(object client.Object) error {
	var pod *corev1.PodSpec
	switch object := object.(type) {
	case *appsv1.ReplicaSet:
		pod = &object.Spec.Template.Spec
	case *appsv1.StatefulSet:
		pod = &object.Spec.Template.Spec
	case *batchv1.Job:
		pod = &object.Spec.Template.Spec
	case *unstructured.Unstructured:
		if object.GroupVersionKind() == kubemodel.ConfigurationKind {
			pod = new(kubemodel.KnativeTemplate(object).Spec)
		}
	}
	if pod == nil {
		return nil
	}
	if image := pod.Containers[0].Image; slices.Contains(w.faults.refusedImages, image) {
		return apierrors.NewBadRequest(fmt.Sprintf("admission webhook denied the request: %s is not allowed", image))
	}
	// A Job's template cannot change, so webhooks change it only at its creation.
	_, isJob := object.(*batchv1.Job)
	if w.faults.webhookMutates && len(pod.Tolerations) == 0 && (!isJob || object.GetUID() == "") {
		pod.Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	}
	return nil
}

func faultEvents() []eventKind {
	passing := func(name string, longest time.Duration, window func(*world) *engine.Window) eventKind {
		return eventKind{weight: 1, draw: func(d *dice) event {
			duration := d.duration(time.Second, longest)
			return describe("%s for %v", name, duration).does(func(w *world) { window(w).Open(duration) })
		}}
	}
	return []eventKind{
		passing("watches lag", maxWatchLag, func(w *world) *engine.Window { return &w.api.WatchLag }),
		passing("calls fail", time.Minute, func(w *world) *engine.Window { return &w.faults.callsFail }),
		passing("replies get lost", time.Minute, func(w *world) *engine.Window { return &w.faults.repliesLost }),
		{weight: 2, draw: func(d *dice) event {
			writes := 1 + d.IntN(12)
			return describe("the operator will die at its write number %d from now", writes).
				does(func(w *world) { w.faults.writesUntilCrash = writes })
		}},
		{weight: 1, draw: func(d *dice) event {
			downtime := d.duration(restartDelay, 2*time.Minute)
			return describe("the operator is down for %v", downtime).does(func(w *world) { w.crash(w.operator, downtime) })
		}},
		{weight: 1, draw: func(d *dice) event {
			on := d.chance(0.6)
			return describe("a webhook changes workloads: %v", on).does(func(w *world) { w.faults.webhookMutates = on })
		}},
	}
}

// maxWatchLag bounds how old the spec can be that the operator acts on.
const maxWatchLag = 30 * time.Second

// onRestate is an event for one of the Restates that a story uses. It does nothing to a cluster without data.
func onRestate(weight int, draw func(*dice) (string, func(*world, *restatemodel.Server))) eventKind {
	return eventKind{weight: weight, draw: func(d *dice) event {
		name := pick(d, d.restates...)
		text, do := draw(d)
		return describe("Restate %s %s", name, text).does(func(w *world) {
			if server := w.restateNamed(name); server != nil {
				do(w, server)
			}
		})
	}}
}

// restoreDowntime is longer than the operator's slowest look at a Restate. It cannot notice a shorter absence.
const restoreDowntime = 45 * time.Second

func restateEvents() []eventKind {
	type server = restatemodel.Server
	passing := func(name string, longest time.Duration, window func(*server) *engine.Window) eventKind {
		return onRestate(1, func(d *dice) (string, func(*world, *server)) {
			duration := d.duration(time.Second, longest)
			return fmt.Sprintf("%s for %v", name, duration), func(_ *world, s *server) { window(s).Open(duration) }
		})
	}
	return []eventKind{
		passing("is away", 2*time.Minute, func(s *server) *engine.Window { return &s.Away }),
		passing("hangs", 2*time.Minute, func(s *server) *engine.Window { return &s.Hangs }),
		passing("has admin nodes that lag", 3*time.Minute, func(s *server) *engine.Window { return &s.Lags }),
		passing("gives empty answers", 20*time.Second, func(s *server) *engine.Window { return &s.Blank }),
		onRestate(1, func(*dice) (string, func(*world, *server)) {
			return "loses its data", func(w *world, s *server) { w.restoreRestate(s, restatemodel.Data{}) }
		}),
		onRestate(6, func(d *dice) (string, func(*world, *server)) {
			if d.chance(0.5) {
				return "is backed up", func(w *world, s *server) { w.backups[s.Name] = s.Copy() }
			}
			return "is restored from its backup", func(w *world, s *server) {
				if backup, exists := w.backups[s.Name]; exists {
					w.restoreRestate(s, backup)
				}
			}
		}),
	}
}

func (w *world) restoreRestate(server *restatemodel.Server, data restatemodel.Data) {
	server.Away.Open(restoreDowntime)
	w.restoredAt = time.Now().Add(restoreDowntime)
	server.Restore(data)
	w.noteRestateRestored(server)
}
