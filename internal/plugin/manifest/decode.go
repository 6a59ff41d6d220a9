package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kubejson "sigs.k8s.io/json"
)

// Decode decodes the object into a Go type, and returns the paths of the fields that the type lacks. It
// fails, with a position, on a value that does not fit.
func (d Document) Decode(into any) (unknown []string, err error) {
	data, err := json.Marshal(d.Object)
	if err != nil {
		return nil, err
	}
	return d.DecodePart("", data, into)
}

// DecodePart is Decode for the JSON of one field.
func (d Document) DecodePart(field string, data []byte, into any) (unknown []string, err error) {
	within := func(path string) string { return strings.Trim(field+"."+strings.TrimPrefix(path, "."), ".") }
	strict, err := kubejson.UnmarshalStrict(data, into, kubejson.DisallowUnknownFields)
	if err != nil {
		fails := func(part []byte) bool {
			err := kubejson.UnmarshalCaseSensitivePreserveInts(part, reflect.New(reflect.TypeOf(into).Elem()).Interface())
			return err != nil
		}
		return nil, &FieldError{Document: d, Field: within(findMisfit(data, "", "", fails)), Message: explainMisfit(err)}
	}
	for _, err := range strict {
		fieldErr, isFieldErr := errors.AsType[kubejson.FieldError](err)
		if isFieldErr {
			unknown = append(unknown, within(fieldErr.FieldPath()))
		}
	}
	return unknown, nil
}

// findMisfit returns the path of the value that makes a decoding fail. The decoder's own error has Go's names, no
// list index, and for a quantity no path at all. So each part is decoded alone, between before and after.
func findMisfit(value json.RawMessage, before, after string, fails func([]byte) bool) string {
	isAtFault := func(open string, part []byte, end string) bool {
		return fails(slices.Concat([]byte(before+open), part, []byte(end+after)))
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) == nil && !isAtFault("{", nil, "}") {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			key, _ := json.Marshal(name) // Any string can be encoded.
			if open := "{" + string(key) + ":"; isAtFault(open, fields[name], "}") {
				return "." + name + findMisfit(fields[name], before+open, "}"+after, fails)
			}
		}
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && !isAtFault("[", nil, "]") {
		for i, item := range items {
			if isAtFault("[", item, "]") {
				return fmt.Sprintf("[%d]", i) + findMisfit(item, before+"[", "]"+after, fails)
			}
		}
	}
	return ""
}

func explainMisfit(err error) string {
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	if !isMismatch {
		return err.Error()
	}
	wanted := mismatch.Type.Kind().String()
	switch mismatch.Type.Kind() {
	case reflect.Struct, reflect.Map:
		wanted = "object"
	case reflect.Slice:
		wanted = "array"
	case reflect.String:
		if mismatch.Value == "number" || mismatch.Value == "bool" {
			return fmt.Sprintf("must be of type string, not %s. Put it in quotes", mismatch.Value)
		}
	}
	return fmt.Sprintf("must be of type %s, not %s", wanted, mismatch.Value)
}

// FieldError is a mistake in an object. Its field may be empty.
type FieldError struct {
	Document       Document
	Field, Message string
}

// Error gives file, line, object and field.
func (e *FieldError) Error() string {
	parts := []string{e.Document.Position(e.Field), e.Document.String(), e.Field, e.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Errorf returns a FieldError.
func (d Document) Errorf(field, format string, args ...any) error {
	return &FieldError{Document: d, Field: field, Message: fmt.Sprintf(format, args...)}
}
