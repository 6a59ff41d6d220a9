package remote

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// resolve fills in what a resource leaves out. The plural is a guess, which a cluster's own answer replaces.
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
		r.Group, r.Kind, r.Version = kind.Group, kind.Kind, cmp.Or(r.Version, kind.Version)
	case r.Kind == "" || r.Group == "":
		return fmt.Errorf("%s is not built into Kubernetes, so it needs a kind, and a group or an apiVersion", cmp.Or(r.Kind, r.Plural))
	}
	r.Version = cmp.Or(r.Version, "v1")
	r.Plural = cmp.Or(r.Plural, pluralOf(r.GroupVersionKind()))
	return nil
}

// builtIn finds the resource among Kubernetes' own kinds, in its newest stable version.
func (r Resource) builtIn() (best schema.GroupVersionKind, found bool) {
	known := clientgoscheme.Scheme.AllKnownTypes()
	for kind := range known {
		_, listed := known[kind.GroupVersion().WithKind(kind.Kind+"List")]
		named := strings.EqualFold(kind.Kind, r.Kind) && (r.Group == "" || r.Group == kind.Group)
		if r.Kind == "" {
			named = kind.Group == r.Group && pluralOf(kind) == r.Plural
		}
		if listed && named && (!found || cmp.Or(version.CompareKubeAwareVersionStrings(kind.Version, best.Version), cmp.Compare(best.Group, kind.Group)) > 0) {
			best, found = kind, true
		}
	}
	return best, found
}

func pluralOf(kind schema.GroupVersionKind) string {
	plural, _ := apimeta.UnsafeGuessKindToResource(kind)
	if name := strings.ToLower(kind.Kind); strings.HasSuffix(name, "ay") || strings.HasSuffix(name, "ey") {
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

// Covers reports whether the targets of a namespace are reconciled. "" is that of a cluster-scoped one.
func (s *Spec) Covers(namespace string) bool {
	lists := s.Runtime
	return namespace == "" ||
		(!matchesAny(lists.RestrictedNamespaces, namespace) && (len(lists.AllowedNamespaces) == 0 || matchesAny(lists.AllowedNamespaces, namespace)))
}

// exact returns names that are no patterns, in order, or nil, which means all namespaces.
func exact(names []string) []string {
	if slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, `*?[\`) }) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Reach is where a RemoteOperator reads and writes. Nil means everywhere.
type Reach struct{ Targets, Children []string }

// Reach returns the namespaces that the spec confines it to, within those that the operator watches.
func (s *Spec) Reach(watched []string) Reach {
	reach := Reach{Targets: exact(s.Runtime.AllowedNamespaces)}
	if len(watched) > 0 {
		reach.Targets = watched
		if covered := slices.DeleteFunc(slices.Clone(watched), func(namespace string) bool { return !s.Covers(namespace) }); len(covered) > 0 {
			reach.Targets = covered
		}
	}
	if server := s.Reconcile.Remote; server != nil && reach.Targets != nil && !server.WriteClusterScoped {
		reach.Children = exact(slices.Concat(reach.Targets, server.WriteNamespaces))
	}
	return reach
}
