package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// KatalogKind is the kind of Orkestra's configuration.
const KatalogKind = "Katalog"

// Converter turns a Katalog into RemoteOperators.
type Converter struct {
	// Namespace is the namespace of the RemoteOperators' ServiceAccounts.
	Namespace string
	// Target reads the kind from an entry's crdFile, and Rules reads the admission rules from an included file.
	Target func(file string) (v1alpha1.Target, error)
	Rules  func(file string) ([]any, error)

	Warnings []string
	// Problems name fields by their paths in the Katalog.
	Problems Problems
}

// entryKeys says where the keys of an entry in the old layout have moved.
var entryKeys = map[string]string{
	"validation": "admission.validation",
	"mutation":   "admission.mutation",
	"conversion": "admission.conversion",
	"webhooks":   "admission.webhooks",
}

// Convert returns a RemoteOperator per entry.
func (c *Converter) Convert(katalog *unstructured.Unstructured) (operators []*v1alpha1.RemoteOperator) {
	spec, _ := katalog.Object["spec"].(map[string]any)
	entries, _ := spec["crds"].(map[string]any)
	if len(entries) == 0 {
		c.Problems.add("spec.crds", errors.New("it must be a map with at least one entry"))
	}
	c.refuseOthers("", katalog.Object, "apiVersion", "kind", "metadata", "spec", "notes")
	c.refuseOthers("spec.", spec, "crds", "notes")
	notes := katalog.Object["notes"]
	if notes == nil {
		notes = spec["notes"]
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry, _ := entries[name].(map[string]any)
		operator := c.entry("spec.crds."+name, entry, notes)
		operator.Name = strings.ToLower(name)
		operator.Spec.ServiceAccount = v1alpha1.ServiceAccountReference{
			Namespace: c.Namespace,
			Name:      "remote-" + operator.Name,
		}
		operator.Spec.ManagedBy = katalog.GetName()
		if operator.Spec.Target.Kind == "" {
			continue
		}
		parsed, problems := Parse(operator)
		for _, problem := range problems {
			c.Problems.add("spec.crds."+name+strings.TrimPrefix(problem.Field, "spec"), errors.New(problem.Message))
		}
		if parsed != nil {
			c.warn("spec.crds."+name, parsed.Warnings...)
			operators = append(operators, operator)
		}
	}
	return operators
}

func (c *Converter) warn(path string, warnings ...string) {
	for _, warning := range warnings {
		c.Warnings = append(c.Warnings, path+": "+warning)
	}
}

func (c *Converter) refuseOthers(prefix string, fields map[string]any, known ...string) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, key) {
			c.Problems.add(prefix+key, errUnsupported)
		}
	}
}

func (c *Converter) entry(path string, entry map[string]any, notes any) *v1alpha1.RemoteOperator {
	box, _ := entry["operatorBox"].(map[string]any)
	c.warn(path, unflatten(entry, entryKeys)...)
	c.warn(path+".operatorBox", unflatten(box, flatKeys)...)
	c.refuseOthers(path+".", entry,
		"crdFile", "apiTypes", "crFiles", "setup", "description", "operatorBox", "admission")
	for _, key := range []string{"crFiles", "setup"} {
		if entry[key] != nil {
			c.warn(path, key+" is left out. Apply those manifests with your other ones")
		}
	}
	for _, block := range []string{"validation", "mutation"} {
		rules, _ := lookup(entry, "admission."+block).(map[string]any)
		if rules["include"] != nil {
			included, err := c.Rules(text(rules["include"]))
			c.Problems.add(path+".admission."+block+".include", err)
			own, _ := rules["rules"].([]any)
			rules["rules"] = append(included, own...)
			delete(rules, "include")
		}
	}
	respellOn(box)

	raw := func(value any) *runtime.RawExtension {
		data, err := json.Marshal(value)
		c.Problems.add(path, err)
		return choose(value != nil, &runtime.RawExtension{Raw: data}, nil)
	}
	return &v1alpha1.RemoteOperator{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.RemoteKind},
		Spec: v1alpha1.RemoteOperatorSpec{
			Target:      c.target(path, entry),
			OperatorBox: *raw(choose(box != nil, box, map[string]any{})),
			Admission:   raw(entry["admission"]),
			Notes:       raw(notes),
		},
	}
}

func (c *Converter) target(path string, entry map[string]any) v1alpha1.Target {
	field := func(name string) string { return text(lookup(entry, "apiTypes."+name)) }
	if field("kind") != "" {
		apiVersion := field("group") + "/" + cmp.Or(field("version"), "v1")
		return v1alpha1.Target{APIVersion: apiVersion, Kind: field("kind"), Plural: field("plural")}
	}
	if entry["crdFile"] == nil {
		c.Problems.add(path, errors.New("it needs a crdFile"))
		return v1alpha1.Target{}
	}
	target, err := c.Target(text(entry["crdFile"]))
	if err != nil {
		c.Problems.add(path+".crdFile", fmt.Errorf("its CRD: %w", err))
	}
	return target
}

// respellOn renames the key "true" back to "on". YAML 1.1 reads an unquoted on as a boolean.
func respellOn(box map[string]any) {
	events, _ := lookup(box, "emit.events").(map[string]any)
	watches, _ := lookup(box, "observe.watch").([]any)
	for _, item := range slices.AppendSeq(slices.Clone(watches), maps.Values(events)) {
		fields, _ := item.(map[string]any)
		unflatten(fields, map[string]string{"true": "on"})
	}
}
