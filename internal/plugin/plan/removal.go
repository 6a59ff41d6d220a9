package plan

import (
	"cmp"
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
		o.noteBackupsStay(object)
	case *v1alpha1.RestateBackup:
		o.backupRemoval(object)
	case *v1beta1.RestateDeployment:
		o.deploymentRemoval(object)
		o.servicesOfRemoval(object)
	case *v1beta1.RestateCloudEnvironment:
		o.add(Remove, "removed with its tunnel, once no version uses it")
	case *v1alpha1.RemoteOperator:
		o.add(Remove, "removed. Its targets and their children stay, and nothing reconciles them")
	default:
		o.add(DataLoss, "removed. Its spec cannot be read, so its data may go with it")
	}
	policies := []string{"spec.storage.deletionPolicy", "spec.restate.deletePolicy", "spec.deletionPolicy"}
	for field := range old.Origin.Opaque {
		if slices.Contains(policies, field) {
			o.add(Unknown, "its data may go with it, since %s is %s", field, describeOpaque(old.Origin.Opaque[field]))
		}
	}
}

func (o *objectPlan) clusterRemoval(c *v1.RestateCluster) {
	namespace := render.Key{Kind: render.NamespaceKind, Name: c.Name}
	was, is := o.Old[namespace], o.New[namespace]
	switch {
	case o.before.Cluster(c).DeletionPolicy() == v1.Delete:
		o.add(DataLoss, "removed, and its volumes are deleted")
	case o.isPruned(namespace), was != nil && is != nil && isReinstalled(was, is):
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
	"kustomize.toolkit.fluxcd.io/prune: disabled, argocd.argoproj.io/sync-options: Prune=false,Delete=false " +
	"or helm.sh/resource-policy: keep"

// container reports a Namespace or a CRD whose deletion would take the operator's objects with it.
func (o *objectPlan) container(old, updated *render.Item) {
	if old == nil || old.Origin.KeptBecause != "" {
		return
	}
	// Package gitops reports a move between folders, since several of them may define the same Namespace.
	if updated != nil && updated.Origin.Applier == old.Origin.Applier && !isReinstalled(old, updated) {
		return
	}
	harm := o.harmOfDeletion()
	switch name := old.Origin.Opaque["metadata.name"]; {
	case updated == nil && harm == "" && name != "":
		o.add(Unknown, "removed with all that is in it. Its name is %s", describeOpaque(name))
	case harm == "":
	case updated == nil:
		o.add(DataLoss, "removed, which %s", harm)
	case isReinstalled(old, updated):
		o.add(DataLoss, "removed with its Helm release, which %s", harm)
	default:
		o.move(old, updated)
	}
}

// harmOfDeletion says what deleting the Namespace or the CRD does to the operator's objects, or gives "".
func (o *objectPlan) harmOfDeletion() string {
	if o.key.Kind == render.CRDKind {
		if !strings.HasSuffix(o.key.Name, "."+v1.GroupVersion.Group) {
			return ""
		}
		return "deletes every object of that kind. " + howToKeep
	}
	var deployments []string
	// A repository may keep its Namespaces apart from what runs in them.
	for _, set := range slices.Concat([]render.Set{o.Old}, o.Neighbours) {
		if set[o.key] != nil && set[o.key] != o.Old[o.key] {
			continue
		}
		if set[render.Key{Kind: v1.ClusterKind, Name: o.key.Name}] != nil {
			return "deletes the volumes of RestateCluster " + o.key.Name + ". " + howToKeep
		}
		for key := range set {
			if key.Kind == v1beta1.DeploymentKind && key.Namespace == o.key.Name {
				deployments = append(deployments, key.Name)
			}
		}
	}
	if len(deployments) == 0 {
		return ""
	}
	slices.Sort(deployments)
	return "stops " + list(slices.Compact(deployments)) + " at once and strands unfinished invocations. " +
		"Remove the Namespace in a later commit, after the drain"
}

// isReinstalled reports whether a HelmRelease changes its release's name, and so uninstalls the old release first.
func isReinstalled(old, updated *render.Item) bool {
	was, is := old.Origin, updated.Origin
	return was.Applier == is.Applier && was.Release != is.Release && was.KeptBecause == ""
}

// move reports an object that something else applies from now on.
func (o *objectPlan) move(old, updated *render.Item) {
	switch was, is := old.Origin, updated.Origin; {
	case was.KeptBecause != "", o.Live != nil:
	case isReinstalled(old, updated):
		o.add(Update, "is deleted and made again, because its Helm release gets another name or namespace")
		o.removal(old)
	case was.Applier != "" && is.Applier != "" && was.Applier != is.Applier:
		o.add(Unknown, "moves from %s to %s, and is deleted if the first prunes it before the second has applied it. "+
			"Turn pruning off for it in a commit before this one", was.Applier, is.Applier)
	case was.Applier == is.Applier && was.EntryPoint != is.EntryPoint:
		o.add(Unknown, "moves here from %s. That deletes it, unless the two are applied together",
			cmp.Or(was.EntryPoint, "the top folder"))
	}
}
