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
	// printer is the function appended to each action, so that a missing value prints as nothing.
	printer = "toString"
	// sizeChecker is the function appended to each pipeline whose value becomes a variable or the dot.
	sizeChecker = "_checkSize"
)

// Template is text with Go template actions. A number or a boolean counts as its text, and a list as its items
// joined by commas.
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
	notesByName := Scope{notes: notes}.noteFunctions(nil)
	t.compiled, err = template.New(name).Funcs(functions).Funcs(notesByName).Parse(t.source)
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "template: "+name+":"))
	}
	t.compiled.Funcs(template.FuncMap{sizeChecker: checkSize})
	for _, part := range t.compiled.Templates() {
		instrument(part.Root)
		// A template that calls itself is a loop too.
		checkTimeIn(part.Root)
	}
	return nil
}

// instrument rewrites a parsed template so that missing values print as nothing, and the limits are checked.
func instrument(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.ActionNode:
			checkVariablesIn(node.Pipe)
			if len(node.Pipe.Decl) == 0 {
				pipeInto(node.Pipe, printer)
			}
		case *parse.TemplateNode:
			checkVariablesIn(node.Pipe)
			pipeInto(node.Pipe, sizeChecker)
		case *parse.IfNode:
			instrumentBranch(node.BranchNode)
		case *parse.RangeNode:
			instrumentBranch(node.BranchNode)
			checkTimeIn(node.List)
		case *parse.WithNode:
			instrumentBranch(node.BranchNode)
			pipeInto(node.Pipe, sizeChecker)
		}
	}
}

func instrumentBranch(branch parse.BranchNode) {
	checkVariablesIn(branch.Pipe)
	instrument(branch.List)
	instrument(branch.ElseList)
}

// checkVariablesIn adds a size check wherever a pipeline sets a variable, which it can also do in parentheses.
func checkVariablesIn(node parse.Node) {
	switch node := node.(type) {
	case *parse.ChainNode:
		checkVariablesIn(node.Node)
	case *parse.PipeNode:
		if node == nil {
			return
		}
		for _, command := range node.Cmds {
			for _, argument := range command.Args {
				checkVariablesIn(argument)
			}
		}
		if len(node.Decl) > 0 {
			pipeInto(node, sizeChecker)
		}
	}
}

func pipeInto(pipe *parse.PipeNode, function string) {
	if pipe != nil {
		call := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(function)}}
		pipe.Cmds = append(pipe.Cmds, call)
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
	data["ork"] = map[string]any{
		"namespace": process.Namespace,
		"version":   process.Version,
		"inCluster": process.InCluster,
		"inPod":     process.InCluster,
	}
	return Scope{Now: now, data: data, notes: s.Notes.Functions}
}

// withoutNulls drops null fields. A template fails on a field of null, but renders a field of a missing value as empty.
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
func (s Scope) Render(t Template) (string, error) {
	return s.render(t, &budget{deadline: time.Now().Add(timeLimit)})
}

func (s Scope) render(t Template, used *budget) (string, error) {
	compiled := t.compiled
	if compiled == nil {
		return t.source, nil
	}
	if len(s.notes) > 0 {
		bound, err := compiled.Clone()
		if err != nil {
			return "", err
		}
		compiled = bound.Funcs(s.noteFunctions(used))
	}
	output := limitedText{budget: used}
	if err := compiled.Execute(&output, s.data); err != nil {
		return "", explainLimit(compiled.Name(), err)
	}
	return strings.TrimSpace(output.String()), nil
}

func (s Scope) noteFunctions(used *budget) template.FuncMap {
	all := template.FuncMap{}
	for _, note := range s.notes {
		all[note.Name] = func() (any, error) {
			used.calls++
			if used.calls > callLimit {
				return nil, errCircle
			}
			result, err := s.render(note.Expression, used)
			if result == "true" || result == "false" {
				return result == "true", err
			}
			return result, err
		}
	}
	return all
}
