package main

import (
	"regexp"
	"strings"
	"testing"
)

// test/plugin holds plan to what then happens. These are its other verdicts, and its inputs and outputs.

func TestVerdicts(t *testing.T) {
	knative := strings.NewReplacer("spec:\n  restate", "spec:\n  deploymentMode: knative\n  knative: {tag: blue}\n  restate",
		"greeter:1", "greeter:1\n          ports: [{name: h2c, containerPort: 9080}]").Replace(deployment)
	with := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
	for _, test := range []struct{ before, after, want string }{
		{cluster, cluster, "Nothing changes, and nothing restarts."},
		{cluster, cluster + "  config: a = 1\n", "restart  RestateCluster prod: restarts 3 pods, because spec.config changed"},
		{cluster, with(cluster, "1.8.1", "1.8.2\n    priorityClassName: high"), "because spec.compute.image and spec.compute.priorityClassName changed"},
		{cluster, with(cluster, "replicas: 3", "replicas: 3\n    env: [{name: A, value: b}]"), "because spec.compute.env changed"},
		{cluster, with(cluster, "replicas: 3", "replicas: 0"), "outage  RestateCluster prod: no invocation runs"},
		{cluster, with(cluster, "name: prod", "name: live"), "If it was renamed to live, that one starts without its data"},
		{cluster, cluster + "  clusterName: other\n", `note     RestateCluster prod: spec.clusterName must stay "prod"`},
		{with(cluster, "1.8.1", "1.10.0"), cluster, "if 1.10.0 has run, the operator refuses to go back this far. Only the cluster"},
		{cluster, cluster + "  config: '['\n", "after.yaml:11: RestateCluster prod: would be Stalled: spec.config is not valid TOML"},
		{"", cluster + "  config: '['\n", "spec.config is not valid TOML"},
		{cluster, with(cluster, "name: prod", "name: prod\n  annotations: {restate.dev/reconcile: disabled}") + "  config: a = 1\n", "suspended, so nothing happens"},
		{cluster, with(cluster, "1073741824", "1"), "the size that the volumes have. Only the cluster shows whether that applies, so check with --live"},
		{cluster + "    deletionPolicy: Delete\n", "", "data-loss  RestateCluster prod: removed, and its volumes are deleted"},
		{with(deployment, "  restate:", "  restate:\n    deletePolicy: force"), "", "data-loss  RestateDeployment default/greeter: removed at once"},
		{with(deployment, "  restate:", "  restate:\n    drain: {onTimeout: force}"), "", "outlast 1h0m0s are stranded"},
		{cluster, with(cluster, "1.8.1", "1.10.0"), "skips a minor version"},
		{cluster, with(cluster, "replicas: 3", "replicas: 2"), "Set spec.cluster.snapshots"},
		{deployment, with(deployment, ":1", ":2") + "  rollout: {gates: [{name: release, approval: {}}], analysis: {window: 5m}}\n", "only after release. It is rolled back if it fails within 5m"},
		{
			deployment + "          envFrom: [{configMapRef: {name: a}}]\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", deployment,
			"ConfigMap a is pruned, and the old version's pods need it",
		},
		{deployment, knative, "deploymentMode is immutable"},
		{knative, with(knative, "greeter:1", "greeter:2"), "changes greeter-blue in place"},
		{deployment, with(deployment, "cluster: prod", "cluster: next"), "registers with RestateCluster next, and drains against RestateCluster prod"},
		{deployment, deployment + "---\n" + with(deployment, "greeter:1", "greeter:2"), "it is also defined at after.yaml:1"},
	} {
		w := workspaceWith(t, map[string]string{"before.yaml": test.before, "after.yaml": test.after})
		code := 0
		if regexp.MustCompile(`TOML|immutable|also defined|skips|Set spec`).MatchString(test.want) {
			code = 1
		}
		w.run(code, "plan before.yaml after.yaml", test.want)
	}
}

func TestAPullRequestIsComparedWithItsBase(t *testing.T) {
	w := workspaceWith(t, map[string]string{
		"base/cluster.yaml": cluster, "base/kustomization.yaml": "resources: [cluster.yaml]", "prod/kustomization.yaml": "resources: [../base]",
	})
	w.commit()
	w.write(map[string]string{"base/cluster.yaml": cluster + "  config: a = 1\n", "new/a.yaml": deployment + "  \"<b>|@all\": 1\n"})

	w.run(0, "plan main prod --fail-on data-loss", "restarts 3 pods")
	w.run(1, "plan main:prod prod --fail-on restart,data-loss -o json", `"effect": "restart"`, `"name": "prod"`)
	w.run(0, "plan main prod -o markdown", "| restart | RestateCluster prod | restarts 3 pods, because spec.config changed |")
	w.run(1, "plan main new -o markdown", `\<b\>\|@&#8203;all`)
	w.run(0, "plan prod main:new --prune=false", "Nothing changes")
	w.exec(0, "git", "rm", "--quiet", "-r", "prod")
	for effect, code := range map[string]int{"remove": 1, "outage": 1, "data-loss": 0} {
		w.run(code, "plan main prod --fail-on "+effect, "removed, volumes kept", "A Restate cluster stops")
	}
	w.run(2, "plan main:none main:none", "no such path")
}
