package main

import (
	"strings"
	"testing"
)

const katalog = `apiVersion: orkestra.orkspace.io/v1
kind: Katalog
metadata: {name: shop}
notes:
  functions: [{name: host, expression: "http://server"}]
spec:
  crds:
    Widget:
      crdFile: crd.yaml
      crFiles: [one.yaml]
      admission:
        validation: {include: rules.yaml, rules: [{field: spec.b, message: own}]}
      operatorBox:
        runtime: {allowedNamespaces: [shop], finalizers: [example.com/a]}
        reconcile:
          default: false
          remote: {endpoint: "{{ host }}", managedResources: [{group: apps, plural: deployments}]}
        emit:
          events:
            done: {type: Normal, reason: Done, message: done, on: [success]}
`

func TestAKatalogBecomesRemoteOperatorsAndTheirRoles(t *testing.T) {
	w := workspaceWith(t, map[string]string{
		"k/katalog.yaml": katalog, "k/crd.yaml": widgets("type: object"), "k/rules.yaml": "rules: [{field: spec.a, message: included}]",
		"k/flat.yaml": strings.NewReplacer("reconcile:", "reconciler:", "      admission:\n  ", "", ", finalizers: [example.com/a]}", "}\n        finalizers: [example.com/a]").Replace(katalog),
		"k/bad.yaml":  strings.Replace(katalog, "default: false", "hooks: {}", 1),
	})
	manifests := func(output string) string { return output[max(0, strings.Index(output, "apiVersion")):] }
	converted := manifests(w.run(0, "remote convert k/katalog.yaml", "crFiles is left out", "kind: RemoteOperator", "apiVersion: example.com/v1", "managedBy: shop",
		"message: included\n      - field: spec.b", `"on":`, "expression: http://server", "- deployments", "- impersonate"))
	if strings.Contains(converted, "ClusterRole") || strings.Contains(converted, "- delete") || strings.Contains(converted, "'*'") {
		t.Errorf("the roles grant too much:\n%s", converted)
	}
	if flat := manifests(w.run(0, "remote convert k/flat.yaml", "reconciler is of the old flat layout", "validation is of the old flat layout")); flat != converted {
		t.Errorf("the flat layout gives:\n%s", flat)
	}
	w.run(1, "remote convert k/bad.yaml", "k/bad.yaml:16: Katalog shop: spec.crds.Widget.operatorBox.reconcile.hooks: this key is not supported")

	w.stdin = converted
	if roles := w.run(0, "remote rbac -f -"); !strings.HasSuffix(converted, roles) {
		t.Errorf("rbac gives other roles:\n%s", roles)
	}
	w.stdin = strings.Replace(converted, "default: false", "workers: 0", 1)
	w.run(1, "plan k/crd.yaml -", "stdin:", "workers must be from 1 to 50")
}
