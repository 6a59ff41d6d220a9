package plan

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
)

func (o *objectPlan) environment(ctx context.Context, before, after *v1beta1.RestateCloudEnvironment) error {
	if before == nil {
		return nil
	}
	o.rules(rollout.RulesOfEnvironment(before), rollout.RulesOfEnvironment(after))
	builder := o.after.Tunnel(after)
	running, desired := o.before.Tunnel(before).Deployment(), builder.Deployment()
	template := &desired.Spec.Template
	if o.Live != nil {
		running = &appsv1.Deployment{}
		found, err := o.running(ctx, desired, running)
		if !found {
			return err
		}
		builder.FollowToken(desired, running, "")
		templateOf := func(tunnel *appsv1.Deployment) *corev1.PodTemplateSpec { return &tunnel.Spec.Template }
		template, err = preview(ctx, o.Live, desired, running, templateOf, nil)
		if err != nil {
			return err
		}
	}
	was := ptr.Deref(running.Spec.Replicas, 1)
	is := ptr.Deref(desired.Spec.Replicas, was)
	if is != was {
		o.add(Scale, "scales the tunnel from %d to %s", was, count(is, "pod"))
	}
	cause := o.causeOfRestart(&running.Spec.Template, template, func(e client.Object) corev1.PodTemplateSpec {
		return o.after.Tunnel(e.(*v1beta1.RestateCloudEnvironment)).Deployment().Spec.Template
	})
	if cause != "" {
		o.add(Restart, "restarts the tunnel's %s, because %s changed", count(was, "pod"), cause)
	}
	return nil
}
