package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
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
		if err := nodes.CheckSizes(after.Spec.Cluster, ptr.Deref(desired.Spec.Replicas, 1), 0).Problem(); err != nil {
			return err
		}
		v.add(Create, "created with %s", count(ptr.Deref(desired.Spec.Replicas, 1), "node"))
		return nil
	}

	was := ptr.Deref(running.Spec.Replicas, 1)
	is := ptr.Deref(desired.Spec.Replicas, was)
	if err := v.checkNodes(ctx, before, after, running); err != nil {
		return err
	}
	v.nodes(after, was, is)
	pods := min(was, is)
	if is > 0 && after.Spec.Cluster.ScaleDown != v1.ScaleDownImmediate {
		// The roll comes before the shrink.
		pods = was
	}
	if cause := whatChanged(&running.Spec.Template, &desired.Spec.Template); cause != "" && pods > 0 {
		// The operator's own OnDelete lasts only as long as a roll.
		rolling := before != nil && slices.Contains([]meta.Reason{meta.NodesRolling, meta.RollStopped}, meta.Reason(conditions.GetReason(before, meta.ReadyCondition)))
		switch {
		case running.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType && !rolling:
			v.add(Update, "the %s changed, which reaches each pod when you delete it (OnDelete)", cause)
		case before != nil && conditions.IsFalse(before, meta.PacedRollsCondition):
			v.add(Restart, "restarts %s without waiting for Restate, because the %s changed", count(pods, "pod"), cause)
		default:
			v.add(Restart, "restarts %s, because the %s changed", count(pods, "pod"), cause)
		}
	}
	if before == nil {
		return nil
	}
	if copies := after.Spec.Cluster.Replication; copies > 0 && copies != before.Spec.Cluster.Replication {
		v.add(Update, "sets the replication to %d, once it has the nodes for that", copies)
	}
	if size := after.Spec.Storage.StorageRequestBytes; size > before.Spec.Storage.StorageRequestBytes {
		v.add(Update, "grows the volumes to %s, with no restart", resource.NewQuantity(size, resource.BinarySI))
	}
	if policy := v.after.Cluster(after).DeletionPolicy(); policy == v1.Delete && v.before.Cluster(before).DeletionPolicy() != policy {
		v.add(Update, "from now on, removing it deletes its volumes")
	}
	return nil
}

// checkNodes gives the operator's objection to a change of the nodes, as an error.
func (v *verdicts) checkNodes(ctx context.Context, before, after *v1.RestateCluster, running *appsv1.StatefulSet) error {
	before = cmp.Or(before, after)
	spec, was := after.Spec.Cluster, ptr.Deref(running.Spec.Replicas, 1)
	is, image := ptr.Deref(after.Spec.Compute.Replicas, was), running.Spec.Template.Spec.Containers[0].Image
	var upgrade, shrink result.Result
	if !spec.SkipVersionCheck && image != after.Spec.Compute.Image {
		ran, err := v.versionsRun(ctx, after.Name, image)
		if err != nil {
			return err
		}
		upgrade = nodes.CheckUpgrade(ran, after.Spec.Compute.Image)
	}
	if is > 0 && is < was && spec.ScaleDown != v1.ScaleDownImmediate {
		copies := before.Spec.Cluster.Replication
		if live := before.Status.Replication; live != nil {
			copies = max(nodes.Copies(live.Partitions), nodes.Copies(live.Logs))
		}
		shrink = nodes.CheckShrink(is, cmp.Or(spec.Replication, copies), v.after.Cluster(after).HasSnapshots())
	}
	partitions := cmp.Or(ptr.Deref(before.Status.Partitions, v1.PartitionsStatus{}).Total, before.Spec.Cluster.Partitions)
	return result.First(upgrade, shrink, nodes.CheckSizes(spec, is, partitions)).Problem()
}

// versionsRun returns the versions that are noted on a cluster's volumes, or else that of the old image.
func (v *verdicts) versionsRun(ctx context.Context, cluster, image string) (ran []string, err error) {
	var claims corev1.PersistentVolumeClaimList
	if v.Live != nil {
		err = v.Live.List(ctx, &claims, client.InNamespace(cluster), client.MatchingLabels(v1.SelectorLabels(cluster)))
	}
	for _, claim := range claims.Items {
		if noted := claim.Annotations[meta.VersionAnnotation]; noted != "" {
			ran = append(ran, noted)
		}
	}
	if len(ran) == 0 {
		ran = []string{nodes.VersionOf(image)}
	}
	return ran, err
}

func (v *verdicts) nodes(c *v1.RestateCluster, was, is int32) {
	switch {
	case is > 1 && was == 1 && c.Spec.Cluster.Replication < 2:
		v.add(Scale, "grows from 1 to %d nodes, and keeps one copy of its data unless its replication is raised", is)
	case is > was:
		v.add(Scale, "grows from %d to %s", was, count(is, "node"))
	case is == 0 && was > 0:
		v.add(Scale, "stops all nodes, volumes kept")
	case is < was && c.Spec.Cluster.ScaleDown == v1.ScaleDownImmediate:
		v.add(DataLoss, "shrinks from %d to %s without draining any (scaleDown Immediate)", was, count(is, "node"))
	case is < was:
		v.add(Scale, "shrinks from %d to %s, draining one at a time and then deleting its volume", was, count(is, "node"))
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
		builder = builder.WithTrustedCAs(secrets)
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
