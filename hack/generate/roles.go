package main

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// Each RBAC marker names a set of rules with roleName. These lists group the sets by where they are granted.
var (
	// globalSets are about cluster-scoped kinds.
	globalSets = []string{
		"cluster-global", "cloudenv-global", "deployment-global", "backup-global", "optional-global", "events",
	}
	// watchedSets are needed in each namespace that the operator acts in.
	watchedSets = []string{
		"cluster", "cluster-policies", "adoption", "cloudenv", "deployment", "backup", "optional", "diagnosis",
	}
	// operatorNamespaceSets are needed in the operator's own namespace.
	operatorNamespaceSets = []string{"cloudenv-home", "cloudenv-policies-home", "deployment-home", "leases", "diagnosis"}
)

type ruleSets map[string][]rbacv1.PolicyRule

func roles(_ string, out files) error {
	const paths = "paths=./cmd/...;./controllers/...;./internal/reconciler/..."
	output, err := controllerGen("rbac:roleName=unnamed", paths, "output:stdout")
	if err != nil {
		return err
	}
	named := ruleSets{}
	for document := range bytes.SplitSeq(output, []byte("---\n")) {
		var role rbacv1.ClusterRole
		if err := yaml.Unmarshal(document, &role); err != nil {
			return err
		}
		if role.Name != "" {
			named[role.Name] = role.Rules
		}
	}
	if out["internal/reconciler/preflight/zz_generated.rules.yaml"], err = documents(named); err != nil {
		return err
	}
	granted := ruleSets{
		"everywhere": named.merge(slices.Concat(globalSets, watchedSets, []string{"cluster-namespaces"})...),
		"global":     named.merge(globalSets...),
		"watched":    named.merge(watchedSets...),
		"home":       named.merge(operatorNamespaceSets...),
		"aws":        named.merge("aws"),
		"gcp":        named.merge("gcp"),
		"azure":      named.merge("azure"),
		"secrets":    named.merge("secrets"),
		"remote":     named.merge("remote-global"),
	}
	if out[operatorChart+"/files/rules.yaml"], err = documents(granted); err != nil {
		return err
	}
	for path, objects := range map[string][]rbacv1.Role{
		"kustomize/operator/roles.yaml": {
			role("ClusterRole", "", granted["everywhere"]),
			role("Role", "", granted["home"]),
		},
		"kustomize/components/aws/role.yaml":               {role("ClusterRole", "-aws", granted["aws"])},
		"kustomize/components/gcp/role.yaml":               {role("ClusterRole", "-gcp", granted["gcp"])},
		"kustomize/components/azure/role.yaml":             {role("ClusterRole", "-azure", granted["azure"])},
		"kustomize/components/remote-operators/role.yaml":  {role("ClusterRole", "-remote", granted["remote"])},
		"kustomize/components/snapshot-secrets/role.yaml":  {role("ClusterRole", "-secrets", granted["secrets"])},
		"kustomize/components/namespaced/role.yaml":        {role("ClusterRole", "-namespaced", granted["watched"])},
		"kustomize/components/namespaced/global-role.yaml": {role("ClusterRole", "", granted["global"])},
	} {
		if out[path], err = documents(objects...); err != nil {
			return err
		}
	}
	return nil
}

// role builds a Role or a ClusterRole. One Go type serves for both, since the fields used here are the same.
func role(kind, suffix string, rules []rbacv1.PolicyRule) rbacv1.Role {
	return rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Name: "restate-operator" + suffix},
		Rules:      rules,
	}
}

// merge returns the union of sets, with one rule for the resources of a group that have the same verbs.
func (s ruleSets) merge(names ...string) []rbacv1.PolicyRule {
	type key struct{ group, rest string }
	verbs := map[key]sets.Set[string]{}
	for _, name := range names {
		for _, rule := range s[name] {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					verbs[key{group, resource}] = sets.New(rule.Verbs...).Union(verbs[key{group, resource}])
				}
			}
		}
	}
	resources := map[key][]string{}
	for resource, allowed := range verbs {
		same := key{resource.group, strings.Join(sets.List(allowed), " ")}
		resources[same] = append(resources[same], resource.rest)
	}
	var rules []rbacv1.PolicyRule
	compare := func(a, b key) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.rest, b.rest)) }
	for _, same := range slices.SortedFunc(maps.Keys(resources), compare) {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{same.group},
			Resources: slices.Sorted(slices.Values(resources[same])),
			Verbs:     strings.Fields(same.rest),
		})
	}
	return rules
}
