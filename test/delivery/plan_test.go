//go:build linux

package delivery

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/internal/plugin/gitops"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// These tests hold what plan reads of a repository to what the real controller applies.

// feature is a repository, and the settings of its applier. NS stands for the test's namespace.
type feature struct {
	spec  string
	files map[string]string
}

// The deployment is suspended, since only its spec matters.
const sample = `apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: greeter
  namespace: NS
  annotations: {restate.dev/reconcile: disabled}
spec:
  restate: {register: {cluster: restate}}
  template:
    spec:
      containers:
        - name: app
          image: greeter:1
`

func config(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: NS}\ndata:\n  value: %s\n", name, value)
}

const (
	scalingPatch = `{target: {kind: RestateDeployment}, patch: '[{"op": "add", "path": "/spec/replicas", "value": 3}]'}`
	component    = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [extra.yaml], patches: [" + scalingPatch + "]}"
)

var fluxFeatures = map[string]feature{
	"a path with a kustomization": {`path: ./app/`, map[string]string{
		"app/kustomization.yml": "{resources: [../base/a.yaml], namespace: NS, configMapGenerator: [{name: made, literals: [a=b]}]}",
		"app/unlisted.yaml":     config("unlisted", "a"), "base/a.yaml": sample,
	}},
	"a generated kustomization": {`path: app`, map[string]string{
		"app/a.yaml": sample, "app/.hidden/b.yml": config("hidden", "a"), "app/c.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}`,
		"app/d.YAML": config("upper", "a"), "app/inner/kustomization.yaml": "resources: [e.yaml]",
		"app/inner/e.yaml": config("listed", "a"), "app/inner/f.yaml": config("unlisted", "a"), "other/g.yaml": config("outside", "a"),
	}},
	".sourceignore": {`path: app`, map[string]string{
		".sourceignore": "*.draft.yaml\n!keep.draft.yaml\n/app/old/", "app/inner/.sourceignore": "kustomization.yaml",
		"app/a.yaml": sample, "app/b.draft.yaml": config("draft", "a"), "app/keep.draft.yaml": config("kept", "a"), "app/old/c.yaml": config("old", "a"),
		"app/inner/kustomization.yaml": "resources: []", "app/inner/d.yaml": config("inner", "a"),
	}},
	"targetNamespace, names and metadata": {`path: app, targetNamespace: NS, namePrefix: eu-, commonMetadata: {labels: {team: a}}`, map[string]string{
		"app/a.yaml": strings.Replace(sample, "NS", "elsewhere", 1),
	}},
	"patches and images": {`path: app, patches: [` + scalingPatch + `], images: [{name: greeter, newTag: "3"}]`, map[string]string{
		"app/a.yaml": sample, "app/kustomization.yaml": "{resources: [a.yaml], images: [{name: greeter, newName: other, newTag: '2'}]}",
	}},
	"components": {`path: app, components: [../more, ../missing], ignoreMissingComponents: true`, map[string]string{
		"app/a.yaml": sample, "more/kustomization.yaml": component, "more/extra.yaml": config("extra", "a"),
	}},
	"variables": {
		`path: app, postBuild: {substitute: {TAG: "2", COUNT: "4"}, substituteFrom: [{kind: ConfigMap, name: first}, {kind: Secret, name: second},
  {kind: ConfigMap, name: absent, optional: true}]}`,
		map[string]string{
			"sync/variables.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: first, namespace: NS}, data: {TAG: "9", A: one, B: two}}
---
{apiVersion: v1, kind: Secret, metadata: {name: second, namespace: NS}, data: {B: dGhyZWUK}}`,
			"app/a.yaml": strings.Replace(sample, "greeter:1", "greeter:${TAG}", 1) + "  replicas: ${COUNT}\n",
			"app/b.yaml": config("all", "${A^^} ${B} ${UNSET:=default} $${A} $A"),
			"app/c.yaml": strings.Replace(config("disabled", "${A}"), "NS}", "NS, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}", 1),
		},
	},
	"no variables": {`path: app, postBuild: {}`, map[string]string{"app/a.yaml": config("literal", "${A:=b}")}},
}

var argoFeatures = map[string]feature{
	"a directory": {`path: app, directory: {recurse: true, exclude: "{old/*,*.draft.yaml}"}`, map[string]string{
		"app/deep/a.yaml": sample, "app/old/b.yaml": config("old", "a"), "app/deep/c.draft.yaml": config("draft", "a"),
		"app/d.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}`,
		"app/e.yaml": "# +argocd:skip-file-rendering\n" + config("skipped", "a"),
	}},
	"kustomize": {
		`path: app, kustomize: {namePrefix: eu-, commonLabels: {team: a}, components: [../more], images: ["greeter=other:2"]}`,
		map[string]string{
			"app/a.yaml": sample, "app/kustomization.yaml": "resources: [a.yaml]", "app/.argocd-source.yaml": "kustomize: {nameSuffix: -blue}",
			"more/kustomization.yaml": component, "more/extra.yaml": config("extra", "a"),
		},
	},
	"a chart": {
		`path: app, helm: {valueFiles: [../prod.yaml], valuesObject: {b: inline}, parameters: [{name: c, value: "x,y"}]}`,
		map[string]string{
			"app/Chart.yaml": "{apiVersion: v2, name: app, version: 0.1.0}", "app/values.yaml": "{a: chart, b: chart, c: chart}", "prod.yaml": "{a: file, b: file}",
			"app/templates/a.yaml": sample + "---\n" + config("values", `"{{ .Release.Name }} {{ .Values.a }} {{ .Values.b }} {{ .Values.c }}"`),
		},
	},
}

// commitFeature commits a feature's files and its applier.
func commitFeature(w *World, repository Repository, f feature, applier string) {
	w.Helper()
	files := map[string]string{"sync/applier.yaml": applier}
	maps.Copy(files, f.files)
	for path, content := range files {
		files[path] = strings.ReplaceAll(content, ": NS", ": "+w.Name)
	}
	repository.Commit(files)
}

// expectPlanReadsWhatIsApplied compares all but what the folder sync holds, which the test has applied itself.
func expectPlanReadsWhatIsApplied(w *World, repository Repository) {
	w.Helper()
	tree, err := manifest.Open(w.Context(), repository.Folder, nil)
	w.Must(err)
	read, err := gitops.Read(w.Context(), tree, gitops.Options{})
	w.Must(err)
	planned := map[string]string{}
	for _, object := range read.Environments[0].New {
		if object.Origin.Applier != "" {
			planned[object.String()] = essenceOf(object.Unstructured)
		}
	}
	applied := map[string]string{}
	for _, object := range w.Objects(w.Kubectl("", "get", "configmaps,restatedeployments", "-o", "json")) {
		if !slices.Contains([]string{"first", "kube-root-ca.crt"}, object.GetName()) {
			applied[manifest.Document{Unstructured: object}.String()] = essenceOf(object)
		}
	}
	w.Equal("whether anything was applied", len(applied) > 0, true)
	w.Equal("what plan reads", planned, applied)
}

// essenceOf leaves out what the API server and the tools add.
func essenceOf(object *unstructured.Unstructured) string {
	replicas, isSet, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	if !isSet {
		replicas = 1
	}
	pod, _, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec")
	return fmt.Sprint(object.GetLabels()["team"], object.Object["data"], replicas, pod)
}

func (f flux) compareWithPlan(t *testing.T) {
	t.Helper()
	for name, feature := range fluxFeatures {
		t.Run("plan reads "+name, func(t *testing.T) {
			t.Parallel()
			w := New(t)
			repository, source := w.NewRepository(), gitSource(w, "platform", "{}")
			source.SetNamespace(w.Name)
			commitFeature(w, repository, feature, `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: app, namespace: NS},
  spec: {interval: 1h, prune: false, sourceRef: {kind: GitRepository, name: platform}, `+feature.spec+`}}`)
			w.Create(source)
			f.publish(source, repository)
			if variables, exists := feature.files["sync/variables.yaml"]; exists {
				w.Kubectl(strings.ReplaceAll(variables, ": NS", ": "+w.Name), "create", "-f", "-")
			}
			applier := kustomization{World: w, object: w.Merge(w.ReadFile(repository.Folder, "sync/applier.yaml"))}
			w.Create(applier.object)
			w.Eventually(func() error { return applier.succeeded(repository.Head()) })
			expectPlanReadsWhatIsApplied(w, repository)
		})
	}
}

func compareArgoCDWithPlan(t *testing.T) {
	for name, feature := range argoFeatures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := New(t)
			repository := w.NewRepository()
			commitFeature(w, repository, feature, fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: NS, namespace: argocd},
  spec: {project: default, syncPolicy: {automated: {}}, destination: {server: "https://kubernetes.default.svc", namespace: NS},
  source: {repoURL: "file://%s", %s}}}`, repository.Folder, feature.spec))
			app := application{World: w, object: w.Merge(w.ReadFile(repository.Folder, "sync/applier.yaml"))}
			w.Create(app.object)
			w.Eventually(func() error { return app.is(repository.Head(), map[string]string{"sync.status": "Synced"}) })
			expectPlanReadsWhatIsApplied(w, repository)
		})
	}
}
