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
	// SizeLimit is the most bytes of one file.
	SizeLimit = 32 << 20
	// AliasLimit is the most bytes that aliases may add to one file.
	AliasLimit = 4 << 20
)

// errNoObject is YAML that is not meant for Kubernetes, such as a chart's values.
var errNoObject = errors.New("this is no Kubernetes object: it has neither apiVersion nor kind")

var errExpansion = fmt.Errorf("aliases expand to more than %d MiB. Write the values out", AliasLimit>>20)

// text is one YAML document or JSON value.
type text struct {
	source
	content []byte
	isJSON  bool
}

// readLimited reads a file as UTF-8, whatever its byte order mark says.
func readLimited(file string, from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, SizeLimit+1))
	if err == nil && len(data) > SizeLimit {
		err = fmt.Errorf("it is larger than %d MiB. Split it", SizeLimit>>20)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return data, nil
}

// split finds the documents of a file, and checks their syntax.
func split(file string, data []byte) ([]text, error) {
	texts := splitJSON(data)
	if texts == nil {
		texts = splitYAML(data)
	}
	budget := AliasLimit
	for i := range texts {
		t, root := &texts[i], yaml.Node{}
		t.file = file
		// YAML refuses a few escapes of JSON, which then only lacks positions.
		if err := yaml.Unmarshal(t.content, &root); err != nil && !t.isJSON {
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
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return texts
		} else if err != nil || value[0] != '{' {
			return nil
		}
		before := data[:int(decoder.InputOffset())-len(value)]
		texts = append(texts, text{source: source{offset: bytes.Count(before, []byte("\n"))}, content: value, isJSON: true})
	}
}

var separator = regexp.MustCompile(`(?m)^---(?:\s|$)`)

// splitYAML leaves each separator at the start of its document, where YAML allows it.
func splitYAML(data []byte) (texts []text) {
	start, lines := 0, 0
	for _, match := range append(separator.FindAllIndex(data, -1), []int{len(data)}) {
		content := data[start:match[0]]
		if bytes.HasPrefix(content, []byte("%")) && match[0] < len(data) && !separator.Match(content) {
			continue // A directive belongs to the document that follows.
		}
		texts = append(texts, text{source: source{offset: lines}, content: content})
		start, lines = match[0], lines+bytes.Count(content, []byte("\n"))
	}
	return texts
}

var linePrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func (s source) syntaxError(err error) error {
	message, line := err.Error(), 1
	if match := linePrefix.FindStringSubmatch(message); match != nil {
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
		if *budget -= size; !complete || *budget < 0 {
			return 0, s.errorAt(node, "%w", errExpansion)
		}
		return size, nil
	}
	size, keys := len(node.Value)+2, map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode && child.Tag != "!!merge" {
			if first, repeated := keys[child.Value]; repeated {
				return 0, s.errorAt(child, "the key %s is already set on line %d. Remove one", child.Value, s.offset+first)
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
		if data, err = kubeyaml.YAMLToJSON(data); err != nil {
			return nil, t.syntaxError(err)
		}
	}
	var value any
	if err := utiljson.Unmarshal(data, &value); err != nil || value == nil {
		return nil, err
	}
	return t.flatten(value)
}

func (s source) flatten(value any) ([]Document, error) {
	fields, _ := value.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	switch {
	case fields["apiVersion"] == nil && fields["kind"] == nil:
		return nil, s.errorAt(s.node, "%w", errNoObject)
	case object.GetAPIVersion() == "" || object.GetKind() == "":
		return nil, s.errorAt(s.node, "an object needs both apiVersion and kind, as text")
	case !object.IsList() && object.GetKind() != "List":
		return []Document{{Unstructured: object, sources: []source{s}}}, nil
	}
	var documents []Document
	items, _ := fields["items"].([]any)
	for i, item := range items {
		inner := s
		if s.node != nil {
			if _, list, _ := descend(s.node, "items"); list != nil {
				_, inner.node, _ = descend(list, strconv.Itoa(i))
			}
		}
		more, err := inner.flatten(item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, more...)
	}
	return documents, nil
}

// parse returns a file's objects. If lenient, it skips what is not meant for Kubernetes.
func parse(file string, data []byte, lenient bool) ([]Document, error) {
	texts, err := split(file, data)
	if err != nil {
		return nil, err
	}
	var all []Document
	for _, t := range texts {
		documents, err := t.documents()
		if err != nil && (!lenient || !errors.Is(err, errNoObject)) {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}
