//go:build linux

package remote

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// awaitWatches waits until the API server has a number of watches of the test's kind open.
func (r *rig) awaitWatches(count string) {
	r.Helper()
	r.Eventually(func() error {
		open := "0"
		for line := range strings.Lines(r.Kubectl("", "get", "--raw", "/metrics")) {
			if strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, r.group()) && strings.Contains(line, `scope="namespace"`) {
				open = strings.Fields(line)[1]
			}
		}
		return Differ("the open watches", open, count)
	})
}

func TestARemoteOperatorWaitsStartsRestartsAndStops(t *testing.T) {
	r := newRig(t)
	manifest := r.manifest(server(`finalize: {}`))
	r.apply(manifest)
	r.Contains(r.AwaitStatus(r.operator(), InProgress, meta.RightsMissing), "The operator may not impersonate serviceaccounts reconciler in "+r.Name)
	r.apply(r.Plugin(0, r.manifest(server(`managedResources: null`)), "remote", "rbac", "-f", "-"))
	r.AwaitStatus(r.operator(), InProgress, meta.TargetNotFound)
	r.installCRD(anything)
	waiting := Await(r.World, r.Name, func(o *v1alpha1.RemoteOperator) bool { return len(o.Status.MissingRights) > 0 })
	r.Contains(strings.Join(waiting.Status.MissingRights, ", "), "create configmaps in "+r.Name)

	r.deploy(manifest)
	target := r.create("a")
	r.awaitReady(target)
	r.awaitCounts(v1alpha1.TargetCounts{Total: 1, Ready: 1})
	r.Equal("the calls", len(r.called()), 1)

	younger := &v1alpha1.RemoteOperator{ObjectMeta: metav1.ObjectMeta{Name: r.Name + "-younger"}}
	r.apply(r.manifest(`metadata: {name: ` + younger.Name + `}`))
	r.Contains(r.AwaitStatus(younger, Failed, meta.TargetTaken), "older RemoteOperator "+r.Name)
	r.Delete(younger, metav1.DeletePropagationBackground)

	r.deploy(r.manifest(server(`finalize: {}, args: {colour: red}`)))
	r.Eventually(func() error { return Differ("the args", r.awaitCalls(0).body["args"], map[string]any{"colour": "red"}) })
	r.awaitWatches("1")

	r.Plugin(0, "", "suspend", "stores."+r.group()+"/a")
	r.Eventually(func() error {
		return Differ("the state", field(r.Read(target).Object, "status.reconciliation"), "Disabled")
	})
	calls := len(r.called())
	r.poke(target)
	r.awaitReady(r.create("b"))
	r.Equal("the calls, which are for b alone", len(r.called()), calls+1)
	r.Plugin(0, "", "resume", "stores."+r.group()+"/a")
	r.awaitReady(target)

	r.apply(r.manifest(`spec: {admission: {webhooks: {validation: true}}}`))
	r.Contains(r.AwaitStatus(r.operator(), Failed, meta.InvalidSpec), "spec.admission.webhooks: this key is not supported")
	r.awaitWatches("0")

	r.deploy(manifest)
	r.reply(`{result: requeue, requeueAfter: 100ms}`)
	r.Delete(target, metav1.DeletePropagationBackground)
	await(r.World, target, Terminating, meta.Finalizing)
	r.Equal("what the server is told", r.awaitCalls(1).body["finalizing"], true)
	r.Delete(r.operator(), metav1.DeletePropagationBackground)
	r.Contains(r.AwaitStatus(r.operator(), Terminating, meta.TargetsInUse), r.Name+"/a")
	r.reply(`{}`)
	AwaitGone[v1alpha1.RemoteOperator](r.World, r.Name)
	r.Equal("the finalizers that are left", r.Read(r.store("b")).GetFinalizers(), []string{})
	r.awaitWatches("0")
}

func TestOneTargetsSuccessHidesNoOthersFailures(t *testing.T) {
	r := newRig(t)
	r.run(`spec: {admission: {validation: {rules: [{field: spec.size, min: 1, message: too small}]}}, operatorBox: {reconcile: {resync: 100ms}}}`)
	bad := r.create("bad", `spec: {size: 0}`)
	r.awaitReady(r.create("good", `spec: {size: 1}`))
	status := Await(r.World, r.Name, func(o *v1alpha1.RemoteOperator) bool {
		return o.Status.Health == v1alpha1.Degraded && o.Status.Targets.Ready == 1
	}).Status
	r.Equal("the status", []any{status.Targets, status.LastError}, []any{v1alpha1.TargetCounts{Total: 2, Ready: 1, Failing: 1}, r.Name + "/bad: too small"})
	code, _, _ := Operator.Get(t.Context(), "/remote/"+r.Name+"/health")
	r.Equal("the health route", code, http.StatusServiceUnavailable)
	r.Equal("the metric", r.Metric("restate_operator_remote_degraded", r.Name), 1.0)

	r.Delete(bad, metav1.DeletePropagationBackground)
	Await(r.World, r.Name, func(o *v1alpha1.RemoteOperator) bool { return o.Status.Health == v1alpha1.Healthy })
}

func TestADeadlineHoldsOrReleasesADeletion(t *testing.T) {
	r := newRig(t)
	r.run(server(`finalize: {deadline: 1s}`), `spec: {operatorBox: {runtime: {finalizers: [example.com/own]}}}`)
	target := r.create("a")
	r.awaitReady(target)
	r.Equal("the finalizers", target.GetFinalizers(), []string{"example.com/own", v1alpha1.TargetFinalizer})
	r.reply(`{result: error, error: not yet}`)
	r.Delete(target, metav1.DeletePropagationBackground)
	r.Contains(await(r.World, target, Terminating, meta.FinalizeOverdue), "not yet")

	r.deploy(r.manifest(server(`finalize: {deadline: 1s, onDeadline: Release}`), `spec: {operatorBox: {runtime: {finalizers: [example.com/own]}}}`))
	awaitGone(r.World, target)
	r.AwaitEvent(meta.FinalizeOverdue, "Released after 1s")
}

func TestARequeueWithNoDelayHoldsADeletion(t *testing.T) {
	r := newRig(t)
	r.run(server(`finalize: {deadline: 1h}`), `spec: {operatorBox: {reconcile: {resync: 0}}}`)
	target := r.create("a")
	r.awaitReady(target)
	r.reply(`{result: requeue, requeueAfter: 0s}`)
	r.Delete(target, metav1.DeletePropagationBackground)
	await(r.World, target, Terminating, meta.Finalizing)
	r.reply(`{result: ok}`)
	awaitGone(r.World, target)
}

func TestARetainedTargetLeavesItsChildrenForASuccessor(t *testing.T) {
	r := newRig(t)
	r.reply(`resources: [{type: configmap, fields: {name: a, data: {k: v}}}]`)
	r.run(server(`finalize: {retain: {when: [{field: spec.keep, equals: true}]}}`))
	target := r.create("a", `spec: {keep: true}`)
	r.awaitReady(target)
	r.Delete(target, metav1.DeletePropagationBackground)
	awaitGone(r.World, target)
	kept := Get[corev1.ConfigMap](r.World, "a")
	r.Equal("its owners", len(kept.OwnerReferences), 0)
	for _, got := range r.called() {
		r.Equal("a finalize call", got.body["finalizing"], nil)
	}

	r.awaitReady(r.create("a"))
	adopted := Get[corev1.ConfigMap](r.World, "a")
	r.Equal("the adopted child", []any{adopted.UID, len(adopted.OwnerReferences)}, []any{kept.UID, 1})
}

func TestGatesWatchesAndNamespaceLists(t *testing.T) {
	r := newRig(t)
	other := New(t)
	r.run(`spec: {operatorBox: {runtime: {allowedNamespaces: ["t*"], restrictedNamespaces: [` + other.Name + `]},
  preReconcile: {reconcileGate: {when: [{field: metadata.labels.open, exists: true}]}}, observe: {watch: [{kind: ServiceAccount, name: signal, on: [update]}]}}}`)
	ignored := r.create("a", `metadata: {namespace: `+other.Name+`, labels: {open: "1"}}`)
	ignored.SetNamespace(other.Name)
	target := r.create("a")
	await(r.World, target, InProgress, meta.GateShut)
	r.Equal("the calls", len(r.called()), 0)
	r.Patch(target, `{"metadata":{"labels":{"open":"1"}}}`)
	r.awaitReady(target)

	signal := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "signal"}}
	r.Create(signal)
	r.reply(`status: {seen: true}`)
	r.Patch(signal, `{"metadata":{"labels":{"a":"b"}}}`)
	r.Eventually(func() error { return Differ("the status", field(r.Read(target).Object, "status.seen"), true) })
	r.Equal("the calls", len(r.called()), 2)
	r.Equal("the ignored target's status", r.Read(ignored).Object["status"], nil)
}

func TestCleanupAndEventsNeedNoServer(t *testing.T) {
	r := newRig(t)
	r.installCRD(anything)
	// The key "on" goes through kubectl unquoted.
	r.deploy(strings.Replace(r.manifest(`spec: {operatorBox: {reconcile: {remote: null, resync: 100ms},
  runtime: {cleanup: {when: [{field: status.phase, equals: Done}], deleteAfter: 2s}},
  emit: {status: {fields: [{path: phase, value: "{{ .spec.phase }}"}]}, events: {
    hello: {type: Normal, reason: Hello, message: "{{ .name }} is {{ .spec.phase }}", occasions: [success]},
    never: {type: Warning, reason: Never, message: failed, occasions: [failure]}}}}}`), "occasions:", "on:", 2))
	target := r.create("a", `spec: {phase: New}`)
	r.AwaitEvent("Hello", "a is New")
	const stamp = "orkestra.orkspace.io/cleanup-pending-since"
	r.PatchYAML(target, `{metadata: {labels: {orkestra.io/deletion-protection: "true"}}, spec: {phase: Done}}`)
	r.Eventually(func() error {
		return Differ("whether it is stamped", r.Read(target).GetAnnotations()[stamp] != "", true)
	})
	awaitGone(r.World, target)
	r.Equal("the events", r.Notes("Hello"), []string{"a is New", "a is Done"})
	r.Equal("the events for a failure", r.Notes("Never"), []string{})
	r.Equal("the series", r.Kubectl("", "get", "events.events.k8s.io", "-o", "jsonpath={.items[*].series}"), "")
	r.Delete(r.operator(), metav1.DeletePropagationBackground)
}

func TestAnUnreadableCleanupStampStartsTheClockAgain(t *testing.T) {
	r := newRig(t)
	r.run(`spec: {operatorBox: {runtime: {cleanup: {when: [{field: spec.done, equals: true}], deleteAfter: 1d}}}}`)
	const stamp = "orkestra.orkspace.io/cleanup-pending-since"
	target := r.create("a", `{metadata: {annotations: {`+stamp+`: yesterday}}, spec: {done: true}}`)
	r.Eventually(func() error {
		return Differ("the stamp's end", strings.HasSuffix(r.Read(target).GetAnnotations()[stamp], "Z"), true)
	})
	r.Equal("the calls meanwhile", len(r.called()), 0)
	r.PatchYAML(target, `spec: {done: false}`)
	r.awaitReady(target)
	r.Equal("the stamp", target.GetAnnotations()[stamp], "")
}
