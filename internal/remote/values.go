package remote

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubejson "sigs.k8s.io/json"
)

// Duration is a Go duration, a number of days such as "7d", or 0.
type Duration struct{ time.Duration }

// UnmarshalJSON reads a duration.
func (d *Duration) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		d.Duration, err = parseDuration(strings.Trim(string(data), `"`))
	}
	return err
}

func parseDuration(text string) (time.Duration, error) {
	// Go has no unit for days, so they are parsed as hours and then multiplied.
	spelled := text
	factor := int64(1)
	if days, found := strings.CutSuffix(text, "d"); found {
		spelled = days + "h"
		factor = 24
	}
	parsed, err := time.ParseDuration(spelled)
	if err != nil || parsed < 0 || int64(parsed) > math.MaxInt64/factor {
		return 0, fmt.Errorf("%q is no duration, such as 30s or 1h", text)
	}
	return parsed * time.Duration(factor), nil
}

// RetryBackoff repeats a call that got no reply, within one cycle.
type RetryBackoff struct {
	Initial     Duration `json:"initial"`
	Max         Duration `json:"max"`
	Multiplier  float64  `json:"multiplier"`
	MaxAttempts int      `json:"maxAttempts"`
}

// UnmarshalJSON fills in the defaults. It also accepts a bare duration, which sets Initial.
func (r *RetryBackoff) UnmarshalJSON(data []byte) error {
	*r = RetryBackoff{
		Initial:     Duration{500 * time.Millisecond},
		Max:         Duration{30 * time.Second},
		Multiplier:  2,
		MaxAttempts: 3,
	}
	if data[0] != '{' {
		return r.Initial.UnmarshalJSON(data)
	}
	type plain RetryBackoff
	unknown, err := kubejson.UnmarshalStrict(data, (*plain)(r), kubejson.DisallowUnknownFields)
	err = cmp.Or(append(unknown, err)...)
	if err != nil {
		return fmt.Errorf("retryBackoff: %w", err)
	}
	return nil
}

// text formats a value the way that conditions compare it and templates print it. A missing value is empty.
func text(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

func number(text string) (float64, bool) {
	parsed, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(parsed) || math.IsInf(parsed, 0) {
		return 0, false
	}
	return parsed, true
}

// coerce converts rendered text to an integer, a float, a boolean or JSON, whichever fits first.
func coerce(text string) any {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole
	}
	if fraction, ok := number(text); ok {
		return fraction
	}
	if boolean, err := strconv.ParseBool(text); err == nil {
		return boolean
	}
	var structure any
	looksLikeJSON := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
	if looksLikeJSON && utiljson.Unmarshal([]byte(text), &structure) == nil {
		return structure
	}
	return text
}

var valueTypes = []string{"", "string", "int", "integer", "float", "number", "bool", "boolean", "auto"}

// convert parses text as one of the valueTypes.
func convert(text, valueType string) (any, error) {
	switch valueType {
	case "int", "integer":
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole, nil
		}
	case "float", "number":
		if fraction, ok := number(text); ok {
			return fraction, nil
		}
	case "bool", "boolean":
		if boolean, err := strconv.ParseBool(text); err == nil {
			return boolean, nil
		}
	case "auto":
		return coerce(text), nil
	default:
		return text, nil
	}
	return nil, fmt.Errorf("%.80q is no %s", text, valueType)
}

// steps splits a dot path, in which a leading dot is allowed and \. is a dot within a key.
func steps(path string) []string {
	all := strings.Split(strings.ReplaceAll(strings.TrimPrefix(path, "."), `\.`, "\x00"), ".")
	for i, step := range all {
		all[i] = strings.ReplaceAll(step, "\x00", ".")
	}
	return all
}

func lookup(value any, path string) any {
	for _, step := range steps(path) {
		fields, _ := value.(map[string]any)
		value = fields[step]
	}
	return value
}

// put sets the value at a dot path. It replaces any value along the path that is not a map.
func put(fields map[string]any, path string, value any) {
	all := steps(path)
	for _, step := range all[:len(all)-1] {
		inner, isMap := fields[step].(map[string]any)
		if !isMap {
			inner = map[string]any{}
			fields[step] = inner
		}
		fields = inner
	}
	fields[all[len(all)-1]] = value
}

// Args are the server's arguments: literal values, templates, and maps of both.
type Args map[string]any

// UnmarshalJSON turns each string that has a template action into a Template. Strings in lists stay as they are.
func (a *Args) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return fmt.Errorf("args: %w", err)
	}
	*a = Args{}
	for key, raw := range fields {
		var value any
		err := utiljson.Unmarshal(raw, &value)
		source, _ := value.(string)
		if strings.Contains(source, "{{") {
			value = &Template{source: source, set: true}
		} else if raw[0] == '{' {
			var inner Args
			err = inner.UnmarshalJSON(raw)
			value = inner
		}
		(*a)[key] = value
		if err != nil {
			return err
		}
	}
	return nil
}

func (a Args) render(scope Scope) (map[string]any, error) {
	rendered := map[string]any{}
	for key, value := range a {
		var err error
		switch typed := value.(type) {
		case *Template:
			var result string
			result, err = scope.Render(*typed)
			value = coerce(result)
		case Args:
			value, err = typed.render(scope)
		}
		if err != nil {
			return nil, err
		}
		rendered[key] = value
	}
	return rendered, nil
}

// Includes reports whether an occasion is listed. An empty list includes every occasion.
func (o Occasions) Includes(occasion string) bool {
	all := slices.Concat(o.On, o.True)
	return len(all) == 0 || slices.Contains(all, occasion) || slices.Contains(all, "always")
}
