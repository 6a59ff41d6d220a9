// Package manifest reads Kubernetes objects from YAML and JSON files, kustomizations and git revisions. It
// remembers the file and line of each field, for error messages.
package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Document is one object, and where it was written.
type Document struct {
	*unstructured.Unstructured
	// sources are the YAML documents that the object was built from. Later ones, such as patches, override
	// earlier ones.
	sources []source
	Origin  Origin
}

// Origin is what is known of how an object gets from a repository into a cluster.
type Origin struct {
	// EntryPoint names what applies it, if that is not simply the path that was given.
	EntryPoint string
	// Applier names the Flux Kustomization, the HelmRelease or the Application that applies it, if any.
	Applier string
	// Release names its Helm release, if a HelmRelease applies it.
	Release string
	// KeptBecause says why it would stay in the cluster if it left Git, or is "" if it would be pruned.
	KeptBecause string
	// Opaque holds the fields whose value is encrypted or has an unresolved variable, with their text. The
	// object has a placeholder there.
	Opaque map[string]string
	// IsInexact is true if the tool may apply something else, so that no digest of the object can be trusted.
	IsInexact bool
}

// Copy returns a document whose object can be changed.
func (d Document) Copy() Document {
	d.Unstructured = d.DeepCopy()
	return d
}

type source struct {
	file string
	// offset is how many lines of the file come before the node's first.
	offset int
	// node is nil if the text has no positions.
	node *yaml.Node
}

// MapScalars replaces each value that is no map and no list, in place.
func (d Document) MapScalars(replace func(field string, value any) any) {
	mapScalars("", d.Object, replace)
}

func mapScalars(field string, value any, replace func(field string, value any) any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = mapScalars(strings.TrimPrefix(field+"."+key, "."), inner, replace)
		}
	case []any:
		for i, item := range value {
			value[i] = mapScalars(fmt.Sprintf("%s[%d]", field, i), item, replace)
		}
	default:
		return replace(field, value)
	}
	return value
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

// Folder returns the folder of the object's file.
func (d Document) Folder() string { return filepath.Dir(d.sources[0].file) }
