package crddiff

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

type schema = apiextensionsv1.JSONSchemaProps

// knownKeywords are the schema keywords that have a rule in this file, or that are only documentation. A change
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

func (d differ) schema(before, after schema) {
	was, is := typeOf(before), typeOf(after)
	if was != is {
		if !widens(was, is) {
			d.report(Breaking, "the type changes from %s to %s", was, is)
			return
		}
		d.report(Risky, "the type widens from %s to %s, which older clients may not read", was, is)
	}
	d.values(before, after)
	d.bounds(before, after)
	d.merging(before, after)
	d.rules(before.XValidations, after.XValidations)
	if keepsUnknownFields(before) != keepsUnknownFields(after) {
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

func (d differ) values(before, after schema) {
	if before.Nullable && !after.Nullable {
		d.report(Risky, "null is now dropped, and refused within a list")
	} else if after.Nullable && !before.Nullable {
		d.report(Safe, "null is now allowed")
	}
	was, is := texts(before.Enum...), texts(after.Enum...)
	switch {
	case len(was) == 0 && len(is) > 0:
		d.report(Breaking, "only %s are now allowed", strings.Join(is, ", "))
	case len(is) == 0 && len(was) > 0:
		d.report(Safe, "any value is now allowed")
	default:
		d.set("value", was, is, Safe, Breaking)
	}
	d.constraint("pattern", before.Pattern, after.Pattern, Breaking)
	// A new format is only risky, because the API server ignores the formats that it does not know.
	d.constraint("format", before.Format, after.Format, Risky)

	defaultOf := func(s schema) string { return texts(ptr.Deref(s.Default, apiextensionsv1.JSON{}))[0] }
	oldDefault, newDefault := defaultOf(before), defaultOf(after)
	if oldDefault != newDefault {
		d.report(Risky, "the default changes from %s to %s", cmp.Or(oldDefault, "none"), cmp.Or(newDefault, "none"))
	}
}

// texts encodes JSON values in a canonical form, so that equal values give equal strings.
func texts(values ...apiextensionsv1.JSON) []string {
	all := make([]string, len(values))
	for i, value := range values {
		var decoded any
		if json.Unmarshal(value.Raw, &decoded) == nil {
			text, _ := json.Marshal(decoded) //nolint:errchkjson // It was decoded from JSON.
			all[i] = string(text)
		}
	}
	return all
}

func (d differ) constraint(keyword, before, after string, added Class) {
	switch {
	case before == after:
	case after == "":
		d.report(Safe, "the %s is removed", keyword)
	case before == "":
		d.report(added, "the %s %s is added", keyword, after)
	default:
		d.report(Risky, "the %s changes from %s to %s", keyword, before, after)
	}
}

func (d differ) bounds(before, after schema) {
	const lower, upper = 1, -1
	bound(d, "minimum", lower, before.Minimum, after.Minimum)
	bound(d, "maximum", upper, before.Maximum, after.Maximum)
	// A length or a count cannot be negative, so an absent minimum is the same as a minimum of zero.
	count := func(least *int64) *int64 { return cmp.Or(least, new(int64(0))) }
	bound(d, "minLength", lower, count(before.MinLength), count(after.MinLength))
	bound(d, "maxLength", upper, before.MaxLength, after.MaxLength)
	bound(d, "minItems", lower, count(before.MinItems), count(after.MinItems))
	bound(d, "maxItems", upper, before.MaxItems, after.MaxItems)
	bound(d, "minProperties", lower, count(before.MinProperties), count(after.MinProperties))
	bound(d, "maxProperties", upper, before.MaxProperties, after.MaxProperties)
	exclusive := func(keyword string, was, is bool) {
		if is && !was {
			d.report(Breaking, "the %s itself is no longer allowed", keyword)
		} else if was && !is {
			d.report(Safe, "the %s itself is now allowed", keyword)
		}
	}
	exclusive("minimum", before.ExclusiveMinimum, after.ExclusiveMinimum)
	exclusive("maximum", before.ExclusiveMaximum, after.ExclusiveMaximum)
}

// bound compares a minimum or a maximum. tighter is the direction in which it allows fewer values: 1 for up,
// and -1 for down.
func bound[N int64 | float64](d differ, keyword string, tighter int, before, after *N) {
	switch {
	case ptr.Equal(before, after):
	case after == nil:
		d.report(Safe, "the %s is removed", keyword)
	case before == nil:
		d.report(Breaking, "a %s of %v is added", keyword, *after)
	case cmp.Compare(*after, *before) == tighter:
		d.report(Breaking, "the %s tightens from %v to %v", keyword, *before, *after)
	default:
		d.report(Safe, "the %s loosens from %v to %v", keyword, *before, *after)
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
	switch {
	case was == is:
	case is == "atomic":
		d.report(Risky, "the list type changes from %s to atomic, so an apply replaces the items of other managers", was)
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
		case !exists && keepsUnknownFields(after):
			field.report(Risky, "the field is no longer described, but is kept")
		case !exists:
			field.report(Breaking, "the field is removed, from stored objects too")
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
			d.at("."+name).report(Breaking, "the field is now required")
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
