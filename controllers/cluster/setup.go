package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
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
// +kubebuilder:rbac:roleName=cluster-policies,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cluster,groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=optional,groups=secrets-store.csi.x-k8s.io,resources=secretproviderclasses,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=optional,groups=vpcresources.k8s.aws,resources=securitygrouppolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=aws,groups=eks.services.k8s.aws,resources=podidentityassociations,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=gcp,groups=iam.cnrm.cloud.google.com,resources=iampolicymembers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=azure,groups=managedidentity.azure.com,resources=userassignedidentities;federatedidentitycredentials,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=azure,groups=authorization.azure.com,resources=roleassignments,verbs=get;list;watch;create;patch;delete

// Only zones, backups and restores need these, so the controller starts without them.
// +kubebuilder:rbac:roleName=optional-global,groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:roleName=optional,groups="",resources=pods,verbs=patch
// +kubebuilder:rbac:roleName=optional-global,groups=operator.restate.dev,resources=restatebackups,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=optional,groups="",resources=persistentvolumeclaims,verbs=create
// +kubebuilder:rbac:roleName=optional,groups=snapshot.storage.k8s.io,resources=volumesnapshots,verbs=get;create;delete
// +kubebuilder:rbac:roleName=optional-global,groups=snapshot.storage.k8s.io,resources=volumesnapshotcontents,verbs=get;create;delete
// +kubebuilder:rbac:roleName=optional,groups=operator.restate.dev,resources=restateversions,verbs=get

// The admission plugin OwnerReferencesPermissionEnforcement lets only those change an object's owners who may
// delete it. The operator does that after a restore, and never deletes one of these.
// +kubebuilder:rbac:roleName=adoption,groups="",resources=services;serviceaccounts,verbs=delete
// +kubebuilder:rbac:roleName=adoption,groups=policy,resources=poddisruptionbudgets,verbs=delete

// Start runs the controller until ctx ends.
func Start(ctx context.Context, shared *reconciler.Shared, settings Settings) error {
	r := reconciler.New(ctx, shared, &v1.RestateCluster{}, v1.ClusterFinalizer)
	watch := sources{watched: shared.Watched}
	c := &controller{
		settings: settings, sources: watch,
		secrets: cache.NewNamed[corev1.Secret](r.Cache), configMaps: cache.NewNamed[corev1.ConfigMap](r.Cache),
	}
	r.Ignore = func(cluster client.Object) bool { return !watch.watches(cluster.GetName()) }
	return r.Start(ctx, c, cache.Source{}, watch.all(settings.Settings)...)
}
