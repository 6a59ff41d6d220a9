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

// classed are the keywords that have a rule here, or that only document. A change of any other is risky.
var classed = []string{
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
	if was, is := typeOf(before), typeOf(after); was != is {
		widens := is == "any" || (was == "integer" && is == "number") || (is == "int-or-string" && (was == "integer" || was == "string"))
		if !widens {
			d.note(Breaking, "the type changes from %s to %s", was, is)
			return
		}
		d.note(Risky, "the type widens from %s to %s, which older clients may not read", was, is)
	}
	d.values(before, after)
	d.bounds(before, after)
	d.merging(before, after)
	d.rules(before.XValidations, after.XValidations)
	if keeps := ptr.Deref(after.XPreserveUnknownFields, false); keeps != ptr.Deref(before.XPreserveUnknownFields, false) {
		d.pruning(keeps)
	}
	for field, value := range reflect.ValueOf(before).Fields() {
		keyword, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !slices.Contains(classed, keyword) && !equality.Semantic.DeepEqual(value.Interface(), reflect.ValueOf(after).FieldByIndex(field.Index).Interface()) {
			d.note(Risky, "%s changes", keyword)
		}
	}
	d.fields(before, after)
	d.elements(before, after)
}

func typeOf(s schema) string {
	if s.XIntOrString {
		return "int-or-string"
	}
	return cmp.Or(s.Type, "any")
}

func (d differ) pruning(keepsUnknown bool) {
	if keepsUnknown {
		d.note(Risky, "unknown fields are now kept, so a mistyped one goes unnoticed")
	} else {
		d.note(Breaking, "unknown fields are now pruned, from stored objects too")
	}
}

func (d differ) values(before, after schema) {
	if before.Nullable && !after.Nullable {
		d.note(Risky, "null is now dropped, and refused within a list")
	} else if after.Nullable && !before.Nullable {
		d.note(Safe, "null is now allowed")
	}
	switch was, is := texts(before.Enum...), texts(after.Enum...); {
	case len(was) == 0 && len(is) > 0:
		d.note(Breaking, "only %s are now allowed", strings.Join(is, ", "))
	case len(is) == 0 && len(was) > 0:
		d.note(Safe, "any value is now allowed")
	default:
		d.set("value", was, is, Safe, Breaking)
	}
	d.constraint("pattern", before.Pattern, after.Pattern, Breaking)
	// The API server ignores the formats that it does not know.
	d.constraint("format", before.Format, after.Format, Risky)

	defaultOf := func(s schema) string { return texts(ptr.Deref(s.Default, apiextensionsv1.JSON{}))[0] }
	if was, is := defaultOf(before), defaultOf(after); was != is {
		d.note(Risky, "the default changes from %s to %s", cmp.Or(was, "none"), cmp.Or(is, "none"))
	}
}

// texts spells equal values equally.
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
		d.note(Safe, "the %s is removed", keyword)
	case before == "":
		d.note(added, "the %s %s is added", keyword, after)
	default:
		d.note(Risky, "the %s changes from %s to %s", keyword, before, after)
	}
}

func (d differ) bounds(before, after schema) {
	const lower, upper = 1, -1
	bound(d, "minimum", lower, before.Minimum, after.Minimum)
	bound(d, "maximum", upper, before.Maximum, after.Maximum)
	// No count is below zero.
	count := func(least *int64) *int64 { return cmp.Or(least, new(int64(0))) }
	bound(d, "minLength", lower, count(before.MinLength), count(after.MinLength))
	bound(d, "maxLength", upper, before.MaxLength, after.MaxLength)
	bound(d, "minItems", lower, count(before.MinItems), count(after.MinItems))
	bound(d, "maxItems", upper, before.MaxItems, after.MaxItems)
	bound(d, "minProperties", lower, count(before.MinProperties), count(after.MinProperties))
	bound(d, "maxProperties", upper, before.MaxProperties, after.MaxProperties)
	exclusive := func(keyword string, was, is bool) {
		if is && !was {
			d.note(Breaking, "the %s itself is no longer allowed", keyword)
		} else if was && !is {
			d.note(Safe, "the %s itself is now allowed", keyword)
		}
	}
	exclusive("minimum", before.ExclusiveMinimum, after.ExclusiveMinimum)
	exclusive("maximum", before.ExclusiveMaximum, after.ExclusiveMaximum)
}

// bound compares a limit. tighter is the direction in which it admits less.
func bound[N int64 | float64](d differ, keyword string, tighter int, before, after *N) {
	switch {
	case ptr.Equal(before, after):
	case after == nil:
		d.note(Safe, "the %s is removed", keyword)
	case before == nil:
		d.note(Breaking, "a %s of %v is added", keyword, *after)
	case cmp.Compare(*after, *before) == tighter:
		d.note(Breaking, "the %s tightens from %v to %v", keyword, *before, *after)
	default:
		d.note(Safe, "the %s loosens from %v to %v", keyword, *before, *after)
	}
}

func (d differ) merging(before, after schema) {
	listType := func(s schema) string {
		if len(s.XListMapKeys) > 0 {
			return "map by " + strings.Join(slices.Sorted(slices.Values(s.XListMapKeys)), " and ")
		}
		return ptr.Deref(s.XListType, "atomic")
	}
	switch was, is := listType(before), listType(after); {
	case was == is:
	case is == "atomic":
		d.note(Risky, "the list type changes from %s to atomic, so an apply replaces the items of other managers", was)
	default:
		d.note(Breaking, "the list type changes from %s to %s, which refuses repeats", was, is)
	}
	if was, is := ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular"); was != is {
		d.note(Risky, "the map type changes from %s to %s, and with it how applies merge", was, is)
	}
}

func (d differ) rules(before, after apiextensionsv1.ValidationRules) {
	spelled := func(rules apiextensionsv1.ValidationRules) (all []string) {
		for _, rule := range rules {
			text := strings.TrimSpace(rule.Rule)
			if ptr.Deref(rule.OptionalOldSelf, false) {
				text += " (with optionalOldSelf)"
			}
			all = append(all, text)
		}
		return all
	}
	for _, rule := range without(spelled(after), spelled(before)) {
		d.note(Risky, "adds the rule %s", rule)
	}
	for _, rule := range without(spelled(before), spelled(after)) {
		d.note(Safe, "removes the rule %s", rule)
	}
}

func (d differ) fields(before, after schema) {
	for _, name := range keysOfBoth(before.Properties, after.Properties) {
		field := d.at("." + name)
		was, existed := before.Properties[name]
		is, exists := after.Properties[name]
		switch {
		case slices.Contains([]string{"apiVersion", "kind", "metadata", "metadata.name", "metadata.generateName"}, field.place.Field):
			// They exist, whether or not the schema says so.
			field.schema(untyped(was), untyped(is))
		case !exists && ptr.Deref(after.XPreserveUnknownFields, false):
			field.note(Risky, "the field is no longer described, but is kept")
		case !exists:
			field.note(Breaking, "the field is removed, from stored objects too")
		case existed:
			field.schema(was, is)
		case ptr.Deref(before.XPreserveUnknownFields, false) || before.AdditionalProperties != nil:
			field.note(Risky, "the field is new, and stored objects may have it in another shape")
		case is.Default != nil:
			field.note(Risky, "the field is new, and stored objects get its default %s", texts(*is.Default)[0])
		default:
			field.note(Safe, "the field is new")
		}
	}
	for _, name := range without(after.Required, before.Required) {
		if after.Properties[name].Default != nil {
			d.at("."+name).note(Risky, "the field is now required, and its default fills it")
		} else {
			d.at("."+name).note(Breaking, "the field is now required")
		}
	}
	for _, name := range without(before.Required, after.Required) {
		if _, exists := after.Properties[name]; exists {
			d.at("."+name).note(Safe, "the field is now optional")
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
		d.note(Risky, "items changes")
	}
	switch was, is := before.AdditionalProperties, after.AdditionalProperties; {
	case was != nil && is != nil && was.Schema != nil && is.Schema != nil:
		d.at(".*").schema(*was.Schema, *is.Schema)
	case was != nil && was.Allows && (is == nil || !is.Allows) && !ptr.Deref(after.XPreserveUnknownFields, false):
		d.note(Breaking, "the map's entries are removed, from stored objects too")
	case !equality.Semantic.DeepEqual(was, is):
		d.note(Risky, "additionalProperties changes")
	}
}
