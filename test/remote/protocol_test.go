//go:build linux

package remote

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestTheRequest(t *testing.T) {
	r := newRig(t)
	r.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "token"}, StringData: map[string]string{"value": "first\n"}})
	r.reply(`resources: [{type: configmap, fields: {name: a, data: {k: v}}}, {type: secret, fields: {name: a, stringData: {k: v}}}, {type: serviceaccount, fields: {name: a}}]`)
	r.installCRD(anything)
	r.deploy(strings.Replace(r.manifest(`spec: {notes: {functions: [{name: path, expression: "/{{ .metadata.name }}"}]}}`, server(`
  endpoint: "%s{{ path }}", args: {size: "{{ .spec.size }}", missing: "{{ .spec.no.such }}", literal: "7", list: ["{{ raw }}"]},
  auth: {header: X-Api-Key, secretRef: {namespace: %s, name: token, key: value}},
  managedResources: [{kind: ConfigMap}, {group: "", plural: secrets}, {kind: ServiceAccount}],
  payload: {object: {exclude: [spec.private]}, children: {exclude: [metadata], redactSecrets: true, resources: {configmap: nothing, secret: {exclude: [metadata, type]}}}}`,
		r.url, r.Name)), ": nothing", ": null", 1))
	target := r.create("cart", `spec: {size: 2, private: x}`)
	r.awaitReady(target)
	r.Eventually(func() error {
		return Differ("the children", field(r.awaitCalls(0).body, "prepared.children"), map[string]any{
			"configmap": map[string]any{"a": map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"k": "v"}}},
			"secret":    map[string]any{"a": map[string]any{"apiVersion": "v1", "kind": "Secret", "data": map[string]any{"k": ""}}},
		})
	})

	first := r.called()[0]
	r.Equal("the envelope", []any{first.Proto, first.URL.Path, first.ContentLength > 0, first.Header.Get("Accept-Encoding"), first.Header.Get("X-Api-Key")},
		[]any{"HTTP/1.1", "/cart", true, "", "Bearer first"})
	first.body["object"] = field(first.body, "object.spec")
	r.Equal("the body", first.body, map[string]any{
		"key": r.Name + "/cart", "gvk": map[string]any{"Group": r.group(), "Version": "v1", "Kind": "Store"}, "object": map[string]any{"size": 2.0},
		"args": map[string]any{"size": 2.0, "missing": "", "literal": "7", "list": []any{"{{ raw }}"}}, "prepared": map[string]any{},
	})
	r.Equal("the target's marks", []string{target.GetLabels()["orkestra.orkspace.io/managed"], target.GetAnnotations()["orkestra.orkspace.io/managed-by"]}, []string{"true", r.Name})

	r.PatchYAML(Get[corev1.Secret](r.World, "token"), `stringData: {value: second}`)
	r.Eventually(func() error { return Differ("the token", r.awaitCalls(0).Header.Get("X-Api-Key"), "Bearer second") })
}

func TestAllTenIntentsAndAFullObjectAreAccepted(t *testing.T) {
	r := newRig(t)
	r.reply("%s", r.ReadFile("../../internal/remote/testdata/reply.yaml"))
	kinds := []string{"Deployment", "StatefulSet", "Service", "ConfigMap", "Secret", "ServiceAccount", "Job", "CronJob", "Ingress", "LimitRange", "NetworkPolicy"}
	r.run(server(`managedResources: [{kind: %s}]`, strings.Join(kinds, "}, {kind: ")))
	r.awaitReady(r.create("cart"))
	owned := r.Kubectl("", "get", strings.Join(kinds, ","), "-l", "orkestra.orkspace.io/managed", "-o",
		`jsonpath={range .items[?(@.metadata.ownerReferences[0].name=="cart")]}{.kind} {end}`)
	r.Equal("the children", strings.Fields(owned), kinds)
}

func TestEachFormOfReply(t *testing.T) {
	r := newRig(t)
	r.run(server(`maxReplyBytes: 1000, timeout: 2s`))
	for i, test := range []struct {
		code                int
		head, more, failure string
		applied             bool
	}{
		{200, `"RESULT":"ok","error":"ignored"`, ``, "", true},
		{200, `"result":"requeue","requeueAfter":"1h"`, ``, "", true},
		{200, `"result":"requeue"`, ``, "is no duration", true},
		{200, `"result":"error","error":"out of stock"`, ``, "out of stock", true},
		{200, `"result":"OK"`, ``, "must be ok, requeue or error", true},
		{201, `"result":"ok"`, ``, "answered with 201", false},
		{200, `"requeueAfter":5`, ``, "has a JSON number", false},
		{200, `oops`, ``, "not JSON", false},
		{200, `"padding":"` + strings.Repeat("a", 1000) + `"`, ``, "larger than remote.maxReplyBytes", false},
		{200, `"a":1`, `,{"type":"secret","fields":{"name":"a","stringData":{"k":"v"}}}`, "managedResources does not list", false},
		{200, `"a":1`, `,{"type":"configmap","fields":{"name":"b"}}`, "data is required", false},
		{200, `"a":1`, `,{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","namespace":"default"}}`, "needs remote.writeNamespaces", false},
	} {
		name := string(rune('c' + i))
		r.answer(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.code)
			_, _ = io.WriteString(w, `{`+test.head+`,"status":{"stage":"Warm"},"resources":[{"type":"configmap","fields":{"name":"`+name+`","data":{"k":"v"}}}`+test.more+`]}`)
		})
		target := r.create(name)
		if test.failure == "" {
			r.awaitReady(target)
		} else {
			r.Contains(await(r.World, target, InProgress, meta.ReconcileError), test.failure)
		}
		r.Equal("whether status is used after "+test.head, field(target.Object, "status.stage") != nil, test.failure == "")
		r.Equal("whether resources are applied after "+test.head, Exists[corev1.ConfigMap](r.World, name), test.applied)
		// Its later calls would get the next case's reply.
		r.Patch(target, `{"metadata":{"annotations":{"restate.dev/reconcile":"disabled"}}}`)
		r.Eventually(func() error {
			return Differ("the state", field(r.Read(target).Object, "status.reconciliation"), "Disabled")
		})
	}
}

func TestStatusIsMergedInLayers(t *testing.T) {
	r := newRig(t)
	r.reply(`status: {stage: Warm, old: 1, nested: {a: 1}, conditions: [{type: Warm, status: "True"}]}`)
	r.run(server(`statusOnError: true`), `spec: {operatorBox: {emit: {status: {fields: [
  {path: stage, value: overruled}, {path: size.wanted, value: "{{ .spec.size }}", type: int},
  {path: trouble, value: "{{ .lastError }}", when: [{field: consecutiveFails, greaterThan: 0}], clearOnFalse: true}]}}}}`)
	target := r.create("a", `spec: {size: 2}`)
	r.awaitReady(target)
	getter := conditions.UnstructuredGetter(target)
	warm := conditions.Get(getter, "Warm")
	fields := func() map[string]any {
		status := target.DeepCopy().Object["status"].(map[string]any)
		delete(status, "conditions")
		delete(status, "observedGeneration")
		return status
	}
	r.Equal("the status", fields(), map[string]any{"stage": "Warm", "old": int64(1), "nested": map[string]any{"a": int64(1)}, "size": map[string]any{"wanted": int64(2)}, "trouble": ""})

	r.reply(`{result: error, error: broken, status: {old: null, nested: {b: 2}}}`)
	r.PatchYAML(target, `spec: {size: 3}`)
	await(r.World, target, InProgress, meta.ReconcileError)
	r.Equal("the status after an error", fields(),
		map[string]any{"stage": "Warm", "nested": map[string]any{"a": int64(1), "b": int64(2)}, "size": map[string]any{"wanted": int64(2)}, "trouble": "broken"})
	r.AwaitEvent("StoreReconcileError", "broken")

	r.reply(`status: {conditions: [{type: Warm, status: "True", lastTransitionTime: "2030-01-01T00:00:00Z"}, {type: Ready, status: "False", reason: Filling}]}`)
	await(r.World, target, InProgress, "Filling")
	r.Equal("the server's condition", conditions.Get(conditions.UnstructuredGetter(target), "Warm"), warm)
}

func TestMutationComesFirstAndADenialIsReported(t *testing.T) {
	r := newRig(t)
	r.run(`spec: {admission: {mutation: {rules: [{field: spec.size, default: 2, valueType: int}]}, validation: {rules: [
  {field: spec.size, min: 1, max: 5, message: "size {{ .spec.size }} is out of range"}, {field: spec.owner, action: warn, message: no owner}]}}}`)
	target := r.create("a")
	r.awaitReady(target)
	r.Equal("what the first call sees", field(r.called()[0].body, "object.spec.size"), 2.0)
	r.Equal("the warning", conditions.GetMessage(conditions.UnstructuredGetter(target), meta.ValidationWarningCondition), "no owner")
	verdicts := func() []meta.Reason {
		reasonOf := func(conditionType string) meta.Reason {
			return meta.Reason(conditions.GetReason(conditions.UnstructuredGetter(target), conditionType))
		}
		return []meta.Reason{reasonOf(meta.ValidationFailedCondition), reasonOf(meta.ValidationWarningCondition)}
	}
	r.Equal("the verdicts", verdicts(), []meta.Reason{meta.ValidationPassed, meta.WarnRuleViolation})

	r.PatchYAML(target, `spec: {size: 9, owner: team}`)
	r.Equal("the message", await(r.World, target, Failed, meta.ReconcileError), "size 9 is out of range")
	r.Equal("the verdicts", verdicts(), []meta.Reason{meta.DenyRuleViolation, meta.NoWarnings})
	r.Equal("what the last call saw", field(r.awaitCalls(0).body, "object.spec.size"), 2.0)
}

func TestAManagedKindWithoutAVersionGetsTheOneThatIsServed(t *testing.T) {
	r := newRig(t)
	r.Kubectl(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shelves.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Shelf, plural: shelves}
  versions: [{name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: %s}}]`, r.group(), anything), "apply", "-f", "-")
	r.reply(`{result: ok, resources: [{apiVersion: %s/v1alpha2, kind: Shelf, metadata: {name: top}}]}`, r.group())
	r.run(server(`managedResources: [{kind: Shelf, group: %s, plural: shelves}]`, r.group()))
	r.awaitReady(r.create("a"))
	r.Contains(r.Kubectl("", "get", "shelves."+r.group()), "top")
}

func TestWhatWorksAndCouldBeBetterIsAdvisedOn(t *testing.T) {
	r := newRig(t)
	r.run(`spec: {operatorBox: {status: {fields: [{path: broken, value: "{{ index .spec.size 3 }}"}]}}}`)
	r.AwaitEvent(meta.SpecAdvice, "Move it to emit.status")
	r.awaitReady(r.create("a", `spec: {size: 1}`))
	r.AwaitEvent(meta.ReplyAdvice, "broken")
}
