package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/crd"
)

type schema = map[string]any

// writeSchemas writes a JSON schema per kind, at schemas/GROUP/KIND_VERSION.json as kubeconform expects.
func (r *release) writeSchemas() error {
	names, err := fs.Glob(crd.Files, "*.yaml")
	if err != nil {
		return err
	}
	for _, name := range names {
		var definition struct {
			Spec struct {
				Group    string
				Names    struct{ Kind, Singular string }
				Versions []struct {
					Name   string
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		data, err := crd.Files.ReadFile(name)
		if err := errors.Join(err, yaml.Unmarshal(data, &definition)); err != nil {
			return err
		}
		spec := definition.Spec
		for _, version := range spec.Versions {
			root := version.Schema.OpenAPIV3Schema
			toJSONSchema(root)
			root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", spec.Names.Kind
			fields := root["properties"].(schema)
			fields["apiVersion"].(schema)["enum"] = []string{spec.Group + "/" + version.Name}
			fields["kind"].(schema)["enum"] = []string{spec.Names.Kind}

			path := r.file(filepath.Join("schemas", spec.Group, spec.Names.Singular+"_"+version.Name+".json"))
			text, err := json.MarshalIndent(root, "", "  ")
			if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644)); err != nil {
				return err
			}
		}
	}
	return nil
}

// toJSONSchema rewrites Kubernetes' extensions of OpenAPI as plain JSON Schema, in place. The result refuses
// unknown fields, as kubectl does.
func toJSONSchema(node schema) {
	fields, _ := node["properties"].(schema)
	if fields != nil && node["x-kubernetes-preserve-unknown-fields"] == nil {
		node["additionalProperties"] = false
	}
	if node["nullable"] == true && node["type"] != nil {
		node["type"] = []any{node["type"], "null"}
	}
	maps.DeleteFunc(node, func(key string, _ any) bool {
		return key == "nullable" || strings.HasPrefix(key, "x-kubernetes-")
	})
	for _, field := range fields {
		toJSONSchema(field.(schema))
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if child, ok := node[key].(schema); ok {
			toJSONSchema(child)
		}
	}
}
