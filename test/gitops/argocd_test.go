//go:build linux

package gitops

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// evaluate runs a script in Argo CD's sandbox, which lacks the libraries string and math.
func evaluate(w *World, script string, object, result any) {
	w.Helper()
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable} {
		open(state)
	}
	state.PreloadModule("os", func(state *lua.LState) int {
		lua.OpenOs(state)
		full, safe := state.Get(-1), state.NewTable()
		for _, name := range []string{"time", "date"} {
			state.SetField(safe, name, state.GetField(full, name))
		}
		state.SetGlobal("os", lua.LNil)
		state.Push(safe)
		return 1
	})
	input, err := json.Marshal(object)
	w.Must(err)
	value, err := luajson.Decode(state, input)
	w.Must(err)
	state.SetGlobal("obj", value)
	state.SetTop(0)
	w.Must(state.DoString(script))
	output, err := luajson.Encode(state.Get(-1))
	w.Must(errors.Join(err, json.Unmarshal(output, result)))
}

// setting returns a key of argocd-cm, as the shipped component patches it.
func setting(w *World, kind string, object *unstructured.Unstructured) string {
	w.Helper()
	settings, _, _ := unstructured.NestedStringMap(w.Objects(w.ReadFile(dist, "kustomize/argocd/config/argocd-cm.yaml"))[0].Object, "data")
	return settings["resource.customizations."+kind+"."+object.GroupVersionKind().Group+"_"+object.GetKind()]
}

func TestHealth(t *testing.T) {
	w := Bare(t)
	const deployment, remote = `{apiVersion: restate.dev/v1beta1, kind: RestateDeployment}`, `{apiVersion: operator.restate.dev/v1alpha1, kind: RemoteOperator}`
	const backup = `{apiVersion: operator.restate.dev/v1alpha1, kind: RestateBackup}`
	for _, test := range []struct{ kind, status, want string }{
		{deployment, `observedGeneration: 2, conditions: [{type: Ready, status: "True"}]`, "Healthy"},
		{deployment, `observedGeneration: 1, conditions: [{type: Ready, status: "True"}]`, "Progressing"},
		{deployment, `observedGeneration: 2, rollout: {phase: AwaitingApproval, version: v2, gate: release}`, "Suspended"},
		{deployment, `observedGeneration: 1, rollout: {phase: AwaitingApproval, version: v2, gate: release}`, "Progressing"},
		{deployment, `observedGeneration: 2, rollout: {phase: Analyzing}, conditions: [{type: Reconciling, status: "True"}]`, "Progressing"},
		{deployment, `observedGeneration: 2, rollout: {phase: RolledBack}, conditions: [{type: Stalled, status: "True"}]`, "Degraded"},
		{backup, `observedGeneration: 2, phase: Cutting, conditions: [{type: Ready, status: "False"}]`, "Progressing"},
		{backup, `observedGeneration: 2, phase: Completed, conditions: [{type: Ready, status: "True"}]`, "Healthy"},
		{backup, `observedGeneration: 2, phase: Failed, conditions: [{type: Stalled, status: "True"}]`, "Degraded"},
		{remote, `observedGeneration: 2, health: healthy, conditions: [{type: Ready, status: "True"}]`, "Healthy"},
		{remote, `observedGeneration: 2, health: degraded, conditions: [{type: Ready, status: "True"}]`, "Degraded"},
	} {
		object := w.Merge(test.kind, `{metadata: {generation: 2}, status: {`+test.status+`}}`)
		var verdict struct{ Status string }
		evaluate(w, setting(w, "health", object), object.Object, &verdict)
		w.Equal("the verdict on "+test.status, verdict.Status, test.want)
	}
}

func TestAnAppOfAppsWaitsForEachApplication(t *testing.T) {
	w := Bare(t)
	for status, want := range map[string]string{
		`{}`:                                     "Progressing",
		`{status: {health: {status: Degraded}}}`: "Degraded",
		`{status: {health: {status: Missing}, sync: {status: OutOfSync}}}`: "Progressing",
		`{status: {health: {status: Healthy}, sync: {status: OutOfSync}}}`: "Progressing",
		`{status: {health: {status: Healthy}, sync: {status: Synced}}}`:    "Healthy",
	} {
		application := w.Merge(`{apiVersion: argoproj.io/v1alpha1, kind: Application}`, status)
		var verdict struct{ Status string }
		evaluate(w, setting(w, "health", application), application.Object, &verdict)
		w.Equal("the verdict", verdict.Status, want)
	}
}

func TestActionsSetTheirAnnotations(t *testing.T) {
	w := Bare(t)
	object := w.Merge(`{apiVersion: restate.dev/v1beta1, kind: RestateDeployment, metadata: {annotations: {kept: "yes"}},
  status: {rollout: {phase: AwaitingApproval, version: v2, gate: release}, versions: [{name: v2, state: Pending}, {name: v1, state: Latest}]}}`)
	var actions struct {
		Discovery   string `json:"discovery.lua"`
		Definitions []struct {
			Name   string
			Script string `json:"action.lua"`
		}
	}
	w.Must(yaml.Unmarshal([]byte(setting(w, "actions", object)), &actions))
	var offered map[string]struct{ Disabled bool }
	evaluate(w, actions.Discovery, object.Object, &offered)

	set := map[string][]string{}
	for _, action := range actions.Definitions {
		var result struct{ Metadata metav1.ObjectMeta }
		w.Equal("whether "+action.Name+" is disabled", offered[action.Name].Disabled, action.Name == "resume" || action.Name == "promote")
		given := object.DeepCopy()
		if action.Name == "promote" {
			w.Must(unstructured.SetNestedField(given.Object, "Analyzing", "status", "rollout", "phase"))
		}
		evaluate(w, action.Script, given.Object, &result)
		if action.Name == "abort" || action.Name == "promote" {
			w.Contains(result.Metadata.Annotations["operator.restate.dev/"+action.Name], "v2@20")
		}
		set[action.Name] = slices.Sorted(maps.Keys(result.Metadata.Annotations))
	}
	w.Equal("the annotations", set, map[string][]string{
		"suspend": {"kept", meta.ReconcileAnnotation}, "resume": {"kept"}, "reconcile": {"kept", meta.RequestedAtAnnotation},
		"approve": {"kept", meta.ApprovalPrefix + "release"}, "retry": {"kept", meta.RetryAnnotation},
		"abort": {"kept", meta.AbortAnnotation}, "promote": {"kept", meta.PromoteAnnotation},
	})
}

func TestAnApplySetPrunesNoChild(t *testing.T) {
	w := withOperator(t)
	s := w.Service("greeter")
	// The Service makes its kind part of the set, so that a child with the set's label would be pruned.
	apply := func(patches ...string) string {
		t.Setenv("KUBECTL_APPLYSET", "true")
		return w.Kubectl(w.YAML(s.Manifest(patches...))+"---\n{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {ports: [{port: 1}]}}",
			"apply", "--prune", "--applyset=set", "-f", "-")
	}
	apply()
	v1, invocation := s.AwaitReady(), s.Hold()
	apply(s.Image("greeter:2"))
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	front := Get[corev1.Service](w, v1)
	w.Equal("whether anything was pruned", strings.Contains(apply(s.Image("greeter:2")), "pruned"), false)
	w.Equal("the draining version's Service", Get[corev1.Service](w, v1).UID, front.UID)
	w.Contains(fmt.Sprint(s.Get().Labels), "applyset.kubernetes.io/part-of")
	s.Release(invocation, "v1")
}
