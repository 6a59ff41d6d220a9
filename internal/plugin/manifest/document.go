// Package manifest reads Kubernetes objects from files as people save them, and remembers where each field stands.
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
	// sources are the texts that made it. Later ones, such as patches, override earlier ones.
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
	position, deepest := "", -1
	for _, s := range d.sources {
		if line, depth := locate(s.node, field); depth >= deepest {
			position, deepest = fmt.Sprintf("%s:%d", s.file, s.offset+line), depth
		}
	}
	return position
}

// locate follows a path as far as it leads. Keys are matched as prefixes, since they can hold dots.
func locate(node *yaml.Node, field string) (line, depth int) {
	if node == nil {
		return 1, 0
	}
	for line = node.Line; field != ""; depth++ {
		var label *yaml.Node
		if label, node, field = descend(node, field); label == nil {
			break
		}
		line = label.Line
	}
	return line, depth
}

func descend(node *yaml.Node, field string) (label, child *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	for i, item := range node.Content {
		if node.Kind == yaml.SequenceNode {
			if rest, found := cutStep(field, strconv.Itoa(i)); found {
				return item, item, rest
			}
		} else if rest, found := cutStep(field, item.Value); found && i%2 == 0 {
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
	if rest, found = strings.CutPrefix(field, "["+step+"]"); !found {
		rest, found = strings.CutPrefix(field, step)
	}
	return strings.TrimPrefix(rest, "."), found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Decode gives the object a Go type, and returns the paths of the fields that the type lacks. It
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
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, d.Errorf(within(mismatch.Field), "must be of type %s, not %s", mismatch.Type, mismatch.Value)
	} else if err != nil {
		return nil, d.Errorf(field, "%v", err)
	}
	for _, err := range strict {
		if stray, ok := errors.AsType[kubejson.FieldError](err); ok {
			unknown = append(unknown, within(stray.FieldPath()))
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
