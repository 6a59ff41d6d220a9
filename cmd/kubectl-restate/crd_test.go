package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/internal/plugin/crddiff"
)

func widgets(field string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: {%s}}}}}
`, field)
}

func (w *workspace) crdChanges(before, after string) (changes []crddiff.Change) {
	w.Helper()
	if err := json.Unmarshal([]byte(w.exec(0, program, "crd", "diff", before, after, "--fail-on=none", "-o=json")), &changes); err != nil {
		w.Fatal(err)
	}
	return changes
}

func classes(t *testing.T, before, after string) string {
	t.Helper()
	var all []string
	for _, change := range workspaceWith(t, map[string]string{"a.yaml": before, "b.yaml": after}).crdChanges("a.yaml", "b.yaml") {
		all = append(all, string(change.Class))
	}
	return strings.Join(all, " ")
}

func TestEachChangeOfASchemaIsClassedBothWays(t *testing.T) {
	const text, fields, list = "type: string", "type: object, properties: {a: {type: string}}", "type: array, items: {type: string}"
	for _, test := range []struct{ before, after, forwards, backwards string }{
		{text, text + ", description: words, minLength: 0", "", ""},
		{text, "type: integer", "breaking", "breaking"},
		{"type: integer", "type: number", "risky", "breaking"},
		{text, text + ", enum: [a]", "breaking", "safe"},
		{text + ", enum: [a]", text + ", enum: [b, a]", "safe", "breaking"},
		{text + ", maxLength: 5", text + ", maxLength: 9", "safe", "breaking"},
		{"type: number", "type: number, minimum: 0", "breaking", "safe"},
		{"type: number, maximum: 1", "type: number, maximum: 1, exclusiveMaximum: true", "breaking", "safe"},
		{text, text + ", pattern: a", "breaking", "safe"},
		{text + ", pattern: a", text + ", pattern: b", "breaking", "breaking"},
		{text + ", pattern: '^a$'", text + ", pattern: '^[ab]$'", "safe", "breaking"},
		{text + ", format: uuid", text + ", format: uuid, pattern: '-'", "risky", "safe"},
		{text + ", enum: [Post]", text + ", maxLength: 4, pattern: '^P'", "safe safe safe", "breaking safe safe"},
		{text + ", enum: [Post]", text + ", pattern: '^p'", "safe breaking", "breaking safe"},
		{text + ", pattern: '^a{2}$'", text + ", pattern: '^a{2}$', minLength: 1, maxLength: 2", "safe safe", "safe safe"},
		{text + ", pattern: '^a+$'", text + ", pattern: '^a+$', maxLength: 32768", "breaking", "safe"},
		{"type: boolean", "type: boolean, enum: [true, false]", "safe", "safe"},
		{"type: integer, minimum: 1, maximum: 2", "type: integer, enum: [1, 2, 3]", "safe safe safe", "safe safe breaking"},
		{"type: integer, minimum: 1", "type: integer, minimum: 0, exclusiveMinimum: true", "", ""},
		{"type: number, maximum: 1", "type: number, maximum: 2, exclusiveMaximum: true", "safe", "breaking"},
		{"type: integer, enum: [1]", "type: number, enum: [1]", "risky", "risky"},
		{text, text + ", x-kubernetes-preserve-unknown-fields: true", "", ""},
		{list + ", maxItems: 1", list + ", maxItems: 1, x-kubernetes-list-type: set", "risky", "risky"},
		{fields, fields + ", maxProperties: 1", "safe", "safe"},
		{fields, "type: object, additionalProperties: {type: string}", "risky", "risky breaking"},
		{text, text + ", default: a", "risky", "risky"},
		{text, text + ", nullable: true", "safe", "risky"},
		{text, text + ", x-kubernetes-validations: [{rule: self != ''}]", "risky", "safe"},
		{list, list + ", x-kubernetes-list-type: atomic", "", ""},
		{list, list + ", x-kubernetes-list-type: set", "breaking", "risky"},
		{list, "type: array, items: {type: boolean}", "breaking", "breaking"},
		{"type: object", fields, "safe", "breaking"},
		{fields, fields + ", required: [a]", "breaking", "safe"},
		{fields, fields + ", x-kubernetes-preserve-unknown-fields: true", "risky", "breaking"},
		{"type: object", "type: object, additionalProperties: {type: string}", "risky", "breaking"},
		{"type: number", "type: number, multipleOf: 2", "risky", "risky"},
		{fields, fields + ", oneOf: [{required: [a]}]", "risky", "risky"},
		{text, text + ", description: " + strings.Repeat("a", 300_000), "risky", ""},
		{text, text + ", description: " + strings.Repeat("a", 2_000_000), "breaking", ""},
	} {
		before, after := widgets(test.before), widgets(test.after)
		if forwards, backwards := classes(t, before, after), classes(t, after, before); forwards != test.forwards || backwards != test.backwards {
			t.Errorf("%s to %.80s is %q, and back %q", test.before, test.after, forwards, backwards)
		}
	}
}

func TestEachChangeOfADefinitionIsClassedBothWays(t *testing.T) {
	before := widgets("type: string")
	_, first, _ := strings.Cut(before, "versions:\n")
	second := strings.Replace(first, "v1", "v2", 1)
	unstored := func(version string) string { return strings.Replace(version, "storage: true", "storage: false", 1) }
	for _, test := range []struct{ from, to, forwards, backwards string }{
		{"Namespaced", "Cluster", "breaking", "breaking"},
		{"plural: widgets", "plural: widgets, shortNames: [w]", "safe", "risky"},
		{"served: true", "served: false", "breaking", "safe"},
		{"{status: {}}", "{}", "breaking", "risky"},
		{"{status: {}}", "{status: {}, scale: {specReplicasPath: .spec.n, statusReplicasPath: .status.n}}", "safe", "breaking"},
		{first, first + unstored(second), "safe", "breaking"},
		{first, first + strings.Replace(unstored(second), "string", "integer", 1), "safe breaking", "breaking"},
		{first, unstored(first) + second, "risky safe", "risky breaking"},
		{before, "", "breaking", "safe"},
	} {
		after := strings.Replace(before, test.from, test.to, 1)
		if forwards, backwards := classes(t, before, after), classes(t, after, before); forwards != test.forwards || backwards != test.backwards {
			t.Errorf("%s to %s is %q, and back %q", test.from, test.to, forwards, backwards)
		}
	}
}

func TestCRDsAreComparedWithARevision(t *testing.T) {
	w := workspaceWith(t, map[string]string{"crd/a.yaml": widgets("type: string")})
	w.commit()
	w.write(map[string]string{"crd/a.yaml": widgets("type: string, default: a")})
	w.run(0, "crd diff main crd", "0 breaking, 1 risky, 0 safe.")
	w.run(1, "crd diff main crd --fail-on risky -o markdown", `| risky | widgets.example.com v1 | spec | the default changes from none to "a" |`)
	w.write(map[string]string{"crd/a.yaml": widgets("type: integer")})
	w.run(1, "crd diff HEAD crd", "the type changes from string to integer")
	w.write(map[string]string{"crd/a.yaml": widgets("typ: integer")})
	w.run(2, "crd diff HEAD crd", "crd/a.yaml:9: ", "spec.typ: unknown field")
}

func TestRepeatsAndSafeChangesAreFolded(t *testing.T) {
	const fields = "type: object, properties: {a: {%[1]s}, b: {%[1]s}, c: {%[1]s}, %s}"
	w := workspaceWith(t, map[string]string{
		"a.yaml": widgets(fmt.Sprintf(fields, "type: string", "x: {type: string}, w: {type: string}, z: {type: string}")),
		"b.yaml": widgets(fmt.Sprintf(fields, "type: string, pattern: '^a'", "new: {type: string}")),
	})
	folded := w.exec(1, program, "crd", "diff", "a.yaml", "b.yaml")
	want := `breaking  widgets.example.com v1  spec.a and 2 more  the pattern ^a is added, which refuses ""
breaking  widgets.example.com v1  spec.w             the field is removed, from stored objects too
breaking  widgets.example.com v1  spec.x             the field is removed, from stored objects too
breaking  widgets.example.com v1  spec.z             the field is removed, from stored objects too
6 breaking, 0 risky, 1 safe. --all lists each.
`
	if folded != want {
		t.Errorf("it prints:\n%s", folded)
	}
	w.run(1, "crd diff a.yaml b.yaml --all", "spec.c ", "spec.new")
}

func TestOurCRDsBreakNothingThatWorkedWithTheRustOperator(t *testing.T) {
	reference := os.Getenv("UPSTREAM_REFERENCE")
	if reference == "" {
		t.Skip("UPSTREAM_REFERENCE does not name a folder with the Rust operator's CRDs")
	}
	ours, _ := filepath.Abs("../../crd")
	changes := workspaceWith(t, nil).crdChanges(filepath.Join(reference, "upstream-crds"), ours)
	if len(changes) == 0 {
		t.Fatal("our CRDs have more fields, and none was found")
	}
	for _, change := range changes {
		if change.Class == crddiff.Breaking && !stricter.MatchString(change.Field+": "+change.Message) {
			t.Errorf("%+v", change)
		}
	}
}

// stricter matches the checks that we add. Kubernetes refuses such quantities and claims in a pod, and
// only the operator writes conditions.
var stricter = regexp.MustCompile(`^status\.conditions\[\]\.\w+: (?:a maxLength|the pattern|a minLength|only|the field is now required)|: the pattern .*KMGTPE|resources\.claims: the list type`)
