package crd

import (
	"encoding/json"
	"errors"
	"testing"

	"sigs.k8s.io/yaml"
)

type schemaNode struct {
	Description string
	Properties  map[string]schemaNode
	Items       *schemaNode
}

func (s schemaNode) undocumented(path string) (paths []string) {
	if s.Items != nil {
		return s.Items.undocumented(path)
	}
	for name, field := range s.Properties {
		if name == "metadata" {
			continue
		}
		if field.Description == "" {
			paths = append(paths, path+"."+name)
		}
		paths = append(paths, field.undocumented(path+"."+name)...)
	}
	return paths
}

func TestEachCRDIsDocumentedAndFitsAClientSideApply(t *testing.T) {
	files, _ := Files.ReadDir(".")
	if len(files) == 0 {
		t.Fatal("there are no CRDs")
	}
	for _, file := range files {
		data, _ := Files.ReadFile(file.Name())
		compact, err := yaml.YAMLToJSON(data)
		var definition struct {
			Spec struct {
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schemaNode }
				}
			}
		}
		if err := errors.Join(err, json.Unmarshal(compact, &definition)); err != nil {
			t.Fatal(err)
		}
		if len(compact) >= 200_000 {
			t.Errorf("%s has %d bytes", file.Name(), len(compact))
		}
		if missing := definition.Spec.Versions[0].Schema.OpenAPIV3Schema.undocumented(""); len(missing) > 0 {
			t.Errorf("%s does not describe %v", file.Name(), missing)
		}
	}
}
