package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

// authorizer answers the reviews with which a client asks about its own permissions.
type authorizer struct {
	client.Client
	mu sync.Mutex
	// rules are what RBAC grants, by namespace. Those under "" hold everywhere.
	rules map[string][]authorizationv1.ResourceRule
	// webhookAllows stands for an authorizer besides RBAC, whose grants no list of rules shows.
	webhookAllows bool
	err           error

	rulesReviews, accessReviews int
}

func (a *authorizer) Create(_ context.Context, object client.Object, opts ...client.CreateOption) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(new(client.CreateOptions).ApplyOptions(opts).DryRun) == 0 {
		return errors.New("a review must be a dry run")
	}
	switch review := object.(type) {
	case *authorizationv1.SelfSubjectRulesReview:
		if review.Spec.Namespace == "" {
			return errors.New("a rules review must name a namespace")
		}
		a.rulesReviews++
		review.Status.ResourceRules = slices.Concat(a.rules[""], a.rules[review.Spec.Namespace])
	case *authorizationv1.SelfSubjectAccessReview:
		a.accessReviews++
		review.Status.Allowed = a.webhookAllows
	}
	return a.err
}

func grant(namespace, verb, group, resource string, names ...string) map[string][]authorizationv1.ResourceRule {
	return map[string][]authorizationv1.ResourceRule{namespace: {{
		Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names,
	}}}
}

func TestMissingPermissions(t *testing.T) {
	const (
		scale  = "patch deployments.apps/scale in shop"
		secret = "get secrets token in shop"
		nodes  = "list nodes"
	)
	needed := []Permission{
		{Verb: "patch", Group: "apps", Resource: "deployments", Subresource: "scale", Namespace: "shop"},
		{Verb: "get", Resource: "secrets", Name: "token", Namespace: "shop"},
		{Verb: "list", Resource: "nodes"},
	}
	all := []string{secret, nodes, scale}
	tests := map[string]struct {
		rules map[string][]authorizationv1.ResourceRule
		want  []string
	}{
		"without rules all are missing, in order":      {want: all},
		"cluster-wide wildcards grant all":             {rules: grant("", "*", "*", "*")},
		"a role grants nothing cluster-wide":           {rules: grant("shop", "*", "*", "*"), want: []string{nodes}},
		"a role in another namespace grants nothing":   {rules: grant("bank", "*", "*", "*"), want: all},
		"another verb grants nothing":                  {rules: grant("", "watch", "*", "*"), want: all},
		"another group grants nothing":                 {rules: grant("", "*", "batch", "*"), want: all},
		"a resource does not grant its subresource":    {rules: grant("", "patch", "apps", "deployments"), want: all},
		"a rule for other names does not grant a name": {rules: grant("", "*", "*", "*", "other"), want: all},
		"a subresource is granted by its own rule": {
			rules: grant("", "patch", "apps", "deployments/scale"), want: []string{secret, nodes},
		},
		"a rule for a name grants that name": {
			rules: grant("shop", "get", "", "secrets", "token"), want: []string{nodes, scale},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			api := &authorizer{rules: test.rules}
			got, err := MissingPermissions(t.Context(), api, needed)
			if err != nil || !slices.Equal(got, test.want) {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
			// There is one rules review per namespace, and an access review only for what those do not grant.
			if api.rulesReviews != 2 || api.accessReviews != len(test.want) {
				t.Errorf("sent %d rules reviews and %d access reviews", api.rulesReviews, api.accessReviews)
			}
		})
	}

	t.Run("an authorizer besides RBAC can grant them", func(t *testing.T) {
		if got, err := MissingPermissions(t.Context(), &authorizer{webhookAllows: true}, needed); len(got) > 0 || err != nil {
			t.Errorf("got %q and %v", got, err)
		}
	})
	t.Run("one that is needed twice is named once", func(t *testing.T) {
		if got, err := MissingPermissions(t.Context(), &authorizer{}, slices.Repeat(needed, 2)); !slices.Equal(got, all) {
			t.Errorf("got %q and %v", got, err)
		}
	})
	t.Run("a failed review is an error", func(t *testing.T) {
		api := &authorizer{err: errors.New("connection refused")}
		if got, err := MissingPermissions(t.Context(), api, needed); !errors.Is(err, api.err) {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestExpandListsEachVerbOnEachResourceAndName(t *testing.T) {
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{"apps"}, Resources: []string{"replicasets", "replicasets/scale"}, Verbs: []string{"get", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: []string{"a", "b"}},
	}
	var got []string
	for _, permission := range Expand(rules, "shop") {
		got = append(got, Describe(permission))
	}
	want := []string{
		"get replicasets.apps in shop", "patch replicasets.apps in shop",
		"get replicasets.apps/scale in shop", "patch replicasets.apps/scale in shop",
		"get secrets a in shop", "get secrets b in shop",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatAControllerNeedsDependsOnItsScope(t *testing.T) {
	tests := map[string]struct {
		scope Scope
		want  string
	}{
		"an operator for all namespaces needs its rules cluster-wide": {
			scope: Scope{Namespace: "home", WithoutNetworkPolicies: true},
			want:  "[{cluster-global } {cluster-home home} {cluster } {cluster-namespaces }]",
		},
		"a confined one needs them in each namespace, and creates no namespaces": {
			scope: Scope{Namespace: "home", Watched: []string{"shop", "bank"}, WithoutNetworkPolicies: true},
			want:  "[{cluster-global } {cluster-home home} {cluster shop} {cluster bank}]",
		},
		"leader election needs leases at home, and NetworkPolicies are needed where the cluster's other children are": {
			scope: Scope{Namespace: "home", Watched: []string{"shop"}, LeaderElect: true},
			want: "[{cluster-global } {cluster-home home} {cluster shop} " +
				"{cluster-policies-global } {cluster-policies-home home} {cluster-policies shop} {leases home}]",
		},
	}
	for name, test := range tests {
		if got := fmt.Sprint(test.scope.Needs(v1.ClusterKind)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
