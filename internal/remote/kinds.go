package remote

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// resolve fills in what a resource leaves out. The plural and the version of a kind that is not built in are
// guesses, which the controller corrects from discovery.
func (r *Resource) resolve() error {
	if r.APIVersion != "" {
		parsed, err := schema.ParseGroupVersion(r.APIVersion)
		if err != nil {
			return err
		}
		r.Group, r.Version = parsed.Group, parsed.Version
	}
	if r.Kind == "" && r.Plural == "" {
		return errors.New("it needs a kind, or a group and a plural")
	}
	kind, builtIn := r.builtIn()
	switch {
	case builtIn:
		r.Group = kind.Group
		r.Kind = kind.Kind
		r.Version = cmp.Or(r.Version, kind.Version)
	case r.Kind == "" || r.Group == "":
		return fmt.Errorf("%s is not built into Kubernetes, so it needs a kind, and a group or an apiVersion",
			cmp.Or(r.Kind, r.Plural))
	}
	if r.Version == "" {
		r.Version, r.IsVersionGuessed = "v1", true
	}
	r.Plural = cmp.Or(r.Plural, pluralOf(r.GroupVersionKind()))
	return nil
}

// builtIn finds the resource among Kubernetes' own kinds, in its newest stable version.
func (r Resource) builtIn() (best schema.GroupVersionKind, found bool) {
	known := clientgoscheme.Scheme.AllKnownTypes()
	for kind := range known {
		// The scheme also has types such as options and subresources. Only real resources have a list kind.
		_, listed := known[kind.GroupVersion().WithKind(kind.Kind+"List")]
		named := strings.EqualFold(kind.Kind, r.Kind) && (r.Group == "" || r.Group == kind.Group)
		if r.Kind == "" {
			named = kind.Group == r.Group && pluralOf(kind) == r.Plural
		}
		if listed && named && (!found || isPreferred(kind, best)) {
			best, found = kind, true
		}
	}
	return best, found
}

// isPreferred reports whether a has a more stable or newer version than b. If the versions are equal, the group that
// sorts first wins, which is the core group if it has the kind.
func isPreferred(a, b schema.GroupVersionKind) bool {
	byVersion := version.CompareKubeAwareVersionStrings(a.Version, b.Version)
	return cmp.Or(byVersion, cmp.Compare(b.Group, a.Group)) > 0
}

var endsInVowelAndY = regexp.MustCompile(`[aeou]y$`)

func pluralOf(kind schema.GroupVersionKind) string {
	plural, _ := apimeta.UnsafeGuessKindToResource(kind)
	// The library would turn "gateway" into "gatewaies".
	name := strings.ToLower(kind.Kind)
	if endsInVowelAndY.MatchString(name) {
		return name + "s"
	}
	return plural.Resource
}

// Resources returns every kind that the spec names, the target first.
func (s *Spec) Resources() []*Resource {
	all := []*Resource{&s.Target}
	for i := range s.Observe.Watch {
		all = append(all, &s.Observe.Watch[i].Resource)
	}
	for i := range s.Managed() {
		all = append(all, &s.Reconcile.Remote.ManagedResources[i].Resource)
	}
	return all
}

// Managed returns the kinds that the server may return.
func (s *Spec) Managed() []Managed {
	if s.Reconcile.Remote == nil {
		return nil
	}
	return s.Reconcile.Remote.ManagedResources
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// Covers reports whether the targets in a namespace are reconciled. Cluster-scoped targets always are.
func (s *Spec) Covers(namespace string) bool {
	if namespace == "" {
		return true
	}
	if matchesAny(s.Runtime.RestrictedNamespaces, namespace) {
		return false
	}
	allowed := s.Runtime.AllowedNamespaces
	return len(allowed) == 0 || matchesAny(allowed, namespace)
}

// exact returns the namespaces, sorted and without duplicates. If any is a pattern, which neither a watch nor a Role
// can express, it returns nil, meaning all namespaces.
func exact(names []string) []string {
	if slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, `*?[\`) }) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Reach lists the namespaces of a RemoteOperator's targets, and of their children. Nil means all namespaces.
type Reach struct{ Targets, Children []string }

// Reach returns the namespaces that the spec confines it to, within those that the operator watches.
func (s *Spec) Reach(watched []string) Reach {
	reach := Reach{Targets: exact(s.Runtime.AllowedNamespaces)}
	if len(watched) > 0 {
		reach.Targets = watched
		isExcluded := func(namespace string) bool { return !s.Covers(namespace) }
		covered := slices.DeleteFunc(slices.Clone(watched), isExcluded)
		if len(covered) > 0 {
			reach.Targets = covered
		}
	}
	server := s.Reconcile.Remote
	if server != nil && reach.Targets != nil && !server.WriteClusterScoped {
		reach.Children = exact(slices.Concat(reach.Targets, server.WriteNamespaces))
	}
	return reach
}
