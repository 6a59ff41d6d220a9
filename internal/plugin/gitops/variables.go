package gitops

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

type postBuild struct {
	Substitute     map[string]string `json:"substitute"`
	SubstituteFrom []reference       `json:"substituteFrom"`
	Strategy       string            `json:"substituteStrategy"`
}

// variables are those of one Flux Kustomization.
type variables struct {
	values map[string]string
	// isIncomplete is true if a ConfigMap or a Secret is not in the repository, so that a default may not apply.
	isIncomplete bool
	// isOff is true if Flux leaves the objects as they are, which it does if there is no variable at all.
	isOff bool
	// keepsOthers leaves alone an object that uses none of the values.
	keepsOthers bool
}

func (f follower) variablesOf(e *entry, spec *postBuild) variables {
	if spec == nil {
		return variables{isOff: true}
	}
	v := variables{values: map[string]string{}}
	maps.Copy(v.values, f.options.Variables)
	for _, from := range spec.SubstituteFrom {
		from.Namespace = ""
		object, exists := f.lookUp(e.applier, from)
		if exists {
			v.set(dataOf(object), f.options.Variables)
		} else {
			v.isIncomplete, e.follows = true, append(e.follows, from.String())
		}
	}
	v.set(spec.Substitute, f.options.Variables)
	v.isOff = len(v.values) == 0 && !v.isIncomplete && spec.Strategy != "Always"
	e.settings = append(e.settings, jsonOf(v.values))
	return v
}

// set takes values, except where one cannot be read and the user has supplied it.
func (v variables) set(values, supplied map[string]string) {
	for name, value := range values {
		if _, isSupplied := supplied[name]; !isSupplied || !opaque.MatchString(value) {
			v.values[name] = strings.ReplaceAll(value, "\n", "")
		}
	}
}

// dataOf returns the entries of a ConfigMap or a Secret. An encrypted one stays as it is.
func dataOf(object manifest.Document) map[string]string {
	all := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		entries, _, _ := unstructured.NestedMap(object.Object, field)
		for key, value := range entries {
			all[key] = fmt.Sprint(value)
			decoded, err := base64.StdEncoding.DecodeString(all[key])
			if err == nil && object.GetKind() == "Secret" && field == "data" {
				all[key] = string(decoded)
			}
		}
	}
	return all
}

func (v variables) substituteAll(e *entry) error {
	for i := range e.objects {
		if err := v.substitute(&e.objects[i]); err != nil {
			return e.objects[i].Errorf("", "substituting its variables: %v", err)
		}
	}
	return nil
}

// substitute does what Flux does, but puts a mark in place of a variable that has no value.
func (v variables) substitute(object *manifest.Document) error {
	const key = fluxGroup + "/substitute"
	isDisabled := object.GetLabels()[key] == fluxkustomize.DisabledValue ||
		object.GetAnnotations()[key] == fluxkustomize.DisabledValue
	if v.isOff || isDisabled || !strings.Contains(jsonOf(object.Object), "$") {
		return nil
	}
	template, err := yaml.Marshal(object.Object)
	if err != nil {
		return err
	}
	unset := map[string]string{}
	for {
		var missing string
		usesValue := false
		output, err := envsubst.Eval(string(template), func(name string) (string, bool) {
			value, isSet := v.values[name]
			usesValue = usesValue || isSet
			if !isSet {
				missing = name
				value, isSet = unset[name]
				object.Origin.IsInexact = object.Origin.IsInexact || isSet || v.isIncomplete
			}
			return value, isSet
		})
		// The evaluation stops at the first variable that has neither a value nor a default.
		if err != nil && missing != "" && unset[missing] == "" {
			unset[missing] = unsetMark(missing)
			continue
		}
		if v.keepsOthers && !usesValue {
			object.Origin.IsInexact = false
			return nil
		}
		if err != nil {
			return err
		}
		substituted, err := manifest.Parse("the result", []byte(output))
		if len(substituted) == 1 {
			object.Unstructured = substituted[0].Unstructured
		}
		return err
	}
}
