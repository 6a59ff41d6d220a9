//go:build linux

package gitops

import (
	"maps"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const clusterTemplate = `{{ if .Capabilities.APIVersions.Has "restate.dev/v1/RestateCluster" | or .Values.always }}
apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: {{ .Release.Name }}
spec:
  compute: {image: "restatedev/restate:{{ .Values.tag }}", replicas: {{ .Values.nodes }}}
  storage: {size: 1Gi}
{{ end }}
`

func TestPlanRendersTheChartsOfARepository(t *testing.T) {
	const helmRelease = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: prod}, spec: {
  chart: {spec: {chart: ./charts/restate, valuesFiles: [charts/restate/values.yaml, prod.yaml], sourceRef: {kind: GitRepository, name: flux-system}}},
  valuesFrom: [{kind: ConfigMap, name: sizes, valuesKey: nodes, targetPath: nodes}], values: {}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: sizes}, data: {nodes: "3"}}`
	const restarts = "RestateCluster prod: restarts 3 pods, because spec.compute.image changed"
	for name, test := range map[string]struct{ file, before, from, to, want string }{
		"a HelmRelease's values":   {"sync.yaml", helmRelease, "values: {}", "values: {tag: 1.8.2}", restarts},
		"a value from a ConfigMap": {"sync.yaml", helmRelease, `"3"`, `"0"`, "outage"},
		"another release":          {"sync.yaml", helmRelease, "values: {}", "storageNamespace: other", "outage"},
		"a post renderer": {
			"sync.yaml", helmRelease, "values: {}",
			`postRenderers: [{kustomize: {patches: [{target: {kind: RestateCluster}, patch: '[{"op": "add", "path": "/spec/config", "value": "a = 1"}]'}]}}]`,
			"restarts 3 pods, because spec.config changed",
		},
		"values that are not in the repository": {"sync.yaml", helmRelease, "name: sizes, valuesKey", "name: other, valuesKey", "ConfigMap other, which is not in the repository"},
		"an Application": {
			"sync.yaml", `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: prod}, spec: {sources: [{ref: own, repoURL: u},
  {repoURL: u, path: charts/restate, helm: {valueFiles: [$own/prod.yaml], parameters: [{name: nodes, value: "3"}, {name: tag, value: 1.8.1}]}}]}}`,
			"1.8.1", "1.8.2", restarts,
		},
		"kustomize's helmCharts": {
			"kustomization.yaml", "helmCharts: [{name: restate, releaseName: prod, valuesInline: {always: true, nodes: 3, tag: 1.8.1}}]", "1.8.1", "1.8.2", restarts,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := Bare(t)
			files := map[string]string{
				"charts/restate/Chart.yaml": "{apiVersion: v2, name: restate, version: 0.1.0}", "charts/restate/values.yaml": "{tag: 1.7.12, nodes: 1}",
				"charts/restate/templates/cluster.yaml": clusterTemplate, "prod.yaml": "tag: 1.8.1", test.file: test.before,
			}
			changed := maps.Clone(files)
			changed[test.file] = strings.Replace(test.before, test.from, test.to, 1)
			before, after := w.WriteFiles(t.TempDir(), files), w.WriteFiles(t.TempDir(), changed)
			w.Contains(w.Plugin(0, "", "plan", before, after), test.want)

			withoutHelm := Bed.Command(t.Context(), bed.Program("kubectl-restate"), "plan", before, after, "--fail-on=unknown")
			withoutHelm.Env = append(withoutHelm.Env, "PATH=")
			output, _ := withoutHelm.CombinedOutput()
			w.Contains(string(output), "there is no helm on PATH")
			w.Equal("the exit code without helm", withoutHelm.ProcessState.ExitCode(), 1)
		})
	}
}
