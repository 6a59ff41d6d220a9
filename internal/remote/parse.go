package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubejson "sigs.k8s.io/json"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// Problem is one mistake in a RemoteOperator.
type Problem struct{ Field, Message string }

// Problems are all the mistakes in a RemoteOperator.
type Problems []Problem

func (p Problems) Error() string {
	var all []string
	for _, problem := range p {
		all = append(all, problem.Field+": "+problem.Message)
	}
	return strings.Join(all, "; ")
}

func (p *Problems) add(field string, err error) {
	if err != nil {
		*p = append(*p, Problem{Field: field, Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
}

// flatKeys says where the keys of Orkestra's old, flat operatorBox have moved.
var flatKeys = map[string]string{
	"reconciler": "reconcile", "status": "emit.status", "cross": "observe.cross",
	"finalizers": "runtime.finalizers", "autoscale": "runtime.autoscale", "rollback": "runtime.rollback",
}

// unflatten moves keys to their new places, and returns a warning for each. A key whose new place is taken stays
// where it is, and is later refused as unknown.
func unflatten(fields map[string]any, moves map[string]string) (warnings []string) {
	for _, old := range slices.Sorted(maps.Keys(moves)) {
		value, found := fields[old]
		if found && lookup(fields, moves[old]) == nil {
			delete(fields, old)
			put(fields, moves[old], value)
			warnings = append(warnings, fmt.Sprintf("%s is of the old flat layout. Move it to %s", old, moves[old]))
		}
	}
	return warnings
}

// Parse checks and compiles a RemoteOperator. It refuses, by name, every key that it would not act on.
func Parse(operator *v1alpha1.RemoteOperator) (*Spec, Problems) {
	target := operator.Spec.Target
	s := &Spec{
		Name:      operator.Name,
		ManagedBy: cmp.Or(operator.Spec.ManagedBy, operator.Name),
		Account:   operator.Spec.ServiceAccount,
		Target:    Resource{APIVersion: target.APIVersion, Kind: target.Kind, Plural: target.Plural},
	}
	s.Reconcile = Reconcile{Workers: 3, Resync: Duration{15 * time.Second}, ForceConflict: true}
	s.Reconcile.Queue.FailureThreshold = 5
	problems := s.decode(operator.Spec)
	if len(problems) > 0 {
		return nil, problems
	}

	problems.add("spec.target", s.Target.resolve())
	if strings.HasSuffix("."+s.Target.Group, ".restate.dev") {
		problems.add("spec.target", errors.New("this operator reconciles that kind itself"))
	}
	for i, note := range s.Notes.Functions {
		// A function with one of these names would replace the one that instrument adds to every template.
		isReserved := note.Name == printer || note.Name == sizeChecker
		if isReserved || !identifier.MatchString(note.Name) {
			field := fmt.Sprintf("spec.notes.functions[%d].name", i)
			return nil, Problems{{Field: field, Message: fmt.Sprintf("%q cannot name a function", note.Name)}}
		}
	}
	s.visit("spec", reflect.ValueOf(s), &problems)
	if len(problems) == 0 {
		problems.add("spec.operatorBox.reconcile.remote", s.checkServer())
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return s, nil
}

var (
	identifier     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	errUnsupported = errors.New("this key is not supported. Remove it")
)

func (s *Spec) decode(spec v1alpha1.RemoteOperatorSpec) (problems Problems) {
	var box map[string]any
	if len(spec.OperatorBox.Raw) > 0 {
		problems.add("spec.operatorBox", utiljson.Unmarshal(spec.OperatorBox.Raw, &box))
	}
	s.Warnings = unflatten(box, flatKeys)
	data, err := json.Marshal(struct {
		Box       map[string]any        `json:"operatorBox"`
		Admission *runtime.RawExtension `json:"admission"`
		Notes     *runtime.RawExtension `json:"notes"`
	}{box, spec.Admission, spec.Notes})
	problems.add("spec", err)

	unknown, err := kubejson.UnmarshalStrict(data, s, kubejson.DisallowUnknownFields)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		problems.add("spec."+mismatch.Field, fmt.Errorf("it cannot be of the type %s", mismatch.Value))
	} else {
		problems.add("spec", err)
	}
	for _, err := range unknown {
		if stray, ok := errors.AsType[kubejson.FieldError](err); ok {
			problems.add("spec."+stray.FieldPath(), errUnsupported)
		}
	}
	return problems
}

// visit compiles every template, and runs the check of every part that has one.
func (s *Spec) visit(path string, value reflect.Value, problems *Problems) {
	if value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		if !value.IsNil() {
			s.visit(path, value.Elem(), problems)
		}
		return
	}
	if value.CanAddr() {
		switch part := value.Addr().Interface().(type) {
		case *Template:
			problems.add(path, part.compile(path, s.Notes.Functions))
			return
		case interface{ check() error }:
			problems.add(path, part.check())
		}
	}
	s.visitParts(path, value, problems)
}

func (s *Spec) visitParts(path string, value reflect.Value, problems *Problems) {
	switch value.Kind() {
	case reflect.Struct:
		for field, part := range value.Fields() {
			name := field.Tag.Get("json")
			if name == "" && field.Anonymous {
				s.visitParts(path, part, problems)
			} else if name != "" && name != "-" {
				s.visit(path+"."+name, part, problems)
			}
		}
	case reflect.Slice:
		for i := range value.Len() {
			s.visit(fmt.Sprintf("%s[%d]", path, i), value.Index(i), problems)
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			entry := reflect.New(value.Type().Elem()).Elem()
			entry.Set(value.MapIndex(key))
			s.visit(path+"."+key.String(), entry, problems)
			value.SetMapIndex(key, entry)
		}
	default:
	}
}
