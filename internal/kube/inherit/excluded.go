package inherit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Excluded lists further keys that children do not inherit. An entry that ends in a slash is a prefix.
type Excluded []string

// Hide takes those keys off an object, before its children are built from it. Pass a copy.
// The keys that steer the operator stay, since no child inherits them in any case.
func (e Excluded) Hide(object metav1.Object) {
	isExcluded := func(key, _ string) bool {
		matches := func(entry string) bool {
			return key == entry || (strings.HasSuffix(entry, "/") && strings.HasPrefix(key, entry))
		}
		return slices.ContainsFunc(e, matches) && !IsToolKey(key) && !IsOperatorKey(key)
	}
	maps.DeleteFunc(object.GetLabels(), isExcluded)
	maps.DeleteFunc(object.GetAnnotations(), isExcluded)
}

// String implements pflag.Value.
func (e *Excluded) String() string { return strings.Join(*e, ",") }

// Type implements pflag.Value.
func (*Excluded) Type() string { return "strings" }

// Set implements pflag.Value. It refuses an entry that could never match, such as a pattern or a key with its value.
func (e *Excluded) Set(list string) error {
	for _, entry := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		key := entry
		if strings.HasSuffix(entry, "/") {
			key += "name"
		}
		if len(validation.IsQualifiedName(key)) > 0 {
			return fmt.Errorf("%q is neither a key, such as example.com/app, nor a prefix, such as example.com/", entry)
		}
		*e = append(*e, entry)
	}
	return nil
}
