package hash

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// Text returns a template as compact JSON with sorted keys, byte for byte as the Rust operator
// writes it. encoding/json cannot: it always escapes U+2028 and U+2029.
func Text(template v1beta1.Template) (string, error) {
	data, err := json.Marshal(struct {
		Metadata *v1beta1.TemplateMetadata `json:"metadata"`
		Spec     json.RawMessage           `json:"spec"`
	}{template.Metadata, template.Spec.Raw})
	if err != nil {
		return "", fmt.Errorf("reading spec.template: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return "", fmt.Errorf("reading spec.template: %w", err)
	}
	var text strings.Builder
	writeValue(&text, value)
	return text.String(), nil
}

func writeValue(text *strings.Builder, value any) {
	switch value := value.(type) {
	case nil:
		text.WriteString("null")
	case string:
		writeString(text, value)
	case []any:
		text.WriteByte('[')
		for i, item := range value {
			if i > 0 {
				text.WriteByte(',')
			}
			writeValue(text, item)
		}
		text.WriteByte(']')
	case map[string]any:
		text.WriteByte('{')
		for i, key := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				text.WriteByte(',')
			}
			writeString(text, key)
			text.WriteByte(':')
			writeValue(text, value[key])
		}
		text.WriteByte('}')
	default:
		// Booleans, and numbers as the API server spelled them.
		fmt.Fprint(text, value)
	}
}

func writeString(text *strings.Builder, value string) {
	const escaped, escapes = "\"\\\b\f\n\r\t", `"\bfnrt`
	text.WriteByte('"')
	for _, char := range []byte(value) {
		switch at := strings.IndexByte(escaped, char); {
		case at >= 0:
			text.Write([]byte{'\\', escapes[at]})
		case char < ' ':
			fmt.Fprintf(text, `\u%04x`, char)
		default:
			text.WriteByte(char)
		}
	}
	text.WriteByte('"')
}
