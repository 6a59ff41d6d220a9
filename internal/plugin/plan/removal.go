package plan

import (
	"slices"
	"strings"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// removal reports an object of the operator's that leaves Git.
func (o *objectPlan) removal(old *render.Item) {
	if old.Origin.KeptBecause != "" {
		o.add(Update, "leaves Git, and stays in the cluster as it is, because %s", old.Origin.KeptBecause)
		return
	}
	switch object := old.Typed.(type) {
	case *v1.RestateCluster:
		o.clusterRemoval(object)
	case *v1beta1.RestateDeployment:
		o.deploymentRemoval(object)
	case *v1beta1.RestateCloudEnvironment:
		o.add(Remove, "removed with its tunnel, once no version uses it")
	case *v1alpha1.RemoteOperator:
		o.add(Remove, "removed. Its targets and their children stay, and nothing reconciles them")
	default:
		o.add(DataLoss, "removed. Its spec cannot be read, so its data may go with it")
	}
	for field := range old.Origin.Opaque {
		if slices.Contains([]string{"spec.storage.deletionPolicy", "spec.restate.deletePolicy"}, field) {
			o.add(Unknown, "its data may go with it, since %s is %s", field, describeOpaque(old.Origin.Opaque[field]))
		}
	}
}

func (o *objectPlan) clusterRemoval(c *v1.RestateCluster) {
	switch namespace := (render.Key{Kind: render.NamespaceKind, Name: c.Name}); {
	case o.before.Cluster(c).DeletionPolicy() == v1.Delete:
		o.add(DataLoss, "removed, and its volumes are deleted")
	case o.isPruned(namespace):
		o.add(Remove, "removed with its Namespace")
	default:
		o.add(Remove, "removed, volumes kept")
	}
	if c.Spec.Compute.Replicas != nil && *c.Spec.Compute.Replicas == 0 {
		return
	}
	message := "its nodes stop, and no invocation runs"
	for _, key := range o.New.Keys() {
		if key.Kind == v1.ClusterKind && o.Old[key] == nil {
			message += ". If it was renamed to " + key.Name + ", that one starts without its data"
			break
		}
	}
	o.add(Outage, "%s", message)
}

func (o *objectPlan) deploymentRemoval(d *v1beta1.RestateDeployment) {
	spec := d.Spec.Restate
	switch {
	case spec.DeletePolicy == v1beta1.DeleteForce, spec.DeletePolicy == v1beta1.DeleteAbandon:
		o.add(DataLoss, "removed at once, and unfinished invocations are stranded (deletePolicy %s)", spec.DeletePolicy)
	case spec.DeletePolicy == v1beta1.DeleteOrphan:
		o.add(Remove, "removed, and its versions run on for a successor")
	case spec.Drain.OnTimeout == v1beta1.OnTimeoutForce:
		o.add(DataLoss, "removed, and invocations that outlast %v are stranded (onTimeout force)", spec.Drain.Timeout())
	case spec.DeletePolicy == v1beta1.DeleteBackground:
		o.add(Remove, "removed at once, and its versions once their invocations have finished")
	default:
		o.add(Remove, "removed once its invocations have finished")
	}
}

// isPruned reports whether the change deletes an object.
func (p *Planner) isPruned(key render.Key) bool {
	old := p.Old[key]
	return old != nil && p.New[key] == nil && old.Origin.KeptBecause == "" && !p.keeps(key)
}

const howToKeep = "Keep it in Git, or first merge a commit that annotates it with " +
	"kustomize.toolkit.fluxcd.io/prune: disabled or argocd.argoproj.io/sync-options: Prune=false,Delete=false"

// containerRemoval reports a Namespace or a CRD whose deletion takes the operator's objects with it.
func (o *objectPlan) containerRemoval() {
	if o.key.Kind == render.CRDKind {
		if strings.HasSuffix(o.key.Name, "."+v1.GroupVersion.Group) {
			o.add(DataLoss, "removed, which deletes every object of that kind. %s", howToKeep)
		}
		return
	}
	var hasCluster bool
	var deployments []string
	// A repository may keep its Namespaces apart from what runs in them.
	for _, set := range slices.Concat([]render.Set{o.Old}, o.Neighbours) {
		if set[o.key] != nil && set[o.key] != o.Old[o.key] {
			continue
		}
		for key := range set {
			hasCluster = hasCluster || key == render.Key{Kind: v1.ClusterKind, Name: o.key.Name}
			if key.Kind == v1beta1.DeploymentKind && key.Namespace == o.key.Name {
				deployments = append(deployments, key.Name)
			}
		}
	}
	slices.Sort(deployments)
	if hasCluster {
		o.add(DataLoss, "removed, which deletes the volumes of RestateCluster %s. %s", o.key.Name, howToKeep)
	} else if len(deployments) > 0 {
		o.add(DataLoss, "removed, which stops %s at once and strands unfinished invocations. "+
			"Remove the Namespace in a later commit, after the drain", list(slices.Compact(deployments)))
	}
}

// move reports an object that another applier takes over. Which of the two acts first is up to the tool.
func (o *objectPlan) move(old, updated *render.Item) {
	was, is := old.Origin.Applier, updated.Origin.Applier
	if was != "" && is != "" && was != is && old.Origin.KeptBecause == "" {
		o.add(Unknown, "moves from %s to %s, and is deleted if the first prunes it before the second has applied it. "+
			"Turn pruning off for it in a commit before this one", was, is)
	}
}
