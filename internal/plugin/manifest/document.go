// Package manifest reads Kubernetes objects from YAML and JSON files, kustomizations and git revisions. It
// remembers the file and line of each field, for error messages.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "sigs.k8s.io/json"
)

// Document is one object, and where it was written.
type Document struct {
	*unstructured.Unstructured
	// sources are the YAML documents that the object was built from. Later ones, such as patches, override
	// earlier ones.
	sources []source
}

type source struct {
	file string
	// offset is how many lines of the file come before the node's first.
	offset int
	// node is nil if the text has no positions.
	node *yaml.Node
}

// String names the object as KIND NAMESPACE/NAME.
func (d Document) String() string {
	return d.GetKind() + " " + path.Join(d.GetNamespace(), d.GetName())
}

// Position returns FILE:LINE of a field such as spec.env[0].name, or of its nearest parent that is written down.
func (d Document) Position(field string) string {
	position := ""
	deepest := -1
	for _, s := range d.sources {
		line, depth := locate(s.node, field)
		if depth >= deepest {
			position = fmt.Sprintf("%s:%d", s.file, s.offset+line)
			deepest = depth
		}
	}
	return position
}

// locate follows a field's path as far as it exists, and returns the line that it reached and the number of steps.
// Keys are matched as prefixes of the path, since they can contain dots.
func locate(node *yaml.Node, field string) (line, depth int) {
	if node == nil {
		return 1, 0
	}
	for line = node.Line; field != ""; depth++ {
		var label *yaml.Node
		label, node, field = descend(node, field)
		if label == nil {
			break
		}
		line = label.Line
	}
	return line, depth
}

// descend takes the first step of a field's path. It returns the key or list item that matches, its value, and
// the rest of the path. label is nil if nothing matches.
func descend(node *yaml.Node, field string) (label, child *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	for i, item := range node.Content {
		if node.Kind == yaml.SequenceNode {
			rest, found := cutStep(field, strconv.Itoa(i))
			if found {
				return item, item, rest
			}
			continue
		}
		// The content of a mapping alternates between keys and values.
		isKey := i%2 == 0
		rest, found := cutStep(field, item.Value)
		if isKey && found {
			return item, node.Content[i+1], rest
		}
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Tag == "!!merge" {
			return descend(node.Content[i+1], field)
		}
	}
	return nil, nil, ""
}

func cutStep(field, step string) (rest string, found bool) {
	rest, found = strings.CutPrefix(field, "["+step+"]")
	if !found {
		rest, found = strings.CutPrefix(field, step)
	}
	isWholeStep := rest == "" || rest[0] == '.' || rest[0] == '['
	return strings.TrimPrefix(rest, "."), found && isWholeStep
}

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
	within := func(path string) string { return strings.Trim(field+"."+path, ".") }
	strict, err := kubejson.UnmarshalStrict(data, into, kubejson.DisallowUnknownFields)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	if isMismatch {
		return nil, d.Errorf(within(mismatch.Field), "must be of type %s, not %s", mismatch.Type, mismatch.Value)
	}
	if err != nil {
		return nil, d.Errorf(field, "%v", err)
	}
	for _, err := range strict {
		fieldErr, isFieldErr := errors.AsType[kubejson.FieldError](err)
		if isFieldErr {
			unknown = append(unknown, within(fieldErr.FieldPath()))
		}
	}
	return unknown, nil
}

// Errorf reports a mistake with file, line, object and field. The field may be empty.
func (d Document) Errorf(field, format string, args ...any) error {
	parts := []string{d.Position(field), d.String(), field, fmt.Sprintf(format, args...)}
	return errors.New(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
}

// Folder returns the folder of the object's file.
func (d Document) Folder() string { return filepath.Dir(d.sources[0].file) }
