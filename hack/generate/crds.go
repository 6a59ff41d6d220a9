package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// borrowed are the fields whose types are Kubernetes' own, and large.
var borrowed = []string{
	"affinity", "env", "extraVolumes", "extraVolumeMounts", "lifecycle", "sidecars", "topologySpreadConstraints",
}

// definition is a CRD without the status that its Go type would add.
type definition struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta                            `json:"metadata"`
	Spec            apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

func crds(raw string, out files) error {
	// A threshold is a number such as 0.5, which controller-gen counts among the dangerous types.
	const generator = "crd:generateEmbeddedObjectMeta=true,allowDangerousTypes=true"
	_, err := controllerGen(generator, "paths=./api/...", "output:crd:dir="+raw)
	if err != nil {
		return err
	}
	paths, err := filepath.Glob(filepath.Join(raw, "*restate.dev_*.yaml"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var crd definition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			return err
		}
		crd.Metadata.Annotations = map[string]string{
			// Deleting a CRD deletes all its objects.
			"argocd.argoproj.io/sync-options":   "ServerSideApply=true,Prune=false,Delete=false",
			"kustomize.toolkit.fluxcd.io/prune": "disabled",
			// Kubernetes' own descriptions hold text that Flux would take for variables.
			"kustomize.toolkit.fluxcd.io/substitute": "disabled",
		}
		for _, version := range crd.Spec.Versions {
			tidy(version.Schema.OpenAPIV3Schema, false)
		}
		plain, plainErr := documents(crd)
		crd.Metadata.Annotations["helm.sh/resource-policy"] = "keep"
		kept, keptErr := documents(crd)
		if err := errors.Join(plainErr, keptErr); err != nil {
			return err
		}
		file := crd.Spec.Names.Plural + ".yaml"
		out[filepath.Join("crd", file)] = plain
		out[filepath.Join("kustomize/crds", file)] = plain
		// Helm would read {{ in a description as the start of a template action.
		escaped := bytes.ReplaceAll(kept, []byte("{{"), []byte(`{{"{{"}}`))
		out[filepath.Join("charts/restate-operator-crds/templates", file)] = escaped
	}
	return nil
}

// tidy shortens the descriptions within borrowed types, so that a CRD fits in the annotation of a
// client-side apply. It also drops their defaults, which would show as drift from Git, and the list
// keys that rely on them.
func tidy(schema *apiextensionsv1.JSONSchemaProps, inBorrowed bool) {
	if inBorrowed {
		text := strings.Join(strings.Fields(schema.Description), " ")
		if first, _, more := strings.Cut(text, ". "); more {
			text = first + "."
		}
		schema.Description, schema.Default, schema.XListType, schema.XListMapKeys = text, nil, nil, nil
	}
	for name, field := range schema.Properties {
		if inBorrowed && name == "metadata" {
			// Manifests that were exported from a cluster have more here than labels and annotations.
			field.XPreserveUnknownFields = new(true)
		}
		if !inBorrowed && slices.Contains(borrowed, name) {
			own := field
			tidy(&field, true)
			field.Description, field.XListType, field.XListMapKeys = own.Description, own.XListType, own.XListMapKeys
		} else {
			tidy(&field, inBorrowed)
		}
		schema.Properties[name] = field
	}
	if schema.Items != nil {
		tidy(schema.Items.Schema, inBorrowed)
	}
}
