//go:build linux

package remote

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func (r *rig) awaitCounts(want v1alpha1.TargetCounts) {
	r.Helper()
	Await(r.World, r.Name, func(o *v1alpha1.RemoteOperator) bool { return o.Status.Targets == want })
}

// isOurWrite is true of a write for this test's RemoteOperator, or to it.
func (r *rig) isOurWrite(request bed.Request) bool {
	return request.IsWrite() && strings.Contains(request.RequestURI, r.Name)
}

func (r *rig) awaitEvents(reason meta.Reason, count int) {
	r.Helper()
	r.Eventually(func() error { return Differ("the events "+string(reason), len(r.Notes(reason)), count) })
}

func TestAThousandIdleTargetsCauseNoWrite(t *testing.T) {
	const count = 1000
	r := soleRig(t)
	r.reply(`status: {stage: Warm, gone: null, conditions: [{type: Warm, status: "True"}]}`)
	r.run(`spec: {operatorBox: {reconcile: {resync: 4s}}}`)
	for i := range count {
		r.create(fmt.Sprint("s", i))
	}
	r.awaitCounts(v1alpha1.TargetCounts{Total: count, Ready: count})
	r.awaitEvents("StoreReconciled", count)

	requests := r.Requests()
	r.awaitCalls(2 * count)
	r.Equal("the writes through two resyncs", requests(r.isOurWrite), []string{})
	r.Equal("the requests that do not impersonate", requests(func(request bed.Request) bool {
		return strings.Contains(request.RequestURI, "/namespaces/"+r.Name) && request.ImpersonatedUser.Username == ""
	}), []string{})

	crashOperator(r.World)
	r.awaitCalls(count)
	r.Equal("the writes to targets through a restart", requests(func(request bed.Request) bool {
		return r.isOurWrite(request) && request.ObjectRef.Resource != "remoteoperators"
	}), []string{})
	r.Delete(r.operator(), "Background")
	AwaitGone[v1alpha1.RemoteOperator](r.World, r.Name)
	r.Must(Bed.Client.DeleteAllOf(t.Context(), r.store(""), client.InNamespace(r.Name)))
}

func TestChildrenAndAPrunedStatusCauseNoWriteAtRest(t *testing.T) {
	r := newRig(t)
	r.reply(`{status: {stage: Warm, unknown: 1}, resources: [
  {type: deployment, fields: {name: a, image: none, env: {C: "3", A: "1", B: "2"}}}, {type: secret, fields: {name: a, stringData: {k: v}}}]}`)
	r.installCRD(`{type: object, properties: {stage: {type: string}}}`)
	r.deploy(r.manifest(server(`managedResources: [{kind: Deployment}, {kind: Secret}]`), `spec: {operatorBox: {reconcile: {resync: 100ms}}}`))
	target := r.create("a")
	r.awaitCounts(v1alpha1.TargetCounts{Total: 1, Ready: 1})
	r.awaitEvents("StoreReconciled", 1)
	r.Equal("the status", r.Read(target).Object["status"], map[string]any{"stage": "Warm"})
	requests := r.Requests()
	r.awaitCalls(10)
	r.Equal("the writes", requests(r.isOurWrite), []string{})
	r.Delete(r.operator(), "Background")
}

func TestAnIdleDurableTargetCausesNoWrite(t *testing.T) {
	r := soleRig(t)
	r.run(r.serveHandler(nil), `spec: {operatorBox: {reconcile: {resync: 200ms}}}`)
	target := r.create("a")
	r.awaitCounts(v1alpha1.TargetCounts{Total: 1, Ready: 1})
	r.awaitEvents("StoreReconciled", 1)
	r.Equal("the note", r.Read(target).GetAnnotations()[v1alpha1.CallAnnotation], "")
	requests, before := r.Requests(), invocations(r.World, target)
	r.Eventually(func() error { return Differ("whether it resyncs", invocations(r.World, target) > before+5, true) })
	r.Equal("the writes", requests(r.isOurWrite), []string{})
}
