package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// +kubebuilder:rbac:roleName=cluster-global,groups=restate.dev,resources=restateclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=cluster-global,groups=restate.dev,resources=restateclusters/status,verbs=patch
// +kubebuilder:rbac:roleName=cluster-namespaces,groups="",resources=namespaces,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:roleName=cluster,groups="",resources=services;serviceaccounts,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=cluster,groups="",resources=configmaps,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups="",resources=persistentvolumeclaims,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups="",resources=pods,verbs=list;delete
// +kubebuilder:rbac:roleName=cluster,groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups=apps,resources=controllerrevisions,verbs=list
// +kubebuilder:rbac:roleName=cluster,groups=batch,resources=jobs,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=optional,groups=secrets-store.csi.x-k8s.io,resources=secretproviderclasses,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=optional,groups=vpcresources.k8s.aws,resources=securitygrouppolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=aws,groups=eks.services.k8s.aws,resources=podidentityassociations,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=gcp,groups=iam.cnrm.cloud.google.com,resources=iampolicymembers,verbs=get;list;watch;create;patch;delete

// Start runs the controller until ctx ends.
func Start(ctx context.Context, process *frame.Process, settings Settings) error {
	f := frame.New(ctx, process, &v1.RestateCluster{}, v1.ClusterFinalizer)
	c := &controller{process: process, settings: settings, secrets: watch.NewNamed[corev1.Secret](f.Cache)}

	budgets := c.children(&policyv1.PodDisruptionBudget{})
	budgets.Matters = watch.SpecOrMetadataChanged
	sources := []watch.Source{budgets}
	for _, kind := range []client.Object{
		&appsv1.StatefulSet{}, &batchv1.Job{}, &corev1.ConfigMap{}, &corev1.PersistentVolumeClaim{},
		&corev1.Service{}, &corev1.ServiceAccount{}, &networkingv1.NetworkPolicy{},
	} {
		sources = append(sources, c.children(kind))
	}
	if c.managesNamespaces() {
		sources = append(sources, c.children(&corev1.Namespace{}))
	} else {
		f.Ignore = func(cluster client.Object) bool { return !slices.Contains(process.Watched, cluster.GetName()) }
	}
	return f.Start(ctx, c, watch.Source{}, sources...)
}

// managesNamespaces is false for an operator that is confined to some, which others must then provide.
func (c *controller) managesNamespaces() bool { return len(c.process.Watched) == 0 }

func (c *controller) children(object client.Object) watch.Source {
	named, _ := labels.NewRequirement(meta.NameLabel, selection.In, []string{v1.ChildName, build.AWSCanaryName, build.GCPCanaryName, build.ControlName})
	return watch.Source{Object: object, Namespaces: c.process.Watched, Selector: labels.NewSelector().Add(*named), Parent: clusterOf}
}

// clusterOf goes by namespace, since a label can name a cluster from anywhere.
func clusterOf(child client.Object) (types.NamespacedName, bool) {
	if child.GetNamespace() == "" {
		return types.NamespacedName{Name: child.GetName()}, true
	}
	return types.NamespacedName{Name: child.GetNamespace()}, child.GetLabels()[meta.InstanceLabel] == child.GetNamespace()
}
