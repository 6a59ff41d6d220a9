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

// Key returns the Secret's namespace and name. The namespace defaults to the operator's.
func (n SecretName) Key(operatorNamespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(n.Namespace, operatorNamespace), Name: n.Name}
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

// Namespaces returns the namespaces in which an entry of observe.watch is watched. Nil means all of them.
func (w Watch) Namespaces(reach Reach) []string {
	if w.Namespace != "" {
		return []string{w.Namespace}
	}
	return reach.Targets
}

// Rules returns the permissions that the ServiceAccount needs, by namespace. The namespace "" means cluster-wide.
func (s *Spec) Rules(reach Reach, operatorNamespace string) map[string][]rbacv1.PolicyRule {
	return s.listRules(reach, operatorNamespace, false)
}

// changesOwners reports whether children that exist are adopted, or let go.
func (s *Spec) changesOwners() bool {
	server := s.Reconcile.Remote
	if server == nil {
		return false
	}
	retains := server.Finalize != nil && server.Finalize.Retain.IsSet()
	return retains || server.Adopt == AdoptUnowned || server.Adopt == AdoptAny
}

// listRules grants the deletion of each managed kind if that is pruned, or if mayDeleteChildren is true.
func (s *Spec) listRules(reach Reach, operatorNamespace string, mayDeleteChildren bool) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	grant := func(namespaces []string, group, resource string, names []string, verbs ...string) {
		if len(namespaces) == 0 {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			rules[namespace] = append(rules[namespace], rbacv1.PolicyRule{
				APIGroups:     []string{group},
				Resources:     []string{resource},
				ResourceNames: names,
				Verbs:         verbs,
			})
		}
	}
	deleteIf := func(deletes bool, verbs ...string) []string {
		if deletes {
			return append(verbs, "delete")
		}
		return verbs
	}

	targetVerbs := deleteIf(s.Runtime.Cleanup.IsSet(), "get", "list", "watch", "patch")
	grant(reach.Targets, s.Target.Group, s.Target.Plural, nil, targetVerbs...)
	grant(reach.Targets, s.Target.Group, s.Target.Plural+"/status", nil, "patch")
	grant(reach.Targets, "events.k8s.io", "events", nil, "create", "patch")
	for _, watch := range s.Observe.Watch {
		grant(watch.Namespaces(reach), watch.Group, watch.Plural, nil, "list", "watch")
	}
	if len(s.Managed()) > 0 {
		// Some API servers require this permission to set blockOwnerDeletion in an owner reference.
		grant(reach.Targets, s.Target.Group, s.Target.Plural+"/finalizers", nil, "update")
	}
	for _, managed := range s.Managed() {
		isPruned := s.Reconcile.Remote.Prune && !managed.Keep
		childVerbs := deleteIf(isPruned || mayDeleteChildren, "get", "list", "watch", "create", "patch")
		grant(reach.Children, managed.Group, managed.Plural, nil, childVerbs...)
	}
	server := s.Reconcile.Remote
	if server != nil {
		for _, secret := range server.secrets() {
			namespace := secret.Key(operatorNamespace).Namespace
			grant([]string{namespace}, "", "secrets", []string{secret.Name}, "list", "watch")
		}
	}
	return rules
}

// Roles returns the ServiceAccount, its roles, and a role that lets the operator impersonate only this account.
func (s *Spec) Roles(reach Reach, operator v1alpha1.ServiceAccountReference) []client.Object {
	objects := []client.Object{&corev1.ServiceAccount{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Account.Namespace, Name: s.Account.Name},
	}}
	name := "remote-operator:" + s.Name
	// Under the admission plugin OwnerReferencesPermissionEnforcement, only those may change an object's owners who may
	// delete it. Other API servers do not ask that, so a controller does not wait for the permission.
	rules := s.listRules(reach, operator.Namespace, s.changesOwners())
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		objects = append(objects, roleAndBinding(name, namespace, rules[namespace], s.Account)...)
	}
	impersonate := []rbacv1.PolicyRule{{
		APIGroups:     []string{""},
		Resources:     []string{"serviceaccounts"},
		ResourceNames: []string{s.Account.Name},
		Verbs:         []string{"impersonate"},
	}}
	return append(objects, roleAndBinding(name+":impersonate", s.Account.Namespace, impersonate, operator)...)
}

// roleAndBinding returns a Role and its RoleBinding, or the cluster-wide kinds if namespace is "". The same Go types
// serve for both, because they have the same fields.
func roleAndBinding(
	name, namespace string, rules []rbacv1.PolicyRule, account v1alpha1.ServiceAccountReference,
) []client.Object {
	kind := "Role"
	if namespace == "" {
		kind = "ClusterRole"
	}
	apiVersion := rbacv1.SchemeGroupVersion.String()
	metadata := metav1.ObjectMeta{Namespace: namespace, Name: name}
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}
	return []client.Object{
		&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: metadata, Rules: rules},
		&rbacv1.RoleBinding{
			TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "Binding"},
			ObjectMeta: metadata,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			Subjects:   []rbacv1.Subject{subject},
		},
	}
}
