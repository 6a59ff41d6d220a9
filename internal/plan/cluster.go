package plan

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func (v *verdicts) clusterRemoval(c *v1.RestateCluster) {
	if v.before.Cluster(c).DeletionPolicy() == v1.Delete {
		v.add(DataLoss, "removed, and its volumes are deleted")
	} else {
		v.add(Remove, "removed, volumes kept")
	}
}

func (v *verdicts) cluster(ctx context.Context, before, after *v1.RestateCluster) error {
	var running *appsv1.StatefulSet
	desired := v.after.Cluster(after).StatefulSet()
	if v.Live != nil {
		var err error
		if running, desired, err = v.liveNodes(ctx, after); err != nil {
			return err
		}
	} else if before != nil {
		running = v.before.Cluster(before).StatefulSet()
	}
	if running == nil {
		v.add(Create, "created with %s", count(ptr.Deref(desired.Spec.Replicas, 1), "node"))
		return nil
	}

	was := ptr.Deref(running.Spec.Replicas, 1)
	is := ptr.Deref(desired.Spec.Replicas, was)
	if before != nil && before.Spec.Compute.Replicas != nil && after.Spec.Compute.Replicas == nil {
		is = 1
	}
	v.nodes(was, is)
	if cause, pods := whatChanged(&running.Spec.Template, &desired.Spec.Template), min(was, is); cause != "" && pods > 0 {
		if running.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			v.add(Update, "the %s changed, which reaches each pod when you delete it (OnDelete)", cause)
		} else {
			v.add(Restart, "restarts %s, because the %s changed", count(pods, "pod"), cause)
		}
	}
	if before == nil {
		return nil
	}
	if size := after.Spec.Storage.StorageRequestBytes; size > before.Spec.Storage.StorageRequestBytes {
		v.add(Update, "grows the volumes to %s, with no restart", resource.NewQuantity(size, resource.BinarySI))
	}
	if policy := v.after.Cluster(after).DeletionPolicy(); policy == v1.Delete && v.before.Cluster(before).DeletionPolicy() != policy {
		v.add(Update, "from now on, removing it deletes its volumes")
	}
	return nil
}

func (v *verdicts) nodes(was, is int32) {
	switch {
	case is > was:
		v.add(Scale, "grows from %d to %s", was, count(is, "node"))
	case is == 0 && was > 0:
		v.add(Scale, "stops all nodes, volumes kept")
	case is < was:
		v.add(DataLoss, "shrinks from %d to %s without draining any", was, count(is, "node"))
	}
}

// liveNodes returns the StatefulSet that runs, if any, and what the operator would make of it.
func (v *verdicts) liveNodes(ctx context.Context, c *v1.RestateCluster) (running, desired *appsv1.StatefulSet, err error) {
	builder, running := v.after.Cluster(c), &appsv1.StatefulSet{}
	if found, err := v.running(ctx, builder.StatefulSet(), running); !found {
		return nil, builder.StatefulSet(), err
	}
	if c.Spec.Security.RestartOnTrustedCAChange {
		var secrets []*corev1.Secret
		for _, certificate := range c.Spec.Security.TrustedCACerts {
			secrets = append(secrets, &corev1.Secret{})
			err := v.Live.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: certificate.SecretName}, secrets[len(secrets)-1])
			if client.IgnoreNotFound(err) != nil {
				return nil, nil, err
			}
		}
		builder.FollowTrustedCAs(secrets)
	}
	desired = builder.StatefulSet()
	// The operator changes these around the running pods.
	desired.Spec.VolumeClaimTemplates = slices.Clone(running.Spec.VolumeClaimTemplates)
	template, err := preview(ctx, v.Live, desired, running,
		func(set *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &set.Spec.Template }, builder.KeepPlainCombine)
	if err != nil {
		return nil, nil, err
	}
	desired.Spec.Template = *template
	return running, desired, nil
}

func (v *verdicts) environment(ctx context.Context, before, after *v1beta1.RestateCloudEnvironment) error {
	if before == nil {
		return nil
	}
	builder := v.after.Tunnel(after)
	running, desired := v.before.Tunnel(before).Deployment(), builder.Deployment()
	template := &desired.Spec.Template
	if v.Live != nil {
		running = &appsv1.Deployment{}
		found, err := v.running(ctx, desired, running)
		if !found {
			return err
		}
		builder.FollowToken(desired, running, "")
		template, err = preview(ctx, v.Live, desired, running, func(pods *appsv1.Deployment) *corev1.PodTemplateSpec { return &pods.Spec.Template }, nil)
		if err != nil {
			return err
		}
	}
	was := ptr.Deref(running.Spec.Replicas, 1)
	if is := ptr.Deref(desired.Spec.Replicas, was); is != was {
		v.add(Scale, "scales the tunnel from %d to %s", was, count(is, "pod"))
	}
	if cause := whatChanged(&running.Spec.Template, template); cause != "" {
		v.add(Restart, "restarts the tunnel's %s, because the %s changed", count(was, "pod"), cause)
	}
	return nil
}
