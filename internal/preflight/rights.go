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
)

//go:embed zz_generated.rules.yaml
var rulesYAML []byte

// Need is a named set of the generated RBAC rules, in a namespace. "" means cluster-wide.
type Need struct{ Rules, Namespace string }

// MissingRights returns each needed right that the client lacks, in words.
func MissingRights(ctx context.Context, c client.Client, needs []Need) ([]string, error) {
	var sets map[string][]rbacv1.PolicyRule
	if err := yaml.Unmarshal(rulesYAML, &sets); err != nil {
		return nil, err
	}
	granted := map[string][]authorizationv1.ResourceRule{}
	var missing []string
	for _, need := range needs {
		if _, asked := granted[need.Namespace]; !asked {
			// In a namespace that nobody has, only cluster-wide rules apply. A dry run is no write in an audit log.
			review := &authorizationv1.SelfSubjectRulesReview{}
			review.Spec.Namespace = cmp.Or(need.Namespace, "restate-operator-no-such-namespace")
			if err := c.Create(ctx, review, client.DryRunAll); err != nil {
				return nil, err
			}
			granted[need.Namespace] = review.Status.ResourceRules
		}
		for _, right := range expand(sets[need.Rules], need.Namespace) {
			if slices.ContainsFunc(granted[need.Namespace], func(rule authorizationv1.ResourceRule) bool { return covers(rule, right) }) {
				continue
			}
			// The list is incomplete where an authorizer besides RBAC grants rights.
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &right
			if err := c.Create(ctx, review, client.DryRunAll); err != nil {
				return nil, err
			}
			if !review.Status.Allowed {
				missing = append(missing, describe(right))
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

func expand(rules []rbacv1.PolicyRule, namespace string) []authorizationv1.ResourceAttributes {
	var rights []authorizationv1.ResourceAttributes
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				for _, verb := range rule.Verbs {
					rights = append(rights, authorizationv1.ResourceAttributes{
						Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource,
					})
				}
			}
		}
	}
	return rights
}

func covers(rule authorizationv1.ResourceRule, right authorizationv1.ResourceAttributes) bool {
	has := func(values []string, wanted string) bool {
		return slices.Contains(values, wanted) || slices.Contains(values, "*")
	}
	return len(rule.ResourceNames) == 0 && has(rule.Verbs, right.Verb) && has(rule.APIGroups, right.Group) &&
		has(rule.Resources, path.Join(right.Resource, right.Subresource))
}

func describe(right authorizationv1.ResourceAttributes) string {
	words := fmt.Sprintf("%s %s", right.Verb, path.Join(strings.TrimSuffix(right.Resource+"."+right.Group, "."), right.Subresource))
	if right.Namespace != "" {
		words += " in " + right.Namespace
	}
	return words
}
