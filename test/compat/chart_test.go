//go:build linux

package compat

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

const chart = "charts/restate-operator-helm"

// The chart accepts unknown values, so only a change in its output shows that a value still exists.
func TestEveryChartValueStillHasAnEffect(t *testing.T) {
	w := offline(t)
	var schema valueSchema
	w.Must(json.Unmarshal([]byte(w.ReadFile(release.Path(chart, "values.schema.json"))), &schema))

	released, today := set{}, set{}
	for path, value := range schema.leaves("") {
		released[path] = true
		today[path] = hasEffect(w, path, value)
	}
	expectFound(w, released, "installCrds", "image.digest", "serviceMonitor.relabelings")
	expectNoneGone(w, released.missingFrom(today))
}

func TestAnUnknownChartValueCountsAsGone(t *testing.T) {
	w := offline(t)
	w.Equal("whether it has an effect", hasEffect(w, "image.unknown", valueSchema{Type: []string{"string"}}), false)
}

// valueSchema is the part of JSON Schema that the chart uses.
type valueSchema struct {
	Type       typeNames
	Enum       []any
	Pattern    string
	Items      *valueSchema
	Properties map[string]valueSchema
}

// typeNames is one name or a list of them.
type typeNames []string

func (n *typeNames) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// leaves returns the values by their dotted paths.
func (s valueSchema) leaves(path string) map[string]valueSchema {
	if len(s.Properties) == 0 {
		return map[string]valueSchema{path: s}
	}
	all := map[string]valueSchema{}
	for name, property := range s.Properties {
		maps.Copy(all, property.leaves(strings.TrimPrefix(path+"."+name, ".")))
	}
	return all
}

// samples returns two different settings that the schema allows.
func (s valueSchema) samples() (first, second any) {
	switch {
	case len(s.Enum) > 0:
		return s.Enum[0], s.Enum[1]
	case strings.Contains(s.Pattern, "sha256:"):
		return "sha256:" + strings.Repeat("1", 64), "sha256:" + strings.Repeat("2", 64)
	case slices.Contains(s.Type, "boolean"):
		return true, false
	case slices.Contains(s.Type, "integer"):
		return int64(2), int64(3)
	case slices.Contains(s.Type, "string"):
		return "first", "second"
	case slices.Contains(s.Type, "array"):
		item := valueSchema{}
		if s.Items != nil {
			item = *s.Items
		}
		first, second = item.samples()
		return []any{first}, []any{second}
	}
	return map[string]any{"name": "first"}, map[string]any{"name": "second"}
}

func hasEffect(w *World, path string, schema valueSchema) bool {
	w.Helper()
	first, second := schema.samples()
	return renderChart(w, path, first) != renderChart(w, path, second)
}

// renderChart renders today's chart with one value set.
func renderChart(w *World, path string, value any) string {
	w.Helper()
	// The values of an optional object have an effect only while it is enabled. The CRDs are slow to render.
	values := map[string]any{
		"installCrds":    false,
		"serviceMonitor": map[string]any{"enabled": true},
		"networkPolicy":  map[string]any{"enabled": true},
	}
	w.Must(unstructured.SetNestedField(values, value, strings.Split(path, ".")...))
	text, err := json.Marshal(values)
	w.Must(err)
	rendered := run(w, "helm", "template", bed.Path(chart), "--values", writeFile(w, "values.json", string(text)))
	if rendered.code != 0 {
		w.Fatalf("The chart refuses %s=%v, which the last release allowed: %s", path, value, rendered.stderr)
	}
	return rendered.stdout
}
