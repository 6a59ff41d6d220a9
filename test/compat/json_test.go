//go:build linux

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}
`

// checkPluginJSON runs both plugins on the same input, and compares the fields that they print.
func checkPluginJSON(w *World) {
	s, v1 := w.Deploy()
	s.Hold()
	s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	// That gives why a finding to print.
	s.Change(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	oldApp := writeFile(w, "old.yaml", w.YAML(s.Manifest()))
	newApp := writeFile(w, "new.yaml", w.YAML(s.Manifest(s.Image("greeter:2"))))

	oldCRD := writeFile(w, "old.yaml", fmt.Sprintf(widgets, "size: {type: integer}"))
	newCRD := writeFile(w, "new.yaml", fmt.Sprintf(widgets, "colour: {type: string}"))
	w.Kubectl("", "apply", "-f", oldCRD)
	w.Must(AwaitCRDs(w.Context()))
	w.Kubectl(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: small}, size: 1}`, "apply", "-f", "-")

	for _, test := range []struct {
		command string
		args    []string
		// source is the file of the release that declares the fields.
		source string
	}{
		{"status", nil, "internal/inspect/status.go"},
		{"why", []string{"restatedeployment/" + s.Object}, "internal/inspect/why.go"},
		{"plan", []string{oldApp, newApp}, "internal/plan/plan.go"},
		{"crd diff", []string{oldCRD, newCRD, "--live"}, "internal/crddiff/diff.go"},
		{"crd migrate", []string{"widgets.example.com", "--dry-run"}, "internal/migrate/migrate.go"},
		{"render", []string{oldApp}, ""},
	} {
		args := slices.Concat(strings.Fields(test.command), test.args, []string{"-n", w.Name, "-o", "json"})
		released := printedFields(w, release.Program(plugin), test.command, args)
		if test.source != "" {
			expectEveryField(w, released, test.source)
		}
		expectNoneGone(w, released.missingFrom(printedFields(w, bed.Program(plugin), test.command, args)))
	}
}

func printedFields(w *World, program, command string, args []string) set {
	w.Helper()
	printed := run(w, program, args...)
	var value any
	if err := json.Unmarshal([]byte(printed.stdout), &value); err != nil {
		w.Fatalf("%s %s printed no JSON: %v\n%s%s", program, command, err, printed.stdout, printed.stderr)
	}
	return fieldsOf(command+" ", value)
}

// fieldsOf returns the path and the type of each field, as in "why .findings[].cause: string".
func fieldsOf(path string, value any) set {
	fields := set{}
	switch value := value.(type) {
	case nil:
		// An empty list may print as null, which says nothing of its type.
	case []any:
		for _, item := range value {
			maps.Copy(fields, fieldsOf(path+"[]", item))
		}
	case map[string]any:
		for name, field := range value {
			// What is inside the objects that render lists is Kubernetes' format, and not the plugin's.
			if strings.HasSuffix(path, ".items[]") && name != "apiVersion" && name != "kind" {
				continue
			}
			maps.Copy(fields, fieldsOf(path+"."+name, field))
		}
	default:
		fields[fmt.Sprintf("%s: %T", path, value)] = true
	}
	return fields
}

var jsonTag = regexp.MustCompile(`json:"(\w+)`)

// expectEveryField fails if the input leaves an optional field empty, which could then go unnoticed.
func expectEveryField(w *World, printed set, source string) {
	w.Helper()
	all := strings.Join(slices.Sorted(maps.Keys(printed)), "\n")
	tags := jsonTag.FindAllStringSubmatch(w.ReadFile(release.Path(source)), -1)
	w.Equal("whether "+source+" declares fields", len(tags) > 0, true)
	for _, tag := range tags {
		if !regexp.MustCompile(`\.` + tag[1] + `\b`).MatchString(all) {
			w.Errorf("The released plugin did not print the field %s of %s. It printed:\n%s", tag[1], source, all)
		}
	}
}
