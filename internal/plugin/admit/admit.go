// Package admit prunes, defaults and validates a custom resource as the API server would. It uses the API server's
// own code, and needs no cluster.
package admit

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/crd"
)

// Problem is one reason to refuse an object.
type Problem struct {
	Field   string `json:"field"`
	Message string `json:"message"`
	// Unknown marks a field that the API server would drop, unless asked to be strict.
	Unknown bool `json:"-"`
	// DependsOnStatus marks a rule that reads the status of the stored object.
	DependsOnStatus bool `json:"-"`
}

func (p Problem) String() string { return strings.TrimPrefix(p.Field+": "+p.Message, ": ") }

// Schema admits the objects of one version of a CRD.
type Schema struct {
	Namespaced bool
	structural *structuralschema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
	// onStatus holds the messages of the rules that read the stored object's status.
	onStatus []string
}

// Compile prepares one version of a CRD.
func Compile(
	definition *apiextensionsv1.CustomResourceDefinition, version apiextensionsv1.CustomResourceDefinitionVersion,
) (*Schema, error) {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return nil, fmt.Errorf("version %s of %s has no schema", version.Name, definition.Name)
	}
	s := &Schema{Namespaced: definition.Spec.Scope == apiextensionsv1.NamespaceScoped}
	external := version.Schema.OpenAPIV3Schema
	internal := &apiextensions.JSONSchemaProps{}
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, internal, nil)
	if err == nil {
		s.structural, err = structuralschema.NewStructural(internal)
	}
	if err == nil {
		s.values, _, err = validation.NewSchemaValidator(internal)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema of %s %s: %w", definition.Name, version.Name, err)
	}
	for _, rule := range external.XValidations {
		if strings.Contains(rule.Rule, "oldSelf.?status") {
			s.onStatus = append(s.onStatus, rule.Message)
		}
	}
	s.rules = cel.NewValidator(s.structural, true, celconfig.PerCallLimit)
	return s, nil
}

// Accepts returns the check of a value against a part of a schema, without its CEL rules.
func Accepts(external apiextensionsv1.JSONSchemaProps) func(value any) bool {
	var validator validation.SchemaValidator
	internal := &apiextensions.JSONSchemaProps{}
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, internal, nil)
	if err == nil {
		validator, _, err = validation.NewSchemaValidator(internal)
	}
	return func(value any) bool { return err == nil && validator.Validate(value).IsValid() }
}

// Own returns the schemas of the operator's kinds.
func Own() (map[schema.GroupVersionKind]*Schema, error) {
	schemas := map[schema.GroupVersionKind]*Schema{}
	files, _ := fs.Glob(crd.Files, "*.yaml")
	for _, file := range files {
		data, _ := crd.Files.ReadFile(file)
		var definition apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &definition); err != nil {
			return nil, err
		}
		for _, version := range definition.Spec.Versions {
			compiled, err := Compile(&definition, version)
			if err != nil {
				return nil, err
			}
			kind := schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind}
			schemas[kind.WithVersion(version.Name)] = compiled
		}
	}
	return schemas, nil
}

// Admit prunes and defaults an object in place, and returns what is wrong with it. old is the object
// that it replaces, or nil.
func (s *Schema) Admit(ctx context.Context, object, old *unstructured.Unstructured) []Problem {
	return s.admit(ctx, object, old, true)
}

// AdmitStored is Admit for an object that exists. It turns validation ratcheting off, so it also reports the
// invalid values that the API server tolerates for as long as their field does not change.
func (s *Schema) AdmitStored(ctx context.Context, object *unstructured.Unstructured) []Problem {
	return s.admit(ctx, object, object, false)
}

func (s *Schema) admit(ctx context.Context, object, old *unstructured.Unstructured, ratchet bool) []Problem {
	content := object.Object
	metaOptions := objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true}
	metadata, _, unknown, err := objectmeta.GetObjectMetaWithOptions(content, metaOptions)
	if err != nil {
		return []Problem{{Field: "metadata", Message: err.Error()}}
	}
	if metadata == nil {
		return []Problem{{Field: "metadata.name", Message: "Required value"}}
	}
	pruneOptions := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	pruned := pruning.PruneWithOptions(content, s.structural, true, pruneOptions)
	unknown = append(unknown, pruned...)
	defaulting.PruneNonNullableNullsWithoutDefaults(content, s.structural)
	defaulting.Default(content, s.structural)

	var problems []Problem
	for _, path := range unknown {
		problems = append(problems, Problem{Field: path, Message: "unknown field", Unknown: true})
	}
	metadataPath := field.NewPath("metadata")
	errs := apivalidation.ValidateObjectMeta(metadata, s.Namespaced, apivalidation.NameIsDNSSubdomain, metadataPath)
	errs = append(errs, s.validate(ctx, content, old, ratchet)...)
	for _, err := range errs {
		if err.Type == field.ErrorTypeInvalid && !isScalar(err.BadValue) {
			err.BadValue = field.OmitValueType{}
		}
		problems = append(problems, Problem{
			Field: strings.TrimPrefix(err.Field, "<nil>"), Message: err.ErrorBody(),
			DependsOnStatus: slices.Contains(s.onStatus, err.Detail),
		})
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return strings.Compare(a.Field, b.Field) })
	return problems
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return value != "object"
}

func (s *Schema) validate(
	ctx context.Context, content map[string]any, old *unstructured.Unstructured, ratchet bool,
) field.ErrorList {
	var (
		errs    field.ErrorList
		before  any
		options []cel.Option
	)
	if old != nil {
		before = old.Object
	}
	if old != nil && ratchet {
		unchanged := common.NewCorrelatedObject(content, before, &model.Structural{Structural: s.structural})
		ratcheting := validation.WithRatcheting(unchanged)
		errs = validation.ValidateCustomResourceUpdate(nil, content, before, s.values, ratcheting)
		options = append(options, cel.WithRatcheting(unchanged))
	} else {
		errs = validation.ValidateCustomResource(nil, content, s.values)
	}
	// CEL rules assume that required fields are present and have the right type, so they cannot run otherwise.
	isMalformed := slices.ContainsFunc(errs, func(err *field.Error) bool {
		return err.Type == field.ErrorTypeTypeInvalid || err.Type == field.ErrorTypeRequired
	})
	if isMalformed {
		return errs
	}
	ruleErrs, _ := s.rules.Validate(ctx, nil, s.structural, content, before, celconfig.RuntimeCELCostBudget, options...)
	listErrs := listtype.ValidateListSetsAndMaps(nil, s.structural, content)
	return slices.Concat(errs, listErrs, ruleErrs)
}
