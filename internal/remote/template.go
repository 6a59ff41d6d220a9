package remote

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"text/template"
	"text/template/parse"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// OutputLimit is the most bytes that a template, or a function in one, may give.
	OutputLimit = 256 << 10
	// callLimit bounds the notes that one template calls, and so ends a circle of them.
	callLimit = 256
	// printer ends each action, so that what is missing prints as nothing.
	printer = "toString"
)

var errTooLong = fmt.Errorf("the output is larger than %d KiB", OutputLimit>>10)

// Template is text with Go template actions. A number or a truth counts as its text, and a list as its items with commas.
type Template struct {
	source   string
	set      bool
	compiled *template.Template
}

// UnmarshalJSON keeps the text, which Parse compiles once it knows the notes.
func (t *Template) UnmarshalJSON(data []byte) error {
	var value any
	err := utiljson.Unmarshal(data, &value)
	if _, isMap := value.(map[string]any); isMap {
		return fmt.Errorf("%.80s stands where text belongs. Put a template that begins with {{ in quotes", data)
	}
	t.source, t.set = text(value), value != nil
	if items, isList := value.([]any); isList {
		t.source = join(items, ",")
	}
	return err
}

// IsSet reports whether the template was written down with any text.
func (t Template) IsSet() bool { return t.source != "" }

func (t Template) isLiteral() bool { return !strings.Contains(t.source, "{{") }

func (t *Template) compile(name string, notes []Note) (err error) {
	if t.isLiteral() {
		return nil
	}
	if t.compiled, err = template.New(name).Funcs(functions).Funcs(Scope{notes: notes}.noteFunctions(nil)).Parse(t.source); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "template: "+name+":"))
	}
	for _, part := range t.compiled.Templates() {
		printPlainly(part.Root)
	}
	return nil
}

func printPlainly(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				node.Pipe.Cmds = append(node.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(printer)}})
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		printPlainly(branch.List)
		printPlainly(branch.ElseList)
	}
}

// Scope is what templates and conditions see of one target.
type Scope struct {
	Now time.Time
	// Others visits the other targets of the kind. It may be nil.
	Others func(visit func(object map[string]any) bool)

	data  map[string]any
	notes []Note
}

// Process is what templates know of the operator, as .ork.
type Process struct {
	Namespace, Version string
	InCluster          bool
}

// Scope returns the scope of a target.
func (s *Spec) Scope(object map[string]any, process Process, now time.Time) Scope {
	data := withoutNulls(object)
	data["ork"] = map[string]any{"namespace": process.Namespace, "version": process.Version, "inCluster": process.InCluster, "inPod": process.InCluster}
	return Scope{Now: now, data: data, notes: s.Notes.Functions}
}

// withoutNulls makes a null parent a missing one, whose fields render empty.
func withoutNulls(fields map[string]any) map[string]any {
	kept := make(map[string]any, len(fields))
	for key, value := range fields {
		if inner, isMap := value.(map[string]any); isMap {
			kept[key] = withoutNulls(inner)
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}

// With returns the scope with further data at its root.
func (s Scope) With(more map[string]any) Scope {
	s.data = maps.Clone(s.data)
	maps.Copy(s.data, more)
	return s
}

// Render returns a template's trimmed output.
func (s Scope) Render(t Template) (string, error) { return s.render(t, new(int)) }

func (s Scope) render(t Template, calls *int) (string, error) {
	compiled := t.compiled
	if compiled == nil {
		return t.source, nil
	}
	if len(s.notes) > 0 {
		bound, err := compiled.Clone()
		if err != nil {
			return "", err
		}
		compiled = bound.Funcs(s.noteFunctions(calls))
	}
	var output limitedText
	if err := compiled.Execute(&output, s.data); errors.Is(err, errCircle) || errors.Is(err, errTooLong) {
		return "", fmt.Errorf("%s: %w", compiled.Name(), innermost(err))
	} else if err != nil {
		return "", err
	}
	return strings.TrimSpace(output.String()), nil
}

func innermost(err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}

var errCircle = errors.New("notes call each other without end")

func (s Scope) noteFunctions(calls *int) template.FuncMap {
	all := template.FuncMap{}
	for _, note := range s.notes {
		all[note.Name] = func() (any, error) {
			if *calls++; *calls > callLimit {
				return nil, errCircle
			}
			result, err := s.render(note.Expression, calls)
			if result == "true" || result == "false" {
				return result == "true", err
			}
			return result, err
		}
	}
	return all
}

type limitedText struct{ strings.Builder }

func (l *limitedText) Write(data []byte) (int, error) {
	if l.Len()+len(data) > OutputLimit {
		return 0, errTooLong
	}
	return l.Builder.Write(data)
}
