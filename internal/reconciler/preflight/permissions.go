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
	// Namespace is the operator's namespace.
	Namespace string
	// Watched are the namespaces that it is confined to. None means all.
	Watched     []string
	LeaderElect bool
	// WithoutNetworkPolicies is true if it leaves that kind alone.
	WithoutNetworkPolicies bool
}

// Needs returns the sets of RBAC rules that a kind's controller needs, each with the namespace it needs them
// in. The sets are named by the roleName of the controller's kubebuilder markers.
func (s Scope) Needs(kind string) []Need {
	rules := map[string]string{
		v1.ClusterKind:               "cluster",
		v1beta1.CloudEnvironmentKind: "cloudenv",
		v1beta1.DeploymentKind:       "deployment",
		v1alpha1.BackupKind:          "backup",
		v1alpha1.RemoteKind:          "remote",
	}[kind]
	needs := s.place(rules)
	if !s.WithoutNetworkPolicies {
		needs = append(needs, s.place(rules+"-policies")...)
	}
	if s.LeaderElect {
		needs = append(needs, Need{Rules: "leases", Namespace: s.Namespace})
	}
	return needs
}

// place returns where a set is needed, and the sets whose names add -global, -home and -namespaces to its name.
func (s Scope) place(rules string) []Need {
	needs := []Need{{Rules: rules + "-global"}, {Rules: rules + "-home", Namespace: s.Namespace}}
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

// Permissions expands sets of rules into single permissions.
func Permissions(needs []Need) ([]Permission, error) {
	var sets map[string][]rbacv1.PolicyRule
	err := yaml.Unmarshal(rulesYAML, &sets)
	var permissions []Permission
	for _, need := range needs {
		permissions = append(permissions, Expand(sets[need.Rules], need.Namespace)...)
	}
	return permissions, err
}

// MissingPermissions returns each of the permissions that the client lacks, in words.
func MissingPermissions(ctx context.Context, c client.Client, permissions []Permission) ([]string, error) {
	granted := map[string][]authorizationv1.ResourceRule{}
	var missing []string
	for _, permission := range permissions {
		if _, asked := granted[permission.Namespace]; !asked {
			// A rules review needs a namespace. In one that does not exist, only cluster-wide rules apply.
			// The dry run keeps the review from looking like a write in an audit log.
			review := &authorizationv1.SelfSubjectRulesReview{}
			review.Spec.Namespace = cmp.Or(permission.Namespace, "restate-operator-no-such-namespace")
			if err := c.Create(ctx, review, client.DryRunAll); err != nil {
				return nil, err
			}
			granted[permission.Namespace] = review.Status.ResourceRules
		}
		grantsIt := func(rule authorizationv1.ResourceRule) bool { return covers(rule, permission) }
		if slices.ContainsFunc(granted[permission.Namespace], grantsIt) {
			continue
		}
		// The list is incomplete where an authorizer besides RBAC grants permissions.
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &permission
		if err := c.Create(ctx, review, client.DryRunAll); err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			missing = append(missing, Describe(permission))
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

// Expand lists the permissions that rules grant in a namespace.
func Expand(rules []rbacv1.PolicyRule, namespace string) []Permission {
	var permissions []Permission
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				for _, verb := range rule.Verbs {
					permission := Permission{
						Namespace:   namespace,
						Verb:        verb,
						Group:       group,
						Resource:    resource,
						Subresource: subresource,
					}
					if len(rule.ResourceNames) == 0 {
						permissions = append(permissions, permission)
					}
					for _, resourceName := range rule.ResourceNames {
						permission.Name = resourceName
						permissions = append(permissions, permission)
					}
				}
			}
		}
	}
	return permissions
}

func covers(rule authorizationv1.ResourceRule, permission Permission) bool {
	has := func(values []string, wanted string) bool {
		return slices.Contains(values, wanted) || slices.Contains(values, "*")
	}
	coversName := len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, permission.Name)
	return coversName &&
		has(rule.Verbs, permission.Verb) &&
		has(rule.APIGroups, permission.Group) &&
		has(rule.Resources, path.Join(permission.Resource, permission.Subresource))
}

// Describe puts a permission in words, such as "patch deployments.apps/scale in shop".
func Describe(permission Permission) string {
	resource := strings.TrimSuffix(permission.Resource+"."+permission.Group, ".")
	words := fmt.Sprintf("%s %s", permission.Verb, path.Join(resource, permission.Subresource))
	if permission.Name != "" {
		words += " " + permission.Name
	}
	if permission.Namespace != "" {
		words += " in " + permission.Namespace
	}
	return words
}
