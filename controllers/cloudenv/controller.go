// Package cloudenv reconciles RestateCloudEnvironments.
package cloudenv

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/tunnel"
	"github.com/restate-gitops/restate-operator/internal/endpoint"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// +kubebuilder:rbac:roleName=cloudenv-global,groups=restate.dev,resources=restatecloudenvironments,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=cloudenv-global,groups=restate.dev,resources=restatecloudenvironments/status,verbs=patch
// +kubebuilder:rbac:roleName=cloudenv,groups=restate.dev,resources=restatedeployments,verbs=list
// +kubebuilder:rbac:roleName=cloudenv,groups=operator.restate.dev,resources=restateversions,verbs=list
// +kubebuilder:rbac:roleName=cloudenv-home,groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:roleName=cloudenv-home,groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-home,groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-home,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=cloudenv-home,groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete

// Settings are the operator's flags that this controller needs.
type Settings struct {
	DefaultImage string
}

type controller struct {
	process  *frame.Process
	settings Settings
	secrets  *watch.Secrets
}

type pass = frame.Pass[*v1beta1.RestateCloudEnvironment]

// Start runs the controller until ctx ends.
func Start(ctx context.Context, process *frame.Process, settings Settings) error {
	f := frame.New(ctx, process, &v1beta1.RestateCloudEnvironment{}, v1beta1.CloudEnvironmentFinalizer)
	var sources []watch.Source
	for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &networkingv1.NetworkPolicy{}, &policyv1.PodDisruptionBudget{}} {
		sources = append(sources, watch.Source{
			Object: kind, Namespaces: []string{process.Namespace}, Selector: labels.SelectorFromSet(labels.Set{meta.NameLabel: tunnel.AppName}),
			Parent: func(child client.Object) (types.NamespacedName, bool) {
				name, found := strings.CutPrefix(child.GetName(), "tunnel-")
				return types.NamespacedName{Name: name}, found
			},
		})
	}
	return f.Start(ctx, &controller{process: process, settings: settings, secrets: watch.NewNamed[corev1.Secret](f.Cache)}, watch.Source{}, sources...)
}

func (c *controller) builder(p *pass) tunnel.Builder {
	return tunnel.Builder{Environment: p.Object, Namespace: c.process.Namespace, DefaultImage: c.settings.DefaultImage}
}

// Reconcile runs the tunnel. The environment is ready when it has a token and the tunnel's pods are available.
func (c *controller) Reconcile(ctx context.Context, p *pass) (outcome.Outcome, error) {
	if problems := validation.IsDNS1035Label(p.Object.TunnelObjectName()); len(problems) > 0 {
		return outcome.Stall(meta.InvalidSpec, "%s is no valid name for a Service. Create the environment under a name without dots",
			p.Object.TunnelObjectName()), nil
	}
	cloud, err := endpoint.NewCloud(p.Object)
	if err != nil {
		return outcome.Outcome{}, err
	}
	name := types.NamespacedName{Namespace: c.process.Namespace, Name: p.Object.Spec.Authentication.Secret.Name}
	secret, err := c.secrets.Get(ctx, p.Key, name)
	if err != nil {
		return outcome.Outcome{}, err
	}
	c.secrets.Release(p.Key, name)
	token, tokenErr := cloud.Token(secret, name.Namespace)

	pods, err := c.ensureTunnel(ctx, p, token)
	if err != nil || tokenErr != nil {
		return outcome.Outcome{}, cmp.Or(err, tokenErr)
	}
	advise(p)
	if desired, status := *pods.Spec.Replicas, pods.Status; status.ObservedGeneration < pods.Generation ||
		status.UpdatedReplicas < desired || status.AvailableReplicas < desired || status.Replicas > status.UpdatedReplicas {
		return outcome.Wait(meta.TunnelNotAvailable, "Waiting for the %d pods of Deployment %s/%s to be up to date and available",
			desired, pods.Namespace, pods.Name), nil
	}
	return outcome.Finish(meta.Reconciled, "The token is there, and the tunnel is available"), nil
}

func (c *controller) ensureTunnel(ctx context.Context, p *pass, token string) (*appsv1.Deployment, error) {
	build := c.builder(p)
	ours := apply.Claiming(func(live client.Object) bool { return isOurs(p, live) })
	// The guard comes before what it guards.
	policy, wantsPolicy := build.NetworkPolicy()
	budget, wantsBudget := build.DisruptionBudget()
	for child, wanted := range map[client.Object]bool{policy: wantsPolicy, budget: wantsBudget} {
		var err error
		if wanted {
			err = p.Writer.Ensure(ctx, child, ours)
		} else {
			err = p.Writer.Remove(ctx, child)
		}
		if err != nil {
			return nil, err
		}
	}

	desired := build.Deployment()
	live := watch.Get[appsv1.Deployment](p.Cache, desired.Namespace, desired.Name)
	build.FollowToken(desired, live, token)
	template := func(pods *appsv1.Deployment) *corev1.PodTemplateSpec { return &pods.Spec.Template }
	if err := apply.HoldTemplate(ctx, c.process.Client, desired, live, template, nil); err != nil {
		return nil, err
	}
	pods, err := apply.Apply(ctx, p.Writer, desired, ours)
	if err != nil {
		return nil, err
	}
	return pods, p.Writer.Ensure(ctx, build.Service(), ours)
}

// isOurs also holds while the environment terminates, when the builder names no owner.
func isOurs(p *pass, live client.Object) bool {
	owned := &metav1.PartialObjectMetadata{}
	owned.OwnerReferences = []metav1.OwnerReference{apply.OwnerReference(p.Object, true)}
	return apply.Ours(live, owned)
}

func advise(p *pass) {
	spec := p.Object.Spec.Tunnel
	if !p.NewGeneration() {
		return
	}
	if spec.RemoteProxy && len(spec.RemoteProxyPeers) == 0 {
		p.Warn(meta.RemoteProxyOpen, "Every pod can use the environment's admin API through the remote proxy. Limit that with spec.tunnel.remoteProxyPeers")
	}
	if slices.ContainsFunc(spec.Env, func(v corev1.EnvVar) bool { return v.Name == "RESTATE_TUNNEL_NAME" && v.Value != p.Object.TunnelName() }) {
		p.Warn(meta.SettingIgnored, "Registered URLs do not follow RESTATE_TUNNEL_NAME. Set spec.tunnel.name instead")
	}
}

// Forget ends the watch of the object's Secret.
func (c *controller) Forget(key types.NamespacedName) { c.secrets.Release(key) }
