package cluster

import (
	"bytes"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

func (p *pass) checkSpec(context.Context) (outcome.Outcome, error) {
	return p.build.Check().Counted(), nil
}

func (p *pass) ensureNetworkPolicies(ctx context.Context) (outcome.Outcome, error) {
	wanted, unwanted := p.build.NetworkPolicies()
	for _, policy := range wanted {
		if err := p.Writer.Ensure(ctx, policy); err != nil {
			return proceed(err)
		}
	}
	for _, policy := range unwanted {
		if err := p.Writer.Remove(ctx, policy); err != nil {
			return proceed(err)
		}
	}
	return proceed(nil)
}

func (p *pass) ensureBasics(ctx context.Context) (outcome.Outcome, error) {
	for _, child := range p.build.Basics() {
		if err := p.Writer.Ensure(ctx, child); err != nil {
			return proceed(err)
		}
	}
	var err error
	p.headless, err = apply.Apply(ctx, p.Writer, p.build.HeadlessService())
	return proceed(err)
}

// ensureOptional applies or removes a child of an API that need not be installed. A wanted child
// whose API is missing is an error, so that the pods never roll without what it gives them.
func (p *pass) ensureOptional(ctx context.Context, child *unstructured.Unstructured, wanted bool) (*unstructured.Unstructured, error) {
	err := p.Cache.Watch(ctx, p.children(watch.Unstructured(child.GroupVersionKind())))
	switch {
	case !wanted && watch.Unavailable(err):
		return child, nil
	case err != nil:
		return nil, err
	case !wanted:
		return child, p.Writer.Remove(ctx, child)
	}
	return apply.Apply(ctx, p.Writer, child)
}

func (p *pass) ensureKeys(ctx context.Context) (outcome.Outcome, error) {
	class, wanted := p.build.SecretProviderClass()
	if _, err := p.ensureOptional(ctx, class, wanted); err != nil {
		return proceed(err)
	}

	security := p.Object.Spec.Security
	var read []types.NamespacedName
	defer func() { p.secrets.Release(p.Key, read...) }()
	if !security.RestartOnTrustedCAChange {
		return proceed(nil)
	}
	var secrets []*corev1.Secret
	for _, certificate := range security.TrustedCACerts {
		name := types.NamespacedName{Namespace: p.Key.Name, Name: certificate.SecretName}
		read = append(read, name)
		secret, err := p.secrets.Get(ctx, p.Key, name)
		switch {
		case apierrors.IsForbidden(err):
			return outcome.Stall(meta.FeatureNotEnabled,
				"spec.security.restartOnTrustedCaChange needs the operator's right to list and watch Secret %s. Grant it, or remove the field",
				name).Within(watch.RecheckInterval), nil
		case err != nil:
			return proceed(err)
		case secret == nil:
			return outcome.Wait(meta.SecretNotFound, "Secret %s does not exist", name), nil
		}
		secrets = append(secrets, secret)
	}
	p.build.FollowTrustedCAs(secrets)
	return proceed(nil)
}

// pruneConfigMaps deletes the configs that no pod uses and no revision could return to.
func (p *pass) pruneConfigMaps(ctx context.Context) (outcome.Outcome, error) {
	current := p.build.ConfigMap()
	old := slices.DeleteFunc(watch.Children[corev1.ConfigMap](p.Cache, p.Object), func(config *corev1.ConfigMap) bool {
		return config.Name == current.Name || !strings.HasPrefix(config.Name, build.ConfigMapPrefix) || !apply.Ours(config, current)
	})
	if len(old) == 0 {
		return proceed(nil)
	}
	pods, err := p.pods(ctx)
	if err != nil {
		return proceed(err)
	}
	var revisions appsv1.ControllerRevisionList
	if err := p.API.List(ctx, &revisions, client.InNamespace(p.Key.Name), client.MatchingLabels(v1.SelectorLabels(p.Key.Name))); err != nil {
		return proceed(err)
	}
	for _, config := range old {
		used := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == config.Name })
		}) || slices.ContainsFunc(revisions.Items, func(revision appsv1.ControllerRevision) bool {
			return bytes.Contains(revision.Data.Raw, []byte(`"`+config.Name+`"`))
		})
		if used {
			// Applying it again removes the tool keys that the Rust operator copied onto it.
			kept := current.DeepCopy()
			kept.Name, kept.Data = config.Name, config.Data
			err = p.Writer.Ensure(ctx, kept)
		} else {
			err = p.Writer.Delete(ctx, config, metav1.DeletePropagationBackground)
		}
		if err != nil {
			return proceed(err)
		}
	}
	return proceed(nil)
}

// pods returns the cluster's nodes. They are needed too seldom to be cached.
func (p *pass) pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := p.API.List(ctx, &pods, client.InNamespace(p.Key.Name), client.MatchingLabels(v1.SelectorLabels(p.Key.Name)))
	return pods.Items, err
}
