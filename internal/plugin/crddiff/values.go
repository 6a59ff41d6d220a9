package crddiff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/internal/plugin/admit"
)

// A constraint that is new or tighter is breaking only if it refuses a value that the old schema accepted.

// mostIntegers is the widest range whose integers are tried one by one.
const mostIntegers = 1000

// acceptsAllOf reports whether the old schema accepts only a few values, and the new one accepts each of them.
func acceptsAllOf(before, after schema) bool {
	var values []any
	least, most := lowerBound(before), upperBound(before)
	switch {
	case len(before.Enum) > 0:
		for _, member := range before.Enum {
			var value any
			_ = utiljson.Unmarshal(member.Raw, &value) // It was decoded from JSON. An empty one is null.
			values = append(values, value)
		}
	case before.Type == "boolean":
		values = []any{true, false}
	case before.Type == "integer" && most.value-least.value <= mostIntegers:
		for offset := range int64(most.value-least.value) + 1 {
			values = append(values, int64(least.value)+offset)
		}
	default:
		return false
	}
	was, is := admit.Accepts(before), admit.Accepts(after)
	return !slices.ContainsFunc(values, func(value any) bool { return was(value) && !is(value) })
}

// narrows reports a constraint that is new or tighter.
func (d differ) narrows(refusesOldValue bool, format string, args ...any) {
	if refusesOldValue && !d.keepsAllValues {
		d.report(Breaking, format, args...)
	} else {
		d.report(Safe, format+", which refuses no value that was valid", args...)
	}
}

func (d differ) values(before, after schema) {
	if before.Nullable && !after.Nullable {
		d.report(Risky, "null is now dropped, and refused within a list")
	} else if after.Nullable && !before.Nullable {
		d.report(Safe, "null is now allowed")
	}
	d.enum(texts(before.Enum...), texts(after.Enum...))
	d.pattern(before, after)
	d.format(before.Format, after.Format)
	d.numbers(before, after)
	d.lengths(before, after)
	d.counts(before, after)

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

func (d differ) enum(before, after []string) {
	switch {
	case len(before) == 0 && len(after) > 0:
		d.narrows(true, "only %s are now allowed", strings.Join(after, ", "))
	case len(after) == 0 && len(before) > 0:
		d.report(Safe, "the list of allowed values is removed")
	case d.keepsAllValues:
		d.set("value", before, after, Safe, Safe)
	default:
		d.set("value", before, after, Safe, Breaking)
	}
}

// describe says how a keyword changes. An empty value means that it is not set.
func describe(keyword, before, after string) string {
	switch {
	case after == "":
		return fmt.Sprintf("the %s is removed", keyword)
	case before == "":
		return fmt.Sprintf("the %s %s is added", keyword, after)
	}
	return fmt.Sprintf("the %s changes from %s to %s", keyword, before, after)
}

func (d differ) format(before, after string) {
	switch after {
	case before:
	case "":
		d.report(Safe, "the format is removed")
	default:
		// It is only risky, because the API server ignores the formats that it does not know.
		d.report(Risky, "%s", describe("format", before, after))
	}
}

// textsOf returns the search for any text that a schema's pattern and lengths allow.
func textsOf(s schema) textSearch {
	return textSearch{
		matching: s.Pattern, notMatching: matchesNothing,
		shortest: ptr.Deref(s.MinLength, 0), longest: ptr.Deref(s.MaxLength, math.MaxInt64),
	}
}

// refusedText looks for a text that the old schema accepts, among those that a search describes.
func refusedText(before schema, search textSearch) (string, finding) {
	if !slices.Contains([]string{"string", "int-or-string", "any"}, typeOf(before)) {
		return "", none
	}
	accepts := admit.Accepts(before)
	for _, member := range before.Enum {
		var text string
		if json.Unmarshal(member.Raw, &text) == nil && accepts(text) && search.describes(text) {
			return text, found
		}
	}
	if len(before.Enum) > 0 {
		return "", none
	}
	text, outcome := search.run()
	// The search knows nothing of formats, or of keywords such as anyOf.
	if outcome == found && !accepts(text) {
		return "", undecided
	}
	return text, outcome
}

func (d differ) pattern(before, after schema) {
	change := describe("pattern", before.Pattern, after.Pattern)
	if before.Pattern == after.Pattern {
		return
	}
	if after.Pattern == "" {
		d.report(Safe, "%s", change)
		return
	}
	search := textsOf(before)
	search.notMatching = after.Pattern
	switch text, outcome := refusedText(before, search); outcome {
	case found:
		d.report(Breaking, "%s, which refuses %q", change, text)
	case none:
		d.narrows(false, "%s", change)
	case undecided:
		d.report(Risky, "%s", change)
	}
}

func (d differ) lengths(before, after schema) {
	was, is := textsOf(before), textsOf(after)
	// hasText reports whether the old schema accepts a text of a length that the new one refuses.
	hasText := func(shortest, longest int64) bool {
		search := was
		search.shortest, search.longest = max(shortest, was.shortest), min(longest, was.longest)
		_, outcome := refusedText(before, search)
		return outcome != none
	}
	d.count("minLength", atLeast, before.MinLength, after.MinLength, func() bool { return hasText(0, is.shortest-1) })
	d.count("maxLength", atMost, before.MaxLength, after.MaxLength, func() bool {
		return hasText(is.longest+1, math.MaxInt64)
	})
}

func (d differ) counts(before, after schema) {
	always := func() bool { return true }
	d.count("minItems", atLeast, before.MinItems, after.MinItems, always)
	d.count("maxItems", atMost, before.MaxItems, after.MaxItems, always)
	d.count("minProperties", atLeast, before.MinProperties, after.MinProperties, func() bool {
		return int64(len(before.Required)) < *after.MinProperties
	})
	d.count("maxProperties", atMost, before.MaxProperties, after.MaxProperties, func() bool {
		isOpen := before.AdditionalProperties != nil || keepsUnknownFields(before)
		return isOpen || int64(len(before.Properties)) > *after.MaxProperties
	})
}

// The directions in which a bound allows fewer values.
const (
	atLeast = 1
	atMost  = -1
)

// count compares a bound on a length or on a number of items. refuses is called only if it is tighter.
func (d differ) count(keyword string, tighter int, before, after *int64, refuses func() bool) {
	unset := int64(0)
	if tighter == atMost {
		unset = math.MaxInt64
	}
	was, is := ptr.Deref(before, unset), ptr.Deref(after, unset)
	switch {
	case was == is:
	case after == nil:
		d.report(Safe, "the %s is removed", keyword)
	case before == nil:
		d.narrows(refuses(), "a %s of %d is added", keyword, is)
	case cmp.Compare(is, was) == tighter:
		d.narrows(refuses(), "the %s tightens from %d to %d", keyword, was, is)
	default:
		d.report(Safe, "the %s loosens from %d to %d", keyword, was, is)
	}
}

// bound is a minimum or a maximum. One that is not set is infinite.
type bound struct {
	value       float64
	isExclusive bool
}

func (b bound) String() string {
	if b.isExclusive {
		return fmt.Sprint(b.value, " (exclusive)")
	}
	return fmt.Sprint(b.value)
}

func (b bound) isSet() bool { return !math.IsInf(b.value, 0) }

// lowerBound returns a schema's minimum. For integers that is the least one that is allowed.
func lowerBound(s schema) bound {
	b := bound{value: ptr.Deref(s.Minimum, math.Inf(-1)), isExclusive: s.ExclusiveMinimum && s.Minimum != nil}
	switch {
	case s.Type != "integer":
		return b
	case b.isExclusive:
		return bound{value: math.Floor(b.value) + 1}
	}
	return bound{value: math.Ceil(b.value)}
}

// upperBound returns a schema's maximum. For integers that is the greatest one that is allowed.
func upperBound(s schema) bound {
	b := bound{value: ptr.Deref(s.Maximum, math.Inf(1)), isExclusive: s.ExclusiveMaximum && s.Maximum != nil}
	switch {
	case s.Type != "integer":
		return b
	case b.isExclusive:
		return bound{value: math.Ceil(b.value) - 1}
	}
	return bound{value: math.Floor(b.value)}
}

func (d differ) numbers(before, after schema) {
	// What matters is which of the old type's values the new bounds allow.
	after.Type = before.Type
	d.keepsAllValues = acceptsAllOf(before, schema{Minimum: after.Minimum, ExclusiveMinimum: after.ExclusiveMinimum})
	d.bound("minimum", atLeast, lowerBound(before), lowerBound(after))
	d.keepsAllValues = acceptsAllOf(before, schema{Maximum: after.Maximum, ExclusiveMaximum: after.ExclusiveMaximum})
	d.bound("maximum", atMost, upperBound(before), upperBound(after))
}

func (d differ) bound(keyword string, tighter int, before, after bound) {
	direction := cmp.Compare(after.value, before.value)
	switch {
	case before == after:
	case !after.isSet():
		d.report(Safe, "the %s is removed", keyword)
	case !before.isSet():
		d.narrows(true, "a %s of %v is added", keyword, after)
	case direction == tighter, direction == 0 && after.isExclusive:
		d.narrows(true, "the %s tightens from %v to %v", keyword, before, after)
	default:
		d.report(Safe, "the %s loosens from %v to %v", keyword, before, after)
	}
}
