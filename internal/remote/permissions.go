package remote

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// Key returns the Secret's place. home is the operator's namespace.
func (n SecretName) Key(home string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(n.Namespace, home), Name: n.Name}
}

func (s *Server) secrets() (names []SecretName) {
	for _, key := range []*SecretKey{s.Auth.SecretRef, s.TLS.CASecretRef} {
		if key != nil {
			names = append(names, key.SecretName)
		}
	}
	if s.TLS.CertSecretRef != nil {
		names = append(names, *s.TLS.CertSecretRef)
	}
	return names
}

// Namespaces returns where a further kind is watched. Nil means everywhere.
func (w Watch) Namespaces(reach Reach) []string {
	if w.Namespace != "" {
		return []string{w.Namespace}
	}
	return reach.Targets
}

// Rules returns the least that the ServiceAccount needs, by namespace. "" means cluster-wide.
func (s *Spec) Rules(reach Reach, home string) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	grant := func(namespaces []string, group, resource string, names []string, verbs ...string) {
		if len(namespaces) == 0 {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			rules[namespace] = append(rules[namespace], rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs})
		}
	}
	deleteIf := func(deletes bool, verbs ...string) []string {
		if deletes {
			return append(verbs, "delete")
		}
		return verbs
	}

	grant(reach.Targets, s.Target.Group, s.Target.Plural, nil, deleteIf(s.Runtime.Cleanup.IsSet(), "get", "list", "watch", "patch")...)
	grant(reach.Targets, s.Target.Group, s.Target.Plural+"/status", nil, "patch")
	grant(reach.Targets, "events.k8s.io", "events", nil, "create", "patch")
	for _, watch := range s.Observe.Watch {
		grant(watch.Namespaces(reach), watch.Group, watch.Plural, nil, "list", "watch")
	}
	if len(s.Managed()) > 0 {
		// Some API servers ask this of whoever sets blockOwnerDeletion.
		grant(reach.Targets, s.Target.Group, s.Target.Plural+"/finalizers", nil, "update")
	}
	for _, managed := range s.Managed() {
		grant(reach.Children, managed.Group, managed.Plural, nil,
			deleteIf(s.Reconcile.Remote.Prune && !managed.Keep, "get", "list", "watch", "create", "patch")...)
	}
	if server := s.Reconcile.Remote; server != nil {
		for _, secret := range server.secrets() {
			grant([]string{secret.Key(home).Namespace}, "", "secrets", []string{secret.Name}, "list", "watch")
		}
	}
	return rules
}

// Roles returns the ServiceAccount, its roles, and the role that lets the operator act as it and as no other.
func (s *Spec) Roles(reach Reach, operator v1alpha1.ServiceAccountReference) []client.Object {
	objects := []client.Object{&corev1.ServiceAccount{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Account.Namespace, Name: s.Account.Name},
	}}
	name, rules := "remote-operator:"+s.Name, s.Rules(reach, operator.Namespace)
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		objects = append(objects, bound(name, namespace, rules[namespace], s.Account)...)
	}
	return append(objects, bound(name+":impersonate", s.Account.Namespace, []rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, ResourceNames: []string{s.Account.Name}, Verbs: []string{"impersonate"},
	}}, operator)...)
}

// bound returns a role and its binding. The types of a Role serve for a ClusterRole too.
func bound(name, namespace string, rules []rbacv1.PolicyRule, account v1alpha1.ServiceAccountReference) []client.Object {
	kind, named := "Role", metav1.ObjectMeta{Namespace: namespace, Name: name}
	if namespace == "" {
		kind = "ClusterRole"
	}
	apiVersion := rbacv1.SchemeGroupVersion.String()
	return []client.Object{
		&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: named, Rules: rules},
		&rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "Binding"}, ObjectMeta: named,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		},
	}
}
