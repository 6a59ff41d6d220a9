package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Admission holds the rules that run in each cycle.
type Admission struct {
	Validation struct {
		Rules []Validation `json:"rules"`
	} `json:"validation"`
	Mutation struct {
		Rules       []Mutation `json:"rules"`
		MutateFirst *bool      `json:"mutateFirst"`
	} `json:"mutation"`
}

// Rule holds the fields that validations and mutations share.
type Rule struct {
	Guard
	Fires struct {
		Reconcile *bool `json:"reconcile"`
	} `json:"fires"`
}

// Validation denies a target whose field fails a test, or warns about it.
type Validation struct {
	Rule
	Test
	Message Template `json:"message"`
	Action  string   `json:"action"`
}

// Mutation sets a field.
type Mutation struct {
	Rule
	Field     Template `json:"field"`
	Default   Template `json:"default"`
	Override  Template `json:"override"`
	ValueType string   `json:"valueType"`
}

// Validate returns the messages of all rules that fail.
func (a Admission) Validate(scope Scope) (denials, warnings []string, err error) {
	for _, rule := range a.Validation.Rules {
		message, err := rule.violation(scope)
		switch {
		case err != nil:
			return nil, nil, err
		case message == "":
		case rule.Action == "warn":
			warnings = append(warnings, message)
		default:
			denials = append(denials, message)
		}
	}
	return denials, warnings, nil
}

// violation returns the rule's message if the target fails it, and "" if it passes or the rule does not apply.
func (v Validation) violation(scope Scope) (string, error) {
	applies, err := v.Holds(scope)
	if !applies {
		return "", err
	}
	passes, err := v.passes(scope, Condition{Test: v.Test}.comparisons(), failsValidation)
	if passes || err != nil {
		return "", err
	}
	message, err := scope.Render(v.Message)
	return cmp.Or(message, v.Field.source+" is not valid"), err
}

// failsValidation makes validations stricter than conditions. A missing field fails most tests, and text that is
// not a number fails a numeric test, where a condition would read it as 0.
func failsValidation(operator, field string) bool {
	acceptsMissing := slices.Contains([]string{"notEquals", "notExists", "typeNull"}, operator)
	if field == "" && !acceptsMissing {
		return true
	}
	_, isNumber := number(field)
	return orders[operator] != nil && !isNumber
}

// Change is one field that a mutation sets.
type Change struct {
	path  string
	value any
}

// Mutate returns the changes that the rules ask for. No rule sees the changes of an earlier one.
func (a Admission) Mutate(scope Scope) (changes []Change, err error) {
	for _, rule := range a.Mutation.Rules {
		applies, guardErr := rule.Holds(scope)
		path, pathErr := scope.Render(rule.Field)
		source := rule.Override
		if !source.set {
			source = rule.Default
			isMissing := text(lookup(scope.data, path)) == ""
			applies = applies && isMissing
		}
		if err := errors.Join(guardErr, pathErr); err != nil {
			return nil, err
		}
		if !applies {
			continue
		}
		rendered, err := scope.Render(source)
		if err != nil {
			return nil, err
		}
		value, err := convert(rendered, rule.ValueType)
		if err != nil {
			return nil, fmt.Errorf("the mutation of %s: %w", path, err)
		}
		changes = append(changes, Change{path, value})
	}
	return changes, nil
}

// Apply makes the change.
func (c Change) Apply(object map[string]any) { put(object, c.path, c.value) }

func (r Rule) check() error {
	if r.Fires.Reconcile != nil && !*r.Fires.Reconcile {
		return errors.New("fires.reconcile: false makes it a rule for a webhook, and webhooks are not supported")
	}
	return nil
}

func (v Validation) check() error {
	return errors.Join(
		v.Rule.check(),
		v.Test.check(),
		required("field", v.Field.source),
		required("message", v.Message.source),
		oneOf("action", v.Action, "", "deny", "warn"),
	)
}

func (m Mutation) check() error {
	var valueless error
	if !m.Default.set && !m.Override.set {
		valueless = errors.New("it needs a default or an override")
	}
	return errors.Join(
		m.Rule.check(),
		valueless,
		required("field", m.Field.source),
		oneOf("valueType", m.ValueType, valueTypes...),
	)
}

func required(field, value string) error {
	if value == "" {
		return fmt.Errorf("%s is required", field)
	}
	return nil
}

func oneOf(field, value string, allowed ...string) error {
	if !slices.Contains(allowed, value) {
		choices := strings.TrimPrefix(strings.Join(allowed, ", "), ", ")
		return fmt.Errorf("%s is %q, and must be one of %s", field, value, choices)
	}
	return nil
}
