package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	clusterbuild "github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func (o *objectPlan) cluster(ctx context.Context, before, after *v1.RestateCluster) error {
	var running *appsv1.StatefulSet
	desired := o.after.Cluster(after).StatefulSet()
	if o.Live != nil {
		var err error
		running, desired, err = o.liveNodes(ctx, after)
		if err != nil {
			return err
		}
	} else if before != nil {
		running = o.before.Cluster(before).StatefulSet()
	}
	if running == nil {
		replicas := ptr.Deref(desired.Spec.Replicas, 1)
		err := cmp.Or(o.after.CheckNew(after), nodes.CheckSizes(after.Spec.Cluster, replicas, 0).Problem())
		if err != nil {
			return err
		}
		if after.Spec.Restore == nil {
			o.add(Create, "created with %s", count(replicas, "node"))
		} else if err := o.restore(ctx, after, replicas); err != nil {
			return err
		}
		o.schedule(before, after)
		return nil
	}
	if err := o.checkLateRestore(before, after); err != nil {
		return err
	}

	was := ptr.Deref(running.Spec.Replicas, 1)
	is := ptr.Deref(desired.Spec.Replicas, was)
	if err := o.checkChange(before, after, running, desired); err != nil {
		return err
	}
	if err := o.checkNodes(ctx, before, after, running); err != nil {
		return err
	}
	o.nodes(after, was, is)
	pods := min(was, is)
	if is > 0 && after.Spec.Cluster.ScaleDown != v1.ScaleDownImmediate {
		// The operator restarts all the nodes before it drains and removes any of them.
		pods = was
	}
	templateOf := func(c client.Object) corev1.PodTemplateSpec {
		return o.after.Cluster(c.(*v1.RestateCluster)).StatefulSet().Spec.Template
	}
	cause := o.causeOfRestart(&running.Spec.Template, &desired.Spec.Template, templateOf)
	if cause != "" && pods > 0 {
		o.restart(before, running, pods, cause)
	}
	if before != nil {
		o.clusterSettings(before, after)
		o.zones(before.Spec.Cluster.Zones, after.Spec.Cluster.Zones)
		o.schedule(before, after)
	}
	return nil
}

// restart reports how a changed pod template reaches a cluster's pods. before is nil if only the StatefulSet exists.
func (o *objectPlan) restart(before *v1.RestateCluster, running *appsv1.StatefulSet, pods int32, cause string) {
	// The operator sets OnDelete itself while it rolls the pods. At any other time, the user has set it.
	isOnDelete := running.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	switch {
	case isOnDelete && !isRolling(before):
		o.add(Update, "%s changed, which reaches each pod when you delete it (OnDelete)", cause)
	case before != nil && conditions.IsFalse(before, meta.PacedRollsCondition):
		o.add(Restart, "restarts %s without waiting for Restate, because %s changed", count(pods, "pod"), cause)
	default:
		o.add(Restart, "restarts %s, because %s changed", count(pods, "pod"), cause)
	}
}

func isRolling(c *v1.RestateCluster) bool {
	if c == nil {
		return false
	}
	reason := meta.Reason(conditions.GetReason(c, meta.ReadyCondition))
	return reason == meta.NodesRolling || reason == meta.RollStopped
}

// clusterSettings reports the changes of replication, volume size and deletion policy.
func (o *objectPlan) clusterSettings(before, after *v1.RestateCluster) {
	copies := after.Spec.Cluster.Replication
	if copies > 0 && copies != before.Spec.Cluster.Replication {
		o.add(Update, "sets the replication to %d, once it has the nodes for that", copies)
	}
	size := after.Spec.Storage.Bytes()
	if size > before.Spec.Storage.Bytes() {
		o.add(Update, "grows the volumes to %s, with no restart", resource.NewQuantity(size, resource.BinarySI))
	}
	policy := o.after.Cluster(after).DeletionPolicy()
	if policy == v1.Delete && o.before.Cluster(before).DeletionPolicy() != policy {
		o.add(Update, "from now on, removing it deletes its volumes")
	}
}

// zones reports a change of how many zones keep a copy. The restart for a new location is reported as any other.
func (o *objectPlan) zones(was, is *v1.Zones) {
	switch {
	case is == nil && was != nil:
		o.add(Update, "no longer spreads its nodes over zones")
	case is != nil && (was == nil || was.Replication != is.Replication):
		o.add(Update, "keeps copies in %s, once its nodes are in enough zones", count(is.Replication, "zone"))
	}
}

// checkChange returns the error with which the operator would refuse to replace running pods.
func (o *objectPlan) checkChange(before, after *v1.RestateCluster, running, desired *appsv1.StatefulSet) error {
	was := clusterbuild.ClusterNameOf(running.Spec.Template.Spec)
	is := clusterbuild.ClusterNameOf(desired.Spec.Template.Spec)
	if was != is && was != "" && is != "" {
		message := fmt.Sprintf("spec.clusterName must stay %q once the volumes hold data, and is %q", was, is)
		if before != nil && conditions.IsReady(before) {
			return result.Stall(meta.InvalidSpec, "%s", message).Problem()
		}
		o.addDoubt(message)
	}
	return o.after.Cluster(after).CheckChange(running).Problem()
}

// checkNodes returns the error with which the operator would refuse an upgrade, a shrink or a cluster's sizes.
func (o *objectPlan) checkNodes(
	ctx context.Context, before, after *v1.RestateCluster, running *appsv1.StatefulSet,
) error {
	before = cmp.Or(before, after)
	spec := after.Spec.Cluster
	was := ptr.Deref(running.Spec.Replicas, 1)
	is := ptr.Deref(after.Spec.Compute.Replicas, was)
	image := clusterbuild.ImageOf(running.Spec.Template.Spec)
	var upgrade, shrink result.Result
	if !spec.SkipVersionCheck && !nodes.SameRelease(image, after.Spec.Compute.Image) {
		ran, err := o.versionsRun(ctx, after.Name, image)
		if err != nil {
			return err
		}
		upgrade = nodes.CheckUpgrade(ran, after.Spec.Compute.Image, o.after.Cluster(after).EnablesVQueues())
	}
	// If the upgrade was refused, its version never ran, and this is the revert that status asks for.
	if upgrade.Blocks() && o.Live == nil && isOlder(after.Spec.Compute.Image, image) {
		o.addDoubt("if " + nodes.VersionOf(image) + " has run, the operator refuses to go back this far")
		upgrade = result.Result{}
	}
	if is > 0 && is < was && spec.ScaleDown != v1.ScaleDownImmediate {
		copies := before.Spec.Cluster.Replication
		live := before.Status.Replication
		if live != nil {
			copies = max(nodes.Copies(live.Partitions), nodes.Copies(live.Logs))
		}
		shrink = nodes.CheckShrink(is, cmp.Or(spec.Replication, copies), o.after.Cluster(after).HasSnapshots())
	}
	provisioned := ptr.Deref(before.Status.Partitions, v1.PartitionsStatus{}).Total
	partitions := cmp.Or(provisioned, before.Spec.Cluster.Partitions)
	return result.First(upgrade, shrink, nodes.CheckSizes(spec, is, partitions)).Problem()
}

// isOlder compares two images whose versions are known.
func isOlder(image, other string) bool {
	is, err := version.ParseGeneric(nodes.VersionOf(image))
	was, otherErr := version.ParseGeneric(nodes.VersionOf(other))
	return cmp.Or(err, otherErr) == nil && is.LessThan(was)
}

// versionsRun returns the versions of Restate that have run on a cluster's volumes, as their annotations say. If no
// volume has the annotation, it returns the version of the old image.
func (o *objectPlan) versionsRun(ctx context.Context, cluster, image string) (ran []string, err error) {
	var claims corev1.PersistentVolumeClaimList
	if o.Live != nil {
		err = o.Live.List(ctx, &claims, client.InNamespace(cluster), client.MatchingLabels(v1.SelectorLabels(cluster)))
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

func (o *objectPlan) nodes(c *v1.RestateCluster, was, is int32) {
	switch {
	case is > 1 && was == 1 && c.Spec.Cluster.Replication < 2:
		o.add(Scale, "grows from 1 to %d nodes, and keeps one copy of its data unless its replication is raised", is)
	case is > was:
		o.add(Scale, "grows from %d to %s", was, count(is, "node"))
	case is == 0 && was > 0:
		o.add(Scale, "stops all nodes, volumes kept")
		o.add(Outage, "no invocation runs while spec.compute.replicas is 0")
	case is < was && c.Spec.Cluster.ScaleDown == v1.ScaleDownImmediate:
		o.add(DataLoss, "shrinks from %d to %s without draining any (scaleDown Immediate)", was, count(is, "node"))
	case is < was:
		o.add(Scale, "shrinks from %d to %s, draining one at a time and then deleting its volume", was, count(is, "node"))
	}
}

// liveNodes returns the StatefulSet that runs, if any, and what the operator would make of it.
func (o *objectPlan) liveNodes(
	ctx context.Context, c *v1.RestateCluster,
) (running, desired *appsv1.StatefulSet, err error) {
	builder := o.after.Cluster(c)
	running = &appsv1.StatefulSet{}
	found, err := o.running(ctx, builder.StatefulSet(), running)
	if !found {
		return nil, builder.StatefulSet(), err
	}
	if c.Spec.Security.RestartOnTrustedCAChange {
		var secrets []*corev1.Secret
		for _, certificate := range c.Spec.Security.TrustedCACerts {
			secret := &corev1.Secret{}
			secrets = append(secrets, secret)
			err := o.Live.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: certificate.SecretName}, secret)
			if client.IgnoreNotFound(err) != nil {
				return nil, nil, err
			}
		}
		builder = builder.WithTrustedCAs(secrets)
	}
	if c.Spec.Security.AzureWorkloadIdentity {
		builder.AzureClientID = cmp.Or(clusterbuild.AzureClientIDOfPods(running), builder.AzureClientID)
	}
	desired = builder.StatefulSet()
	// Volume claim templates are immutable, so a dry run with new ones would fail. The operator changes them by
	// recreating the StatefulSet, which restarts no pod.
	desired.Spec.VolumeClaimTemplates = slices.Clone(running.Spec.VolumeClaimTemplates)
	templateOf := func(set *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &set.Spec.Template }
	template, err := preview(ctx, o.Live, desired, running, templateOf, builder.KeepPlainCombine)
	if err != nil {
		return nil, nil, err
	}
	desired.Spec.Template = *template
	return running, desired, nil
}
