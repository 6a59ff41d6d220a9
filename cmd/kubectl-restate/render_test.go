package main

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	both := cluster + "---\n" + deployment
	want := workspaceWith(t, map[string]string{"a.yaml": both}).run(0, "render a.yaml", "kind: StatefulSet", "kind: ReplicaSet", "image: greeter:1")
	asJSON := func(text string) string {
		data, _ := yaml.YAMLToJSON([]byte(text))
		return string(data)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(both)
	const other = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: other}\n"
	for name, files := range map[string]map[string]string{
		"empty documents":   {"a.yaml": "# nothing\n---\n---\n" + cluster + "--- # next\n" + deployment + "...\n---"},
		"a directive":       {"a.yaml": "%YAML 1.1\n---\n" + both},
		"a BOM and CRLF":    {"a.yaml": "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n")},
		"UTF-16":            {"a.yaml": utf16},
		"a list":            {"a.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + asJSON(cluster) + "\n- " + asJSON(deployment)},
		"a stream of JSON":  {"a.json": asJSON(cluster) + "\n" + strings.Replace(asJSON(deployment), "restate.dev/", `restate.dev\/`, 1)},
		"other kinds":       {"a.yml": other + "---\n" + cluster, "deep/b.YAML": deployment, "values.yaml": "replicas: 2", "README.md": "{", ".git/c.yaml": "{"},
		"a stray namespace": {"a.yaml": strings.Replace(both, "name: prod", "name: prod\n  namespace: other", 1)},
		"anchors":           {"a.yaml": strings.Replace(both, "        - name: app\n", "        - <<: &base {name: app, image: other}\n", 1)},
		"a kustomization": {
			"base/a.yaml":             strings.Replace(both, "greeter:1", "greeter:0", 1),
			"base/kustomization.yaml": "resources: [a.yaml]",
			"kustomization.yaml":      "resources: [base]\nimages: [{name: greeter, newTag: '1'}]",
		},
	} {
		if got := workspaceWith(t, files).run(0, "render ."); got != want {
			t.Errorf("%s gives:\n%s", name, got)
		}
	}
	piped := workspaceWith(t, nil)
	piped.stdin = both
	piped.run(0, "render -", want)
	piped.run(0, "render - -o json -n shop", `"kind": "List"`, `"namespace": "shop"`)
}

func TestAMistakeIsReportedWithFileLineAndField(t *testing.T) {
	for _, test := range []struct {
		from, to, want string
		code           int
	}{
		{"    replicas: 3", "    replica: 3", "a.yaml:22: RestateCluster prod: spec.compute.replica: unknown field", 1},
		{"replicas: 3", "replicas: three", "a.yaml:22: RestateCluster prod: spec.compute.replicas: Invalid value", 1},
		{"    storageRequestBytes: 1073741824", "    {}", "a.yaml:23: RestateCluster prod: spec.storage: Invalid value: set either size", 1},
		{"cluster: prod", "cluster: prod\n      url: http://a", "a.yaml:7: RestateDeployment default/greeter: spec.restate.register: Invalid value: set exactly one", 1},
		{"name: greeter", "name: greeter\n  lables: {}", "a.yaml:5: RestateDeployment default/greeter: metadata.lables: unknown field", 1},
		{"  name: greeter", "  name: greeter\n  labels: {a: yes}", "a.yaml:3: RestateDeployment default/greeter: metadata: ", 1},
		{"restate.dev/v1beta1", "restate.dev/v2", "a.yaml:2: RestateDeployment default/greeter: kind: this operator has no", 1},
		{"  compute:", "  cluster: {autoProvision: true}\n  compute:", "a.yaml:20: RestateCluster prod: would be Stalled: spec.cluster.autoProvision", 1},
		{"image: greeter:1", "image: greeter:1\n          port: 80", "a.yaml:14: RestateDeployment default/greeter: spec.template.spec.containers[0].port: unknown field", 1},
		{"    replicas: 3", "    replicas: 3\n    image: other", "a.yaml:23: the key image is already set on line 21", 2},
		{"    replicas: 3", "    replicas: 3: 4", "a.yaml:22: mapping values are not allowed", 2},
		{"kind: RestateCluster", "Kind: RestateCluster", "a.yaml:15: this is no Kubernetes object: it needs both apiVersion and kind", 2},
	} {
		files := map[string]string{"a.yaml": strings.Replace(deployment+"---\n"+cluster, test.from, test.to, 1)}
		workspaceWith(t, files).run(test.code, "render a.yaml", test.want)
	}
}

func TestWhatKubernetesWouldRefuseInAChildIsAMistake(t *testing.T) {
	const container, job = "spec.template.spec.containers[0].", "  rollout: {gates: [{name: a, job: {spec: %s}}]}"
	inContainer := func(fields string) string { return deployment + "          " + fields }
	inCompute := func(fields string) string { return strings.Replace(cluster, "replicas: 3", fields, 1) }
	for text, want := range map[string]string{
		strings.Replace(deployment, "image: greeter:1", "args: []", 1):                 "12: " + container + "image: a container needs an image",
		strings.Replace(deployment, "greeter:1", "Greeter::1", 1):                      "13: " + container + "image: \"Greeter::1\" is a malformed",
		strings.Replace(deployment, "name: app", "name: my_app", 1):                    "12: " + container + "name: \"my_app\" is no valid name",
		inContainer("volumeMounts: [{name: a, mountPath: /a}]"):                        "14: " + container + "volumeMounts[0].name: the pod has no volume",
		inContainer("resources: {requests: {cpu: 2}, limits: {cpu: 1}}"):               "14: " + container + "resources.requests.cpu: the request of 2 is above",
		inContainer("resources: {limits: {mem: 1Gi}}"):                                 "14: " + container + "resources.limits.mem: there is no such resource",
		inContainer("resources: {limits: {memory: 1GB}}"):                              "14: " + container + "resources.limits.memory: quantities must match",
		inContainer("env: [{name: A}, {name: B, value: 80}]"):                          "14: " + container + "env[1].value: must be of type string, not number. Put it in quotes",
		inContainer("env: [{name: A, value: a, valueFrom: {}}]"):                       "14: " + container + "env[0].valueFrom: a variable has either",
		inContainer("ports: [{containerPort: 90800}]"):                                 "14: " + container + "ports[0].containerPort: must be between",
		inContainer("readinessProbe: {periodSeconds: 1}"):                              "14: " + container + "readinessProbe: a probe needs exactly one",
		deployment + "      restartPolicy: Never":                                      "14: spec.template.spec.restartPolicy: must be one of [Always]",
		deployment + "  autoscaling: {maxReplica: 3}":                                  "14: spec.autoscaling.maxReplica: unknown field",
		deployment + "  autoscaling: {minReplicas: 3, maxReplicas: 2}":                 "14: spec.autoscaling.maxReplicas: must be set",
		deployment + fmt.Sprintf(job, "{backofLimit: 1}"):                              "14: spec.rollout.gates[0].job.spec.backofLimit: unknown field",
		deployment + fmt.Sprintf(job, "{template: {spec: {containers: [{name: a}]}}}"): "14: spec.rollout.gates[0].job.spec.template.spec.containers[0].image: a container needs",
		inCompute("resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}"):       "8: spec.compute.resources.requests.memory: the request",
		inCompute("extraVolumeMounts: [{name: a, mountPath: /a}]"):                     "8: spec.compute.extraVolumeMounts[0].name: the pod has no volume",
		inCompute("sidecars: [{name: a}]"):                                             "8: spec.compute.sidecars[0].image: a container needs an image",
	} {
		line, mistake, _ := strings.Cut(want, ": ")
		workspaceWith(t, map[string]string{"a.yaml": text}).run(1, "render a.yaml", "a.yaml:"+line+": ", mistake)
	}
	workspaceWith(t, map[string]string{"a.yaml": inCompute("sidecars: [{name: a, image: a, volumeMounts: [{name: storage, mountPath: /a}]}]")}).
		run(0, "render a.yaml")
}

func TestAMistakeInAKustomizationIsFoundInItsPatch(t *testing.T) {
	workspaceWith(t, map[string]string{
		"a.yaml":             cluster,
		"patch.yaml":         "apiVersion: restate.dev/v1\nkind: RestateCluster\nmetadata: {name: prod}\nspec:\n  storge: {}\n",
		"kustomization.yaml": "resources: [a.yaml]\nnamePrefix: eu-\npatches: [{path: patch.yaml}]",
	}).run(1, "render .", "patch.yaml:5: RestateCluster eu-prod: spec.storge: unknown field")
}

func TestOversizedInputIsRefused(t *testing.T) {
	bomb := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nl0: &l0 [a, a]\n"
	for i := 1; i < 64; i++ {
		bomb += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i, i-1)
	}
	w := workspaceWith(t, map[string]string{
		"k/bomb.yaml": bomb, "k/kustomization.yaml": "resources: [bomb.yaml]", "loop.yaml": "a: &a [*a]", "large.yaml": strings.Repeat("#", manifest.SizeLimit+1),
	})
	for _, path := range []string{"k/bomb.yaml", "k", "loop.yaml"} {
		w.run(2, "render "+path, "aliases expand to more than 4 MiB")
	}
	w.run(2, "crd diff large.yaml large.yaml", "larger than 32 MiB")
}
