//go:build linux

package gitops

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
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

// health returns our script's verdict on an object as it is now, and holds it to that of kstatus.
func health(w *World, object *unstructured.Unstructured) string {
	w.Helper()
	live := w.Read(object.DeepCopy())
	if live.GetDeletionTimestamp() != nil {
		return "Progressing"
	}
	var verdict struct{ Status string }
	evaluate(w, setting(w, "health", live), live.Object, &verdict)
	if !meta.Suspended(live) {
		w.Equal("the verdict beside kstatus", verdict.Status,
			map[status.Status]string{Current: "Healthy", InProgress: "Progressing", Failed: "Degraded"}[w.Verdict(live)])
	}
	return verdict.Status
}

func awaitHealth(w *World, object *unstructured.Unstructured, want string) {
	w.Helper()
	w.Eventually(func() error { return Differ("the health of "+object.GetName(), health(w, object), want) })
}

// syncWave applies objects as Argo CD does, with both its ways of tracking, and waits for their health.
func syncWave(w *World, want string, wave ...*unstructured.Unstructured) {
	w.Helper()
	for _, object := range wave {
		object.SetLabels(map[string]string{meta.InstanceLabel: "platform"})
		object.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "platform:" + object.GetKind(), "argocd.argoproj.io/sync-wave": "1"})
		w.Kubectl(w.YAML(object), "apply", "--field-manager=argocd-controller", "-f", "-")
	}
	for _, object := range wave {
		awaitHealth(w, object, want)
	}
}

// act runs one of our actions, and sends the difference as Argo CD does.
func act(w *World, object *unstructured.Unstructured, name string) {
	w.Helper()
	var actions struct {
		Discovery   string `json:"discovery.lua"`
		Definitions []struct {
			Name   string
			Script string `json:"action.lua"`
		}
	}
	live := w.Read(object.DeepCopy())
	w.Must(yaml.Unmarshal([]byte(setting(w, "actions", live)), &actions))
	var offered map[string]struct{ Disabled bool }
	evaluate(w, actions.Discovery, live.Object, &offered)
	w.Equal("whether "+name+" is offered", offered[name], struct{ Disabled bool }{})
	for _, action := range actions.Definitions {
		if action.Name == name {
			var result struct {
				Metadata struct{ Annotations map[string]string }
			}
			evaluate(w, action.Script, live.Object, &result)
			changed := live.DeepCopy()
			changed.SetAnnotations(result.Metadata.Annotations)
			w.Must(Bed.Client.Patch(w.Context(), changed, client.MergeFrom(live), client.FieldOwner("argocd-server")))
			return
		}
	}
	w.Fatal("there is no action", name)
}

func TestAnArgoCDSyncReplayed(t *testing.T) {
	w := withOperator(t)
	c, s := Bare(t).Cluster(), w.Service("greeter")
	s.Restate = c.Restate
	cluster := w.Merge(`{apiVersion: restate.dev/v1, kind: RestateCluster, metadata: {name: ` + c.Name + `},
  spec: {compute: {image: restate}, storage: {storageRequestBytes: 1000000000}}}`)
	environment := w.Merge(w.ReadFile(bed.Path("docs/examples/cloud.yaml")))

	syncWave(w, "Healthy", cluster)
	syncWave(w, "Healthy", s.Manifest())
	s.Greet("v1")
	v1, invocation := s.AwaitReady(), s.Hold()
	syncWave(w, "Degraded", s.Manifest(s.Image("missing"), `spec: {progressDeadlineSeconds: 1}`))
	deployment := s.Manifest(s.Image("greeter:2"))
	syncWave(w, "Healthy", deployment)
	s.Greet("v2")
	w.Equal("a record's health", health(w, w.Named("operator.restate.dev/v1alpha1", "RestateVersion", v1)), "Healthy")

	// kubectl diff fails on a difference.
	for _, object := range []*unstructured.Unstructured{cluster, deployment} {
		w.Kubectl(w.YAML(object), "diff", "-f", "-")
	}
	const children = "all,networkpolicies,configmaps,serviceaccounts,pdb,pvc,restateversions"
	everything := w.Kubectl("", "get", children, "-o", "yaml") + c.Kubectl("", "get", children, "-o", "yaml") + c.Kubectl("", "get", "namespace", c.Name, "-o", "yaml")
	w.Contains(everything, "kind: StatefulSet", "kind: ReplicaSet", "kind: Namespace")
	w.Equal("whether a child has a tracking key", regexp.MustCompile(`platform|sync-wave|last-applied`).FindString(everything), "")

	w.Create(environment)
	awaitHealth(w, environment, "Progressing")
	for object, resumed := range map[*unstructured.Unstructured]string{cluster: "Healthy", deployment: "Healthy", environment: "Progressing"} {
		act(w, object, "suspend")
		awaitHealth(w, object, "Suspended")
		act(w, object, "resume")
		awaitHealth(w, object, resumed)
		act(w, object, "reconcile")
		w.Eventually(func() error {
			handled, _, _ := unstructured.NestedString(w.Read(object.DeepCopy()).Object, "status", "lastHandledReconcileAt")
			_, err := time.Parse(time.RFC3339, handled)
			return err
		})
	}
	w.Delete(environment, metav1.DeletePropagationBackground)

	pods := s.Pods(v1)
	w.Delete(deployment, metav1.DeletePropagationForeground)
	s.Await(Terminating, meta.DeploymentInUse)
	Await(w, "greeter", func(d *v1beta1.RestateDeployment) bool { return len(d.Finalizers) == 1 })
	w.Equal("the draining version's pods", s.Pods(v1), pods)
	s.Release(invocation, "v1")
	s.AwaitGone()
	s.ExpectRegistered()
}

func TestHealthOfWhatKstatusCannotTell(t *testing.T) {
	w := Bare(t)
	const deployment, remote = `{apiVersion: restate.dev/v1beta1, kind: RestateDeployment}`, `{apiVersion: operator.restate.dev/v1alpha1, kind: RemoteOperator}`
	for _, test := range []struct{ kind, status, want string }{
		{deployment, `observedGeneration: 2, rollout: {phase: AwaitingApproval, version: v2, gate: release}`, "Suspended"},
		{deployment, `observedGeneration: 1, rollout: {phase: AwaitingApproval, version: v2, gate: release}`, "Progressing"},
		{deployment, `observedGeneration: 2, rollout: {phase: Analyzing}, conditions: [{type: Reconciling, status: "True"}]`, "Progressing"},
		{deployment, `observedGeneration: 2, rollout: {phase: RolledBack}, conditions: [{type: Stalled, status: "True"}]`, "Degraded"},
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
	for status, want := range map[string]string{`{}`: "Progressing", `{status: {health: {status: Degraded}}}`: "Degraded"} {
		application := w.Merge(`{apiVersion: argoproj.io/v1alpha1, kind: Application}`, status)
		var verdict struct{ Status string }
		evaluate(w, setting(w, "health", application), application.Object, &verdict)
		w.Equal("the verdict", verdict.Status, want)
	}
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
