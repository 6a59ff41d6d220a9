package cluster

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

// reader observes one RestateCluster. None of its fields can write to Kubernetes or to Restate.
type reader struct {
	reconciler.Reader
	settings   build.Settings
	sources    sources
	secrets    *cache.SecretLease
	configMaps *cache.ConfigMapLease
}

func (r reader) newObservation(cluster *v1.RestateCluster, now time.Time) decide.Observed {
	return decide.Observed{
		Cluster: cluster, Now: now, Settings: r.settings, ManagesNamespaces: r.sources.managesNamespaces(),
	}
}

// observeData reads the namespace and the claims, which is all that it takes to protect the data.
func (r reader) observeData(ctx context.Context, cluster *v1.RestateCluster, now time.Time) (decide.Observed, error) {
	seen := r.newObservation(cluster, now)
	seen.Claims = cache.Children[corev1.PersistentVolumeClaim](r.Cache, cluster)
	namespace, err := r.Current(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name}})
	seen.Namespace, _ = namespace.(*corev1.Namespace)
	return seen, err
}

func (r reader) observeRest(ctx context.Context, seen decide.Observed, dial dialer) (decide.Observed, error) {
	seen, err := r.withChildren(ctx, seen)
	if err != nil {
		return seen, err
	}
	for _, kind := range optionalKinds(r.settings) {
		if err := seen.Unavailable[kind]; err != nil && !cache.Unavailable(err) {
			return seen, err
		}
	}
	seen.TrustedCAs, seen.TrustedCAsErr = r.trustedCAs(ctx, seen.Cluster)
	if seen.Azure, err = r.azureObjects(ctx, seen); err != nil {
		return seen, err
	}
	if seen, err = r.withBackups(ctx, seen); err != nil {
		return seen, err
	}
	// This can be slow, and the nodes' answers must be fresh when they are acted on.
	seen.Admin = r.observeAdmin(ctx, seen, dial)
	r.secrets.ReleaseUnread()
	r.configMaps.ReleaseUnread()
	return r.withNodes(ctx, seen, func(pod string) node.Reader { return dial.node(pod) })
}

// observeDeletion reads the namespace and the claims from the API server, since a deletion gets no second chance.
func (r reader) observeDeletion(
	ctx context.Context, cluster *v1.RestateCluster, now time.Time,
) (decide.Observed, error) {
	seen, err := r.withChildren(ctx, r.newObservation(cluster, now))
	if err != nil {
		return seen, err
	}
	namespace := &corev1.Namespace{}
	if err := r.API.Get(ctx, client.ObjectKey{Name: cluster.Name}, namespace); err != nil {
		return seen, client.IgnoreNotFound(err)
	}
	seen.Namespace = namespace

	var claims corev1.PersistentVolumeClaimList
	own := client.MatchingLabels(v1.SelectorLabels(cluster.Name))
	err = r.API.List(ctx, &claims, client.InNamespace(cluster.Name), own)
	for i := range claims.Items {
		seen.Claims = append(seen.Claims, &claims.Items[i])
	}
	return seen, err
}

func (r reader) withChildren(ctx context.Context, seen decide.Observed) (decide.Observed, error) {
	key := client.ObjectKeyFromObject(seen.Cluster).String()
	for _, kind := range childKinds(r.settings) {
		seen.Children = append(seen.Children, r.Cache.Find(scheme.KindOf(kind), cache.ParentIndex, key)...)
	}
	seen.Unavailable = map[schema.GroupVersionKind]error{}
	for _, kind := range optionalKinds(r.settings) {
		seen.Unavailable[kind] = r.Cache.Watch(ctx, r.sources.children(cache.Unstructured(kind)))
		seen.Children = append(seen.Children, r.Cache.Find(kind, cache.ParentIndex, key)...)
	}

	named := metav1.ObjectMeta{Namespace: seen.Cluster.Name, Name: v1.ChildName}
	statefulSet, err := r.Current(ctx, &appsv1.StatefulSet{ObjectMeta: named})
	seen.StatefulSet, _ = statefulSet.(*appsv1.StatefulSet)
	return seen, err
}

// trustedCAs reads the Secrets whose content the pod template follows, if the spec asks for that.
func (r reader) trustedCAs(ctx context.Context, cluster *v1.RestateCluster) ([]*corev1.Secret, error) {
	security := cluster.Spec.Security
	if !security.RestartOnTrustedCAChange {
		return nil, nil
	}
	var secrets []*corev1.Secret
	for _, certificate := range security.TrustedCACerts {
		secret, err := r.secret(ctx, cluster.Name, certificate.SecretName, "spec.security.restartOnTrustedCaChange")
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// secret reads a Secret that a field needs. The shipped roles let the operator read none in a cluster's namespace.
func (r reader) secret(ctx context.Context, namespace, name, field string) (*corev1.Secret, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	secret, err := r.secrets.Get(ctx, key)
	switch {
	case apierrors.IsForbidden(err):
		return nil, result.Invalid(meta.FeatureNotEnabled,
			"%s needs the operator's permission to list and watch Secret %s. Grant it, or remove the field",
			field, key).RecheckAfter(cache.RecheckInterval)
	case err == nil && secret == nil:
		return nil, result.Missing(meta.SecretNotFound,
			"Secret %s does not exist, and %s needs it. Create it, or correct its name in the spec", key, field)
	}
	return secret, err
}

func (r reader) azureObjects(ctx context.Context, seen decide.Observed) (decide.AzureObjects, error) {
	var objects decide.AzureObjects
	if !seen.Cluster.Spec.Security.AzureWorkloadIdentity || !r.settings.Azure.Enabled() {
		return objects, nil
	}
	for _, child := range seen.Builder().AzureChildren() {
		if seen.Unavailable[child.GroupVersionKind()] != nil {
			continue
		}
		live, err := r.Current(ctx, child)
		if err != nil {
			return objects, err
		}
		if live != nil {
			objects.Named = append(objects.Named, live)
		}
	}
	var err error
	exported := types.NamespacedName{Namespace: seen.Cluster.Name, Name: build.AzureConfigMap}
	objects.Exported, err = r.configMaps.Get(ctx, exported)
	return objects, err
}
