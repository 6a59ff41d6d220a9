package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

const (
	approvalGate = `{name: release, approval: {}}`
	jobGate      = `{name: smoke, job: {spec: {template: {spec: {containers: [{name: check, image: %q}]}}}}}`
)

// option is one field of a RestateDeployment, with the values that commits give it.
type option struct {
	path   string
	values []string
}

// rolloutOptions are those that meet other features the most, so stories often begin with them.
var rolloutOptions = []option{
	{"spec.rollout.analysis", []string{
		"{window: 10m, minInvocations: 3}", "{window: 5m, minInvocations: 3}", "{window: 30s, minInvocations: 3}", "null",
	}},
	{"spec.rollout.gates", []string{
		"[" + approvalGate + "]", "[" + fmt.Sprintf(jobGate, "check:1") + "]",
		"[" + fmt.Sprintf(jobGate, failingJob) + ", " + approvalGate + "]", "null",
	}},
	{"spec.rollout.snapshotConfig", []string{"true", "null"}},
	{"spec.restate.moveInvocations", []string{"{after: 5s, batchSize: 2}", "{after: 1m}", "null"}},
}

var otherOptions = []option{
	{"spec.replicas", []string{"0", "1", "2", "2"}},
	{"spec.revisionHistoryLimit", []string{"0", "1", "10"}},
	{"spec.minReadySeconds", []string{"5", "null"}},
	{"spec.progressDeadlineSeconds", []string{"5", "40"}},
	{"spec.autoscaling", []string{"{maxReplicas: 3}", "null"}},
	{"spec.latestService.enabled", []string{"true", "null"}},
	{"spec.selector.matchExpressions", []string{"[{key: nosuchlabel, operator: Exists}]", "null", "null"}},
	{"spec.knative", []string{"{tag: one}", "{tag: two}", "{tag: null}", "{minScale: 1}"}},
	{"spec.restate.servicePath", []string{"/restate", "null"}},
	{"spec.restate.useHttp11", []string{"true", "null"}},
	{"spec.restate.tunnelMode", []string{"in-process", "null", "null"}},
	{"spec.restate.allowBreakingChanges", []string{"true", "null"}},
	{"spec.restate.removedServices", []string{"Drain", "Keep"}},
	{"spec.restate.drainDelaySeconds", []string{"0", "40", "86400"}},
	{"spec.restate.drainingReplicas", []string{"1", "null"}},
	{"spec.restate.deletePolicy", []string{"drain", "background", "force", "abandon", "orphan"}},
	{"spec.restate.drain", []string{"{timeoutSeconds: 30, onTimeout: force}", "{timeoutSeconds: 30, onTimeout: hold}"}},
	{"metadata.labels.team", []string{"one", "two", "null"}},
	{"metadata.annotations.owner", []string{"one", "two", "null"}},
}

// draw returns a commit's description, and its merge patch.
func (o option) draw(d *dice) (text, patch string) {
	value := pick(d, o.values...)
	return o.path + ": " + value, setting(o.path, value)
}

// setting returns the merge patch that sets a field.
func setting(path, value string) string {
	return "{" + strings.ReplaceAll(path, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(path, ".")+1)
}

func registerWith(endpoint string) []string {
	const path = "spec.restate.register"
	return []string{setting(path, "null"), setting(path, endpoint)}
}

// onApp is an event for one of the apps that a story uses.
func onApp(weight int, draw func(*dice) (string, func(*app))) eventKind {
	return eventKind{weight: weight, draw: func(d *dice) event { return forApp(pick(d, d.apps...), d, draw) }}
}

func forApp(index int, d *dice, draw func(*dice) (string, func(*app))) event {
	text, do := draw(d)
	return describe("%c: %s", 'a'+index, text).does(func(w *world) { do(w.apps[index]) })
}

// fixed is the draw of an event that has no random part.
func fixed[T any](text string, do func(T)) func(*dice) (string, func(T)) {
	return func(*dice) (string, func(T)) { return text, do }
}

func always(kind eventKind) eventKind {
	kind.always = true
	return kind
}

func routine(kind eventKind) eventKind {
	draw := kind.draw
	kind.draw = func(d *dice) event {
		drawn := draw(d)
		drawn.routine = true
		return drawn
	}
	return kind
}

// firstAppCommit sets each option in an event of its own, so that shrinking can drop it.
func firstAppCommit(d *dice, index int) []event {
	var events []event
	prepare := func(text string, patches ...string) {
		events = append(events, describe("%c begins with %s", 'a'+index, text).does(func(w *world) {
			a := w.apps[index]
			if next := a.manifest.merged(patches...); next.admit(nil) != nil {
				a.manifest = next
			}
		}))
	}
	endpoint := endpoints[d.restates[0]][0]
	prepare("register: "+endpoint, registerWith(endpoint)...)
	if d.chance(0.15) {
		prepare("Knative", "spec: {deploymentMode: knative, knative: {}}")
	}
	for _, o := range some(d, 0.55, rolloutOptions...) {
		prepare(o.draw(d))
	}
	for _, o := range some(d, 0.06, otherOptions...) {
		prepare(o.draw(d))
	}
	if d.chance(0.4) {
		events = append(events, forApp(index, d, drawTraffic(24*time.Hour)))
	}
	return append(events, describe("%c: first commit", 'a'+index).does(func(w *world) { w.apps[index].commit() }))
}

// appEvents begin with the two that make a version and give it work.
func appEvents() []eventKind {
	commitOneOf := func(options []option) func(*dice) (string, func(*app)) {
		return func(d *dice) (string, func(*app)) {
			text, patch := pick(d, options...).draw(d)
			return "commit " + text, func(a *app) { a.commit(patch) }
		}
	}
	return []eventKind{
		always(onApp(8, func(d *dice) (string, func(*app)) {
			image := pick(d, d.images...)
			return "commit the image " + image, func(a *app) { a.commit(withImage(image)) }
		})),
		always(routine(onApp(8, drawCalls))),
		always(onApp(2, fixed("approve", (*app).approve))),
		routine(onApp(1, drawTraffic(0, 2*time.Minute, 10*time.Minute))),
		onApp(2, commitOneOf(rolloutOptions)),
		onApp(6, commitOneOf(otherOptions)),
		onApp(1, func(d *dice) (string, func(*app)) {
			endpoint := pick(d, endpoints[pick(d, d.restates...)]...)
			return "commit register: " + endpoint, func(a *app) { a.commit(registerWith(endpoint)...) }
		}),
		onApp(1, func(d *dice) (string, func(*app)) {
			value := pick(d, "first", "second", "third")
			return "commit the config " + value, func(a *app) { a.changeConfig(value) }
		}),
		onApp(1, func(d *dice) (string, func(*app)) {
			key, value := pick(d, meta.RetryAnnotation, meta.RequestedAtAnnotation), fmt.Sprint("v", d.Uint32())
			return "set " + key, func(a *app) { a.annotate(key, value) }
		}),
		onApp(1, func(d *dice) (string, func(*app)) {
			value := pick(d, meta.ReconcileDisabled, "null", "null")
			return "set the annotation that suspends it to " + value, func(a *app) { a.annotate(meta.ReconcileAnnotation, value) }
		}),
		onApp(1, func(d *dice) (string, func(*app)) {
			replicas := 1 + d.IntN(3)
			return fmt.Sprint("an autoscaler scales it to ", replicas), func(a *app) { a.autoscale(replicas) }
		}),
		always(routine(onApp(3, fixed("its waiting invocations go on", (*app).wakeInvocations)))),
		onApp(1, fixed("a person pauses an invocation", (*app).pauseInvocation)),
		onApp(2, drawSettingsChange),
		onApp(1, fixed("its pods are evicted", (*app).evictPods)),
		onApp(2, drawDeletion),
		onApp(1, func(d *dice) (string, func(*app)) {
			policy := pick(d, v1beta1.DeleteForce, v1beta1.DeleteAbandon, v1beta1.DeleteOrphan)
			return "a person gives its background deletion the policy " + string(policy), func(a *app) { a.setBackgroundPolicy(policy) }
		}),
		{weight: 1, draw: func(d *dice) event {
			images := some(d, 0.4, d.images...)
			return describe("a policy refuses the images %v", images).does(func(w *world) { w.faults.refusedImages = images })
		}},
	}
}

func drawCalls(d *dice) (string, func(*app)) {
	call, count, text := restatemodel.Call{}, 1+d.IntN(3), "sleep for a day"
	switch d.IntN(8) {
	case 0:
		call.Delay = d.duration(time.Second, 5*time.Minute)
		text = fmt.Sprint("are delayed by ", call.Delay)
	case 1:
		call.Unpinned = d.duration(time.Second, time.Minute)
		text = fmt.Sprint("run unpinned for ", call.Unpinned)
	case 2, 3, 4:
		count, text = 8, "return at once"
	default:
		call.Sleep = 24 * time.Hour
	}
	suffix := pick(d, "", "", "", "", "Extra")
	return fmt.Sprintf("%d calls%s that %s", count, strings.Replace(suffix, "E", " of its e", 1), text), func(a *app) {
		call := call
		call.Service = a.service + suffix
		for _, server := range a.restates() {
			for i := range count {
				call.ThrowsEarly = i%4 == 3
				server.Invoke(call)
			}
		}
	}
}

func drawTraffic(durations ...time.Duration) func(*dice) (string, func(*app)) {
	return func(d *dice) (string, func(*app)) {
		duration := pick(d, durations...)
		return fmt.Sprint("short calls keep coming for ", duration), func(a *app) {
			a.traffic.Close()
			a.traffic.Open(duration)
		}
	}
}

// sendTraffic makes one short call to each Restate, unless many are stuck already.
func (a *app) sendTraffic() {
	const mostStuck = 30
	if !a.traffic.IsOpen() || len(a.invocations()) >= mostStuck {
		return
	}
	for _, server := range a.restates() {
		server.Invoke(restatemodel.Call{Service: a.service, ThrowsEarly: a.engine.Chance(0.3, "traffic")})
	}
}

func drawSettingsChange(d *dice) (string, func(*app)) {
	text, change := "makes its service private", func(s *restatemodel.Settings) { s.Public = false }
	if d.chance(0.5) {
		text, change = "changes a retention", func(s *restatemodel.Settings) { s.JournalRetention = "7d" }
	}
	return "a person " + text, func(a *app) {
		for _, server := range a.restates() {
			if server.Up() && server.ChangeSettings(a.service, change) {
				a.noteSettingsChanged(server)
			}
		}
	}
}

func drawDeletion(d *dice) (string, func(*app)) {
	if d.chance(0.15) {
		return "delete its namespace", (*app).deleteNamespace
	}
	policy := pick(d, "drain", "drain", "background", "background", "background", "force", "abandon", "orphan")
	propagation := pick(d, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan)
	return fmt.Sprintf("delete it with deletePolicy %s and the propagation %s", policy, propagation), func(a *app) {
		if a.stored() != nil {
			a.commit(setting("spec.restate.deletePolicy", policy))
			a.api.Delete(kubemodel.User, a.stored(), propagation)
		}
	}
}

func (a *app) deleteNamespace() {
	a.api.Delete(kubemodel.User, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.namespace}}, "")
}

func (a *app) approve() {
	if d := a.stored(); d != nil && d.Status.Rollout != nil {
		a.annotate(meta.ApprovalPrefix+"release", d.Status.Rollout.Version)
	}
}

func (a *app) changeConfig(value string) {
	a.setConfig(value)
	a.noteTemplateChanged()
}

// autoscale sets the replicas through the scale subresource.
func (a *app) autoscale(replicas int) {
	if a.stored() == nil {
		return
	}
	a.commit(setting("spec.replicas", fmt.Sprint(replicas)))
	kubemodel.Edit(a.api, a.stored(), func(d *v1beta1.RestateDeployment) {
		d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kube-controller-manager", Subresource: "scale"}}
	})
}

func (a *app) evictPods() {
	for _, pod := range kubemodel.List[corev1.Pod](a.api, a.namespace) {
		a.api.Delete(kubemodel.User, pod, "")
	}
}

// invocations returns the unfinished invocations of the app's services, in the Restates that are up.
func (a *app) invocations() []*restatemodel.Invocation {
	var all []*restatemodel.Invocation
	for _, server := range a.restates() {
		if server.Up() {
			all = append(all, server.Unfinished()...)
		}
	}
	return slices.DeleteFunc(all, func(i *restatemodel.Invocation) bool { return !strings.HasPrefix(i.Service, a.service) })
}

func (a *app) wakeInvocations() {
	for _, invocation := range a.invocations() {
		if invocation.PausedByUser {
			invocation.Resume(invocation.Pin)
		}
		invocation.Wake()
	}
}

func (a *app) pauseInvocation() {
	if all := a.invocations(); len(all) > 0 {
		all[len(all)-1].Pause()
	}
}
