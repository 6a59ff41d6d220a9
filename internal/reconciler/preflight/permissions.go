package preflight

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

//go:embed zz_generated.rules.yaml
var rulesYAML []byte

// Need is a named set of the generated RBAC rules, in a namespace. "" means cluster-wide.
type Need struct{ Rules, Namespace string }

// Scope is where an operator acts.
type Scope struct {
	// Namespace is its own, and Watched are those that it is confined to.
	Namespace   string
	Watched     []string
	LeaderElect bool
}

// Needs places the sets of RBAC rules that the markers of a kind's controller name.
func (s Scope) Needs(kind string) []Need {
	rules := map[string]string{
		v1.ClusterKind: "cluster", v1beta1.CloudEnvironmentKind: "cloudenv", v1beta1.DeploymentKind: "deployment", v1alpha1.RemoteKind: "remote",
	}[kind]
	needs := []Need{{Rules: rules + "-global"}, {Rules: rules + "-home", Namespace: s.Namespace}}
	if s.LeaderElect {
		needs = append(needs, Need{Rules: "leases", Namespace: s.Namespace})
	}
	if len(s.Watched) == 0 {
		return append(needs, Need{Rules: rules}, Need{Rules: rules + "-namespaces"})
	}
	for _, namespace := range s.Watched {
		needs = append(needs, Need{Rules: rules, Namespace: namespace})
	}
	return needs
}

// Permission is one verb on one resource.
type Permission = authorizationv1.ResourceAttributes

// Permissions lists what needs ask for.
func Permissions(needs []Need) ([]Permission, error) {
	var sets map[string][]rbacv1.PolicyRule
	err := yaml.Unmarshal(rulesYAML, &sets)
	var rights []Permission
	for _, need := range needs {
		rights = append(rights, Expand(sets[need.Rules], need.Namespace)...)
	}
	return rights, err
}

// MissingPermissions returns each of the rights that the client lacks, in words.
func MissingPermissions(ctx context.Context, c client.Client, rights []Permission) ([]string, error) {
	granted := map[string][]authorizationv1.ResourceRule{}
	var missing []string
	for _, right := range rights {
		if _, asked := granted[right.Namespace]; !asked {
			// In a namespace that nobody has, only cluster-wide rules apply. A dry run is no write in an audit log.
			review := &authorizationv1.SelfSubjectRulesReview{}
			review.Spec.Namespace = cmp.Or(right.Namespace, "restate-operator-no-such-namespace")
			if err := c.Create(ctx, review, client.DryRunAll); err != nil {
				return nil, err
			}
			granted[right.Namespace] = review.Status.ResourceRules
		}
		if slices.ContainsFunc(granted[right.Namespace], func(rule authorizationv1.ResourceRule) bool { return covers(rule, right) }) {
			continue
		}
		// The list is incomplete where an authorizer besides RBAC grants rights.
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &right
		if err := c.Create(ctx, review, client.DryRunAll); err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			missing = append(missing, Describe(right))
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

// Expand lists the rights that rules grant in a namespace.
func Expand(rules []rbacv1.PolicyRule, namespace string) []Permission {
	var rights []Permission
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				for _, verb := range rule.Verbs {
					right := Permission{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource}
					if len(rule.ResourceNames) == 0 {
						rights = append(rights, right)
					}
					for _, right.Name = range rule.ResourceNames {
						rights = append(rights, right)
					}
				}
			}
		}
	}
	return rights
}

func covers(rule authorizationv1.ResourceRule, right Permission) bool {
	has := func(values []string, wanted string) bool {
		return slices.Contains(values, wanted) || slices.Contains(values, "*")
	}
	return (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, right.Name)) && has(rule.Verbs, right.Verb) && has(rule.APIGroups, right.Group) &&
		has(rule.Resources, path.Join(right.Resource, right.Subresource))
}

// Describe puts a right in words.
func Describe(right Permission) string {
	words := fmt.Sprintf("%s %s", right.Verb, path.Join(strings.TrimSuffix(right.Resource+"."+right.Group, "."), right.Subresource))
	if right.Name != "" {
		words += " " + right.Name
	}
	if right.Namespace != "" {
		words += " in " + right.Namespace
	}
	return words
}
