package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Guard is a set of conditions. It holds if all of When hold, and one of Or holds unless Or is empty.
type Guard struct {
	When []Condition `json:"when"`
	Or   []Condition `json:"or"`
}

// IsSet reports whether the guard has any condition.
func (g Guard) IsSet() bool { return len(g.When)+len(g.Or) > 0 }

// Holds evaluates a guard. An empty one holds.
func (g Guard) Holds(scope Scope) (bool, error) {
	for _, c := range g.When {
		holds, err := c.holds(scope)
		if !holds || err != nil {
			return false, err
		}
	}
	for _, c := range g.Or {
		holds, err := c.holds(scope)
		if holds || err != nil {
			return err == nil, err
		}
	}
	return len(g.Or) == 0, nil
}

// Open reports whether a gate lets the cycle run. If its conditions cannot be evaluated, FailPolicy decides.
func (g Gate) Open(scope Scope) bool {
	holds, err := g.Holds(scope)
	return holds || (err != nil && g.FailPolicy != failClosed)
}

// Condition tests a field, or the clock.
type Condition struct {
	Test
	Clock
	Exists    bool `json:"exists"`
	NotExists bool `json:"notExists"`
	Negate    bool `json:"negate"`
}

// Test compares a field. Every comparison that is written down must hold.
type Test struct {
	Field    Template `json:"field"`
	Operator string   `json:"operator"`
	Value    Template `json:"value"`

	Equals             Template `json:"equals"`
	NotEquals          Template `json:"notEquals"`
	Prefix             Template `json:"prefix"`
	NotPrefix          Template `json:"notPrefix"`
	Suffix             Template `json:"suffix"`
	NotSuffix          Template `json:"notSuffix"`
	Contains           Template `json:"contains"`
	NotContains        Template `json:"notContains"`
	Regex              Template `json:"regex"`
	GreaterThan        Template `json:"greaterThan"`
	LessThan           Template `json:"lessThan"`
	GreaterThanOrEqual Template `json:"greaterThanOrEqual"`
	LessThanOrEqual    Template `json:"lessThanOrEqual"`
	Min                Template `json:"min"`
	Max                Template `json:"max"`
	Between            Template `json:"between"`
	NotBetween         Template `json:"notBetween"`
	In                 Template `json:"in"`
	NotIn              Template `json:"notIn"`
}

type comparison struct {
	operator string
	operand  Template
}

var aliases = map[string]string{
	"greaterThan":        "gt",
	"lessThan":           "lt",
	"greaterThanOrEqual": "gte",
	"min":                "gte",
	"lessThanOrEqual":    "lte",
	"max":                "lte",
}

func (t Test) comparisons() []comparison {
	all := slices.DeleteFunc([]comparison{
		{"equals", t.Equals}, {"notEquals", t.NotEquals},
		{"prefix", t.Prefix}, {"notPrefix", t.NotPrefix},
		{"suffix", t.Suffix}, {"notSuffix", t.NotSuffix},
		{"contains", t.Contains}, {"notContains", t.NotContains},
		{"regex", t.Regex},
		{"gt", t.GreaterThan}, {"lt", t.LessThan},
		{"gte", t.GreaterThanOrEqual}, {"gte", t.Min},
		{"lte", t.LessThanOrEqual}, {"lte", t.Max},
		{"between", t.Between}, {"notBetween", t.NotBetween},
		{"in", t.In}, {"notIn", t.NotIn},
	}, func(c comparison) bool { return !c.operand.IsSet() })
	if t.Operator != "" || t.Value.IsSet() {
		all = append(all, comparison{cmp.Or(aliases[t.Operator], t.Operator, "equals"), t.Value})
	}
	return all
}

func (c Condition) comparisons() []comparison {
	all := c.Test.comparisons()
	if c.NotExists {
		all = append(all, comparison{operator: "notExists"})
	}
	if c.Exists || len(all) == 0 {
		all = append(all, comparison{operator: "exists"})
	}
	return all
}

func (c Condition) holds(scope Scope) (bool, error) {
	holds, err := c.Clock.holds(scope.Now)
	if holds && c.Field.IsSet() {
		holds, err = c.passes(scope, c.comparisons(), nil)
	}
	return holds != c.Negate, err
}

// passes reports whether the field passes all comparisons. fails may be nil. If it returns true for an operator and
// the field's text, that comparison fails whatever its operand is.
func (t Test) passes(scope Scope, comparisons []comparison, fails func(operator, field string) bool) (bool, error) {
	value, readErr := t.read(scope)
	for _, c := range comparisons {
		operand, renderErr := scope.Render(c.operand)
		if err := cmp.Or(readErr, renderErr); err != nil {
			return false, err
		}
		if fails != nil && fails(c.operator, text(value)) {
			return false, nil
		}
		// Parse has refused any literal operand that does not suit its operator. One that a template has rendered
		// only makes the comparison false.
		holds, _ := compare(c.operator, value, operand)
		if !holds {
			return false, nil
		}
		if c.operator == "unique" && t.isTaken(scope, text(value)) {
			return false, nil
		}
	}
	return true, nil
}

func (t Test) read(scope Scope) (any, error) {
	if t.Field.isLiteral() {
		return lookup(scope.data, t.Field.source), nil
	}
	return scope.Render(t.Field)
}

// isTaken reports whether another target has the same value in the field.
func (t Test) isTaken(scope Scope, value string) bool {
	if scope.Others == nil || value == "" {
		return false
	}
	for other := range scope.Others {
		scope.data = other
		theirs, err := t.read(scope)
		if err == nil && text(theirs) == value {
			return true
		}
	}
	return false
}

var textTests = map[string]func(field, operand string) bool{
	"exists":   func(field, _ string) bool { return field != "" },
	"equals":   func(field, operand string) bool { return field == operand },
	"prefix":   strings.HasPrefix,
	"suffix":   strings.HasSuffix,
	"contains": strings.Contains,
	"in":       func(field, operand string) bool { return slices.Contains(items(operand), field) },
}

func items(list string) []string {
	all := strings.Split(list, ",")
	for i, item := range all {
		all[i] = strings.TrimSpace(item)
	}
	return all
}

var (
	// orders has, for each numeric operator, the results of cmp.Compare that satisfy it.
	orders = map[string][]int{"gt": {1}, "gte": {0, 1}, "lt": {-1}, "lte": {-1, 0}}
	// typeTests has the type that each operator asks for, by the name that typeOf gives it.
	typeTests = map[string]string{
		"typeMap":    "map",
		"typeList":   "slice",
		"typeString": "string",
		"typeNumber": "number",
		"typeBool":   "bool",
		"typeNull":   "null",
	}
	typeNames = slices.Collect(maps.Values(typeTests))
)

// compare fails on an unknown operator, or an operand that does not suit it.
func compare(operator string, value any, operand string) (bool, error) {
	field := text(value)
	positive, negated := strings.CutPrefix(operator, "not")
	if negated {
		positive = strings.ToLower(positive)
	}
	switch {
	case textTests[positive] != nil:
		return textTests[positive](field, operand) != negated, nil
	case positive == "between":
		low, high, _ := strings.Cut(operand, ",")
		least, leastOK := number(low)
		most, mostOK := number(high)
		if !leastOK || !mostOK {
			return false, fmt.Errorf(`%s takes "LOW,HIGH", and not %q`, operator, operand)
		}
		actual, ok := number(field)
		return ok && (least <= actual && actual <= most) != negated, nil
	case orders[operator] != nil:
		limit, ok := number(operand)
		if !ok {
			return false, fmt.Errorf("%s takes a number, and not %q", operator, operand)
		}
		return slices.Contains(orders[operator], cmp.Compare(float(field), limit)), nil
	case operator == "regex":
		return regexp.MatchString(operand, field)
	case operator == "typeOf" && !slices.Contains(typeNames, operand):
		return false, fmt.Errorf("typeOf takes map, slice, string, number, bool or null, and not %q", operand)
	case operator == "typeOf", typeTests[operator] != "":
		return typeOf(value) == cmp.Or(typeTests[operator], operand), nil
	case operator == "unique":
		// The caller checks this one, because it needs the other targets.
		return true, nil
	}
	return false, fmt.Errorf("%w %q", errUnknownOperator, operator)
}

var errUnknownOperator = errors.New("there is no operator")

func typeOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case map[string]any:
		return "map"
	case []any:
		return "slice"
	case string:
		return "string"
	case bool:
		return "bool"
	}
	return "number"
}

func (t Test) check() error {
	for _, c := range t.comparisons() {
		_, err := compare(c.operator, nil, c.operand.source)
		// The operator can always be checked here, but an operand only if it needs no rendering.
		if err != nil && (c.operand.isLiteral() || errors.Is(err, errUnknownOperator)) {
			return err
		}
	}
	return nil
}

func (c Condition) check() error {
	needsField := c.Clock == Clock{} || len(c.Test.comparisons()) > 0
	if needsField && !c.Field.IsSet() {
		return errors.New("it needs a field, or one of time, dayOfWeek and cron")
	}
	_, err := c.Clock.holds(time.Now())
	return cmp.Or(err, c.Test.check())
}
