package cloudenv

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ensureTunnel blocks until the tunnel is available.
func (c *controller) ensureTunnel(ctx context.Context, r *request, token string) result.Result {
	builder := c.builder(r)
	if refusal := builder.Check(); refusal.Blocks() {
		return refusal
	}
	desired := builder.Deployment()
	live := cache.Get[appsv1.Deployment](r.Cache, desired.Namespace, desired.Name)
	builder.FollowToken(desired, live, token)
	adoption := c.adoptRestored(r, live, desired)
	if len(adoption) > 0 {
		// The reconcile ends here, because the applies below must see the new owners in the cache.
		return result.First(result.Of(r.Act(ctx, adoption, nil)), result.KeepStatus())
	}

	// The policy and the budget come before the pods that they protect.
	if !c.settings.WithoutNetworkPolicies {
		policy, wantsPolicy := builder.NetworkPolicy()
		if err := ensureOptional(ctx, r, policy, wantsPolicy); err != nil {
			return result.Of(err)
		}
	}
	budget, wantsBudget := builder.DisruptionBudget()
	if err := ensureOptional(ctx, r, budget, wantsBudget); err != nil {
		return result.Of(err)
	}

	templateOf := func(tunnel *appsv1.Deployment) *corev1.PodTemplateSpec { return &tunnel.Spec.Template }
	if err := apply.HoldTemplate(ctx, r.DryRun, desired, live, templateOf, nil); err != nil {
		return result.Of(err)
	}
	applied, err := apply.Apply(ctx, r.Writer, desired, claimingOurs(r))
	if err != nil {
		return result.Of(err)
	}
	if err := r.Writer.Ensure(ctx, builder.Service(), claimingOurs(r)); err != nil {
		return result.Of(err)
	}
	return awaitPods(ctx, r, applied)
}

func ensureOptional(ctx context.Context, r *request, child client.Object, wanted bool) error {
	if wanted {
		return r.Writer.Ensure(ctx, child, claimingOurs(r))
	}
	return r.Writer.DeleteIfOwned(ctx, child)
}

func claimingOurs(r *request) apply.Option {
	return apply.Claiming(func(live client.Object) bool { return isOurs(r, live) })
}

// isOurs reports whether a child belongs to the environment. It builds its own owner reference, because the
// builder sets none while the environment is being deleted.
func isOurs(r *request, live client.Object) bool {
	owned := &metav1.PartialObjectMetadata{}
	owned.OwnerReferences = []metav1.OwnerReference{kube.OwnerReference(r.Object, true)}
	return kube.Ours(live, owned)
}

// adoptRestored returns the patches for the children that have come back from a backup. live may be nil.
func (c *controller) adoptRestored(r *request, live, desired *appsv1.Deployment) action.List {
	var digest string
	if live != nil {
		digest = live.Annotations[meta.TemplateDigestAnnotation]
	}
	var patches action.List
	for _, kind := range c.settings.childKinds() {
		for _, child := range r.Cache.Find(scheme.KindOf(kind), cache.ParentIndex, r.Key.String()) {
			if !kube.IsRestored(child, r.Object, digest != "") {
				continue
			}
			// The next apply must remove from these what the spec has dropped since the backup.
			var claimed [][]string
			switch child.(type) {
			case *networkingv1.NetworkPolicy:
				claimed = [][]string{{"spec"}}
			case *appsv1.Deployment:
				if digest != "" && digest != kube.TemplateDigest(&desired.Spec.Template) {
					claimed = [][]string{{"spec", "template"}}
				}
			}
			patches = append(patches, action.Adopt(child, desired.OwnerReferences, claimed...)...)
		}
	}
	if len(patches) == 0 {
		return nil
	}
	return append(action.List{action.Confirm{}}, patches...)
}
