package crddiff

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

type schema = apiextensionsv1.JSONSchemaProps

// knownKeywords are the schema keywords that have a rule, or that are only documentation. A change
// of any other keyword is risky.
var knownKeywords = []string{
	"description", "title", "example", "externalDocs",
	"type", "x-kubernetes-int-or-string", "format", "nullable", "enum", "pattern", "default", "required",
	"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum",
	"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties",
	"properties", "items", "additionalProperties", "x-kubernetes-preserve-unknown-fields",
	"x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type", "x-kubernetes-validations",
}

func (d differ) at(step string) differ {
	d.place.Field = strings.TrimPrefix(d.place.Field+step, ".")
	return d
}

// about is at, for a change that must not be folded with the same change of a field of another name.
func (d differ) about(name string) differ {
	d.place.fieldName = name
	return d.at("." + name)
}

func (d differ) schema(before, after schema) {
	if equality.Semantic.DeepEqual(before, after) {
		return
	}
	d.keepsAllValues = acceptsAllOf(before, after)
	switch was, is := typeOf(before), typeOf(after); {
	case was == is:
	case widens(was, is):
		d.report(Risky, "the type widens from %s to %s, which older clients may not read", was, is)
	case d.keepsAllValues:
		d.report(Risky, "the type changes from %s to %s, which refuses no value that was valid", was, is)
	default:
		d.report(Breaking, "the type changes from %s to %s", was, is)
		return
	}
	d.values(before, after)
	d.merging(before, after)
	d.rules(before.XValidations, after.XValidations)
	hasFields := slices.Contains([]string{"object", "array", "any"}, typeOf(before))
	if hasFields && keepsUnknownFields(before) != keepsUnknownFields(after) {
		d.pruning(keepsUnknownFields(after))
	}
	d.otherKeywords(before, after)
	d.fields(before, after)
	d.elements(before, after)
}

// widens reports whether every value of the old type is also valid in the new, different type.
func widens(was, is string) bool {
	switch is {
	case "any":
		return true
	case "number":
		return was == "integer"
	case "int-or-string":
		return was == "integer" || was == "string"
	}
	return false
}

func keepsUnknownFields(s schema) bool { return ptr.Deref(s.XPreserveUnknownFields, false) }

// otherKeywords reports the changes of keywords that have no rule.
func (d differ) otherKeywords(before, after schema) {
	for field, was := range reflect.ValueOf(before).Fields() {
		keyword, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if slices.Contains(knownKeywords, keyword) {
			continue
		}
		is := reflect.ValueOf(after).FieldByIndex(field.Index)
		if !equality.Semantic.DeepEqual(was.Interface(), is.Interface()) {
			d.report(Risky, "%s changes", keyword)
		}
	}
}

func typeOf(s schema) string {
	if s.XIntOrString {
		return "int-or-string"
	}
	return cmp.Or(s.Type, "any")
}

func (d differ) pruning(keepsUnknown bool) {
	if keepsUnknown {
		d.report(Risky, "unknown fields are now kept, so a mistyped one goes unnoticed")
	} else {
		d.report(Breaking, "unknown fields are now pruned, from stored objects too")
	}
}

func (d differ) merging(before, after schema) {
	listType := func(s schema) string {
		if len(s.XListMapKeys) > 0 {
			return "map by " + strings.Join(slices.Sorted(slices.Values(s.XListMapKeys)), " and ")
		}
		return ptr.Deref(s.XListType, "atomic")
	}
	was, is := listType(before), listType(after)
	// Items that differ in some keys also differ in more.
	hasMoreKeys := len(before.XListMapKeys) > 0 && len(without(before.XListMapKeys, after.XListMapKeys)) == 0
	switch {
	case was == is:
	case is == "atomic":
		d.report(Risky, "the list type changes from %s to atomic, so an apply replaces the items of other managers", was)
	case ptr.Deref(before.MaxItems, 2) < 2, hasMoreKeys:
		d.report(Risky, "the list type changes from %s to %s, and with it how applies merge", was, is)
	default:
		d.report(Breaking, "the list type changes from %s to %s, which refuses repeats", was, is)
	}
	oldMapType, newMapType := ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular")
	if oldMapType != newMapType {
		d.report(Risky, "the map type changes from %s to %s, and with it how applies merge", oldMapType, newMapType)
	}
}

func (d differ) rules(before, after apiextensionsv1.ValidationRules) {
	ruleTexts := func(rules apiextensionsv1.ValidationRules) (all []string) {
		for _, rule := range rules {
			text := strings.TrimSpace(rule.Rule)
			if ptr.Deref(rule.OptionalOldSelf, false) {
				text += " (with optionalOldSelf)"
			}
			all = append(all, text)
		}
		return all
	}
	for _, rule := range without(ruleTexts(after), ruleTexts(before)) {
		d.report(Risky, "adds the rule %s", rule)
	}
	for _, rule := range without(ruleTexts(before), ruleTexts(after)) {
		d.report(Safe, "removes the rule %s", rule)
	}
}

// implicitFields exist in every object, whether or not its schema lists them.
var implicitFields = []string{"apiVersion", "kind", "metadata", "metadata.name", "metadata.generateName"}

func (d differ) fields(before, after schema) {
	for _, name := range keysOfBoth(before.Properties, after.Properties) {
		field := d.at("." + name)
		was, existed := before.Properties[name]
		is, exists := after.Properties[name]
		switch {
		case slices.Contains(implicitFields, field.place.Field):
			field.schema(untyped(was), untyped(is))
		case !exists && after.AdditionalProperties != nil && after.AdditionalProperties.Schema != nil:
			field.schema(was, *after.AdditionalProperties.Schema)
		case !exists && keepsUnknownFields(after):
			field.report(Risky, "the field is no longer described, but is kept")
		case !exists:
			d.about(name).report(Breaking, "the field is removed, from stored objects too")
		case existed:
			field.schema(was, is)
		case keepsUnknownFields(before) || before.AdditionalProperties != nil:
			field.report(Risky, "the field is new, and stored objects may have it in another shape")
		case is.Default != nil:
			field.report(Risky, "the field is new, and stored objects get its default %s", texts(*is.Default)[0])
		default:
			field.report(Safe, "the field is new")
		}
	}
	for _, name := range without(after.Required, before.Required) {
		if after.Properties[name].Default != nil {
			d.at("."+name).report(Risky, "the field is now required, and its default fills it")
		} else {
			d.about(name).report(Breaking, "the field is now required")
		}
	}
	for _, name := range without(before.Required, after.Required) {
		_, exists := after.Properties[name]
		if exists {
			d.at("."+name).report(Safe, "the field is now optional")
		}
	}
}

func untyped(s schema) schema {
	s.Type = ""
	return s
}

func (d differ) elements(before, after schema) {
	if before.Items != nil && after.Items != nil && before.Items.Schema != nil && after.Items.Schema != nil {
		d.at("[]").schema(*before.Items.Schema, *after.Items.Schema)
	} else if !equality.Semantic.DeepEqual(before.Items, after.Items) {
		d.report(Risky, "items changes")
	}
	was, is := before.AdditionalProperties, after.AdditionalProperties
	allowedEntries := was != nil && was.Allows
	allowsEntries := is != nil && is.Allows
	switch {
	case was != nil && is != nil && was.Schema != nil && is.Schema != nil:
		d.at(".*").schema(*was.Schema, *is.Schema)
	case allowedEntries && !allowsEntries && !keepsUnknownFields(after):
		d.report(Breaking, "the map's entries are removed, from stored objects too")
	case !equality.Semantic.DeepEqual(was, is):
		d.report(Risky, "additionalProperties changes")
	}
}
