// Package cloudenv reconciles RestateCloudEnvironments.
package cloudenv

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/cloudenv/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	DefaultImage           string
	WithoutNetworkPolicies bool
}

type controller struct {
	shared   *reconciler.Shared
	settings Settings
	secrets  *cache.Secrets
}

type request = reconciler.Request[*v1beta1.RestateCloudEnvironment]

func (c *controller) builder(r *request) build.Builder {
	return build.Builder{
		Environment: r.Object, Namespace: c.shared.Namespace,
		DefaultImage: c.settings.DefaultImage, WithoutNetworkPolicies: c.settings.WithoutNetworkPolicies,
	}
}

// Reconcile runs the tunnel. The environment is ready when it has a token and the tunnel's pods are available.
func (c *controller) Reconcile(ctx context.Context, r *request) result.Result {
	serviceName := r.Object.TunnelObjectName()
	if len(validation.IsDNS1035Label(serviceName)) > 0 {
		return result.Stall(meta.InvalidSpec,
			"%s is no valid name for a Service. Create the environment under a name without dots", serviceName)
	}
	cloud, err := urls.NewCloud(r.Object)
	if err != nil {
		return result.Of(err)
	}
	name := types.NamespacedName{Namespace: c.shared.Namespace, Name: r.Object.Spec.Authentication.Secret.Name}
	secret, err := c.secrets.Get(ctx, r.Key, name)
	if err != nil {
		return result.Of(err)
	}
	c.secrets.Release(r.Key, name)

	// The tunnel is reconciled even if the token cannot be read, because its pods may still have a valid one.
	token, tokenErr := cloud.Token(secret, name.Namespace)
	tunnel := c.ensureTunnel(ctx, r, token)
	if tunnel.Failed() || tunnel.Class == result.Unchanged {
		return tunnel
	}
	if tokenErr != nil {
		return result.Of(tokenErr)
	}
	warnAboutSpec(r)
	return result.First(tunnel, result.Ready(meta.Reconciled, "The token is there, and the tunnel is available"))
}

// warnAboutSpec records, once per generation, the settings that are unsafe or have no effect.
func warnAboutSpec(r *request) {
	spec := r.Object.Spec.Tunnel
	if !r.NewGeneration() {
		return
	}
	if spec.RemoteProxy && len(spec.RemoteProxyPeers) == 0 {
		r.Warn(meta.RemoteProxyOpen, "Every pod can use the environment's admin API through the remote proxy. "+
			"Limit that with spec.tunnel.remoteProxyPeers")
	}
	renamesTunnel := func(v corev1.EnvVar) bool {
		return v.Name == "RESTATE_TUNNEL_NAME" && v.Value != r.Object.TunnelName()
	}
	if slices.ContainsFunc(spec.Env, renamesTunnel) {
		r.Warn(meta.SettingIgnored, "Registered URLs do not follow RESTATE_TUNNEL_NAME. Set spec.tunnel.name instead")
	}
}

// Forget ends the watch of the object's Secret.
func (c *controller) Forget(key types.NamespacedName) { c.secrets.Release(key) }
