package cloudenv

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/cloudenv/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// +kubebuilder:rbac:roleName=cloudenv-global,groups=restate.dev,resources=restatecloudenvironments,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=cloudenv-global,groups=restate.dev,resources=restatecloudenvironments/status,verbs=patch
// +kubebuilder:rbac:roleName=cloudenv,groups=restate.dev,resources=restatedeployments,verbs=list
// +kubebuilder:rbac:roleName=cloudenv,groups=operator.restate.dev,resources=restateversions,verbs=list
// +kubebuilder:rbac:roleName=cloudenv-home,groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:roleName=cloudenv-home,groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-home,groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-policies-home,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-home,groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete

// Start runs the controller until ctx ends.
func Start(ctx context.Context, shared *reconciler.Shared, settings Settings) error {
	r := reconciler.New(ctx, shared, &v1beta1.RestateCloudEnvironment{}, v1beta1.CloudEnvironmentFinalizer)
	var sources []cache.Source
	for _, kind := range settings.childKinds() {
		sources = append(sources, cache.Source{
			Object: kind, Namespaces: []string{shared.Namespace}, Parent: environmentOf,
			Selector: labels.SelectorFromSet(labels.Set{meta.NameLabel: build.AppName}),
		})
	}
	c := &controller{shared: shared, settings: settings, secrets: cache.NewNamed[corev1.Secret](r.Cache)}
	return r.Start(ctx, c, cache.Source{}, sources...)
}

func (s Settings) childKinds() []client.Object {
	kinds := []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &policyv1.PodDisruptionBudget{}}
	if s.WithoutNetworkPolicies {
		return kinds
	}
	return append(kinds, &networkingv1.NetworkPolicy{})
}

func environmentOf(child client.Object) (types.NamespacedName, bool) {
	name, found := strings.CutPrefix(child.GetName(), "tunnel-")
	return types.NamespacedName{Name: name}, found
}
