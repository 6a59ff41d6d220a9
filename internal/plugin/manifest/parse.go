package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

const (
	// SizeLimit is the largest file that is read, in bytes.
	SizeLimit = 32 << 20
	// AliasLimit is the most bytes that aliases may add to one file.
	AliasLimit = 4 << 20
)

// errNoObject is YAML that is not meant for Kubernetes, such as a chart's values.
var errNoObject = errors.New("this is no Kubernetes object: it needs both apiVersion and kind, as text")

var ours = Groups(OurGroups)

var errExpansion = fmt.Errorf("aliases expand to more than %d MiB. Write the values out", AliasLimit>>20)

// text is one YAML document or JSON value.
type text struct {
	source
	content []byte
	isJSON  bool
}

// readLimited reads a file of at most SizeLimit bytes. Of a larger one it returns the start, and an error.
func readLimited(file string, from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, SizeLimit+1))
	if err == nil && len(data) > SizeLimit {
		err = fmt.Errorf("it is larger than %d MiB. Split it", SizeLimit>>20)
	}
	if err != nil {
		return data, fmt.Errorf("%s: %w", file, err)
	}
	return data, nil
}

// decodeText converts data that starts with a byte order mark to UTF-8.
func decodeText(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad UTF-16 becomes U+FFFD.
	return decoded
}

// split finds the documents of a file, and checks their syntax.
func split(file string, data []byte) ([]text, error) {
	texts := splitJSON(data)
	if texts == nil {
		texts = splitYAML(data)
	}
	budget := AliasLimit
	for i := range texts {
		t := &texts[i]
		t.file = file
		// The YAML parser rejects a few escapes that are valid in JSON. Such a text is still read, but without
		// line numbers.
		var root yaml.Node
		err := yaml.Unmarshal(t.content, &root)
		if err != nil && !t.isJSON {
			return nil, t.syntaxError(err)
		}
		if len(root.Content) > 0 {
			t.node = root.Content[0]
			if _, err := t.measure(t.node, map[*yaml.Node]int{}, &budget); err != nil {
				return nil, err
			}
		}
	}
	return texts, nil
}

// splitJSON returns nil unless the data is a stream of JSON objects.
func splitJSON(data []byte) (texts []text) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	var counted, lines int
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return texts
		}
		if err != nil || value[0] != '{' {
			return nil
		}
		start := int(decoder.InputOffset()) - len(value)
		lines += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		texts = append(texts, text{source: source{offset: lines}, content: value, isJSON: true})
	}
}

var separator = regexp.MustCompile(`(?m)^---(?:\s|$)`)

// splitYAML leaves each separator at the start of its document, where YAML allows it.
func splitYAML(data []byte) (texts []text) {
	var start, lines int
	for _, match := range append(separator.FindAllIndex(data, -1), []int{len(data)}) {
		content := data[start:match[0]]
		isDirective := bytes.HasPrefix(content, []byte("%")) && !separator.Match(content)
		if isDirective && match[0] < len(data) {
			continue // A directive belongs to the document that follows.
		}
		texts = append(texts, text{source: source{offset: lines}, content: content})
		start = match[0]
		lines += bytes.Count(content, []byte("\n"))
	}
	return texts
}

var linePrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func (s source) syntaxError(err error) error {
	message := err.Error()
	line := 1
	match := linePrefix.FindStringSubmatch(message)
	if match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	return fmt.Errorf("%s:%d: %s", s.file, s.offset+max(line, 1), message)
}

func (s source) errorAt(node *yaml.Node, format string, args ...any) error {
	line, _ := locate(node, "")
	return fmt.Errorf("%s:%d: %w", s.file, s.offset+line, fmt.Errorf(format, args...))
}

// measure returns a node's size with its aliases expanded, without expanding them. It also refuses a
// repeated key, of which kubectl would silently take the last.
func (s source) measure(node *yaml.Node, sizes map[*yaml.Node]int, budget *int) (int, error) {
	if node.Kind == yaml.AliasNode {
		size, complete := sizes[node.Alias]
		*budget -= size
		// An anchor whose size is not known yet contains this alias, so it would expand without end.
		if !complete || *budget < 0 {
			return 0, s.errorAt(node, "%w", errExpansion)
		}
		return size, nil
	}
	size := len(node.Value) + 2
	keys := map[string]int{}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && child.Kind == yaml.ScalarNode && child.Tag != "!!merge" {
			first, repeated := keys[child.Value]
			if repeated {
				const message = "the key %s is already set on line %d. Remove one"
				return 0, s.errorAt(child, message, child.Value, s.offset+first)
			}
			keys[child.Value] = child.Line
		}
		more, err := s.measure(child, sizes, budget)
		if err != nil {
			return 0, err
		}
		size += more
	}
	if node.Anchor != "" {
		sizes[node] = size
	}
	return size, nil
}

// documents decodes a text by the rules of YAML 1.1, as kubectl does.
func (t text) documents() ([]Document, error) {
	data := t.content
	if !t.isJSON {
		var err error
		data, err = kubeyaml.YAMLToJSON(data)
		if err != nil {
			return nil, t.syntaxError(err)
		}
	}
	var value any
	err := utiljson.Unmarshal(data, &value)
	if err != nil || value == nil {
		return nil, err
	}
	return t.flatten(value)
}

// flatten returns the object that a value holds, or all of its items if it is a List.
func (s source) flatten(value any) ([]Document, error) {
	fields, _ := value.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	switch {
	case object.GetAPIVersion() == "" || object.GetKind() == "":
		return nil, s.errorAt(s.node, "%w", errNoObject)
	case !object.IsList() && object.GetKind() != "List":
		return []Document{{Unstructured: object, sources: []source{s}}}, nil
	}
	var documents []Document
	items, _ := fields["items"].([]any)
	var list *yaml.Node
	if s.node != nil {
		_, list, _ = descend(s.node, "items")
	}
	for i, item := range items {
		inner := s
		if list != nil && i < len(list.Content) {
			inner.node = list.Content[i]
		}
		more, err := inner.flatten(item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, more...)
	}
	return documents, nil
}

// Parse returns the objects in a text, and skips what is not meant for Kubernetes.
func Parse(file string, data []byte) ([]Document, error) { return parse(file, data, true) }

func parse(file string, data []byte, lenient bool) ([]Document, error) {
	texts, err := split(file, data)
	if err != nil {
		return nil, err
	}
	var all []Document
	for _, t := range texts {
		documents, err := t.documents()
		isSkipped := lenient && errors.Is(err, errNoObject) && !ours.Match(t.content)
		if err != nil && !isSkipped {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}
