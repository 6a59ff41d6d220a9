package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// findListers returns, by service, the RestateDeployments that list it once the change is applied.
func (p *Planner) findListers(all render.Set) map[string][]*v1beta1.RestateDeployment {
	listers := map[string][]*v1beta1.RestateDeployment{}
	for _, key := range all.Keys() {
		d, isDeployment := all[key].Typed.(*v1beta1.RestateDeployment)
		if !isDeployment || p.isPruned(key) || d.DeletionTimestamp != nil {
			continue
		}
		for _, listed := range d.Spec.Services {
			listers[listed.Name] = append(listers[listed.Name], d)
		}
	}
	return listers
}

// otherLister returns another RestateDeployment that lists a service in the same Restate, or nil.
func (o *objectPlan) otherLister(d *v1beta1.RestateDeployment, service string) *v1beta1.RestateDeployment {
	for _, other := range o.listers[service] {
		if render.KeyOf(other) != o.key && urls.SameRestate(other.Spec.Restate.Register, d.Spec.Restate.Register) {
			return other
		}
	}
	return nil
}

// listedBefore reports whether the old set has a RestateDeployment that lists a service.
func (o *objectPlan) listedBefore(d *v1beta1.RestateDeployment, service string) bool {
	old := render.Lookup[*v1beta1.RestateDeployment](o.Old, v1beta1.DeploymentKind, d.Namespace, d.Name)
	if old == nil {
		return false
	}
	_, isListed := old.Spec.ListedService(service)
	return isListed
}

// checkLists returns the clash of two lists. The object that has had the service is not blamed for it.
func (o *objectPlan) checkLists(d *v1beta1.RestateDeployment) error {
	for _, listed := range d.Spec.Services {
		other := o.otherLister(d, listed.Name)
		if other != nil && (!o.listedBefore(d, listed.Name) || o.listedBefore(other, listed.Name)) {
			return result.Invalid(meta.ServiceClaimed,
				"spec.services lists %s, and so does %s. Only the one that Restate routes it to keeps it. "+
					"Rename one service, or drop one entry", listed.Name, render.KeyOf(other))
		}
	}
	return nil
}

// services reports the changes of spec.services. before is nil for a new object.
func (o *objectPlan) services(before, after *v1beta1.RestateDeployment) {
	before = cmp.Or(before, &v1beta1.RestateDeployment{})
	for _, listed := range after.Spec.Services {
		old, wasListed := before.Spec.ListedService(listed.Name)
		if !wasListed {
			o.add(Update, "claims the service %s", listed.Name)
		}
		o.serviceSettings(listed.Name, restate.SettingsIn(old), restate.SettingsIn(listed))
	}
	for _, old := range before.Spec.Services {
		if _, isListed := after.Spec.ListedService(old.Name); isListed {
			continue
		}
		if successor := o.otherLister(before, old.Name); successor != nil {
			o.handOver(old, successor)
		} else {
			o.add(Update, "gives up its claim to the service %s", old.Name)
			o.serviceSettings(old.Name, restate.SettingsIn(old), nil)
		}
	}
	o.subscriptions(before, after)
}

func (o *objectPlan) handOver(old v1beta1.Service, successor *v1beta1.RestateDeployment) {
	o.add(Update, "hands the service %s over to %s, and serves it until that does", old.Name, render.KeyOf(successor))
	next, _ := successor.Spec.ListedService(old.Name)
	o.serviceSettings(old.Name, restate.SettingsIn(old).Without(restate.SettingsIn(next)), nil)
}

func (o *objectPlan) serviceSettings(service string, was, is restate.Settings) {
	if changed := is.Unlike(was); len(changed) > 0 {
		o.add(Update, "gives %s the settings {%s}", service, changed)
	}
	dropped := was.Without(is)
	if len(dropped) == 0 {
		return
	}
	var consequence string
	if dropped.ArePrivate() {
		consequence = ". It becomes public, unless its code declares it private"
	}
	o.add(Update, "leaves %s of %s to its code again%s", list(slices.Sorted(maps.Keys(dropped))), service, consequence)
}

func (o *objectPlan) subscriptions(before, after *v1beta1.RestateDeployment) {
	was, is := subscriptions.Declared(before.Spec.Services...), subscriptions.Declared(after.Spec.Services...)
	var continued, added []subscriptions.Subscription
	for _, declared := range is {
		described := subscriptions.Describe(declared)
		old, existed := subscriptions.Predecessor(declared, is, was)
		switch {
		case !existed:
			o.add(Update, "subscribes %s", described)
			o.checkKafkaCluster(after, declared.Cluster)
			added = append(added, declared)
			continue
		case declared.Group != "" && declared.Group != old.Group:
			o.groupChange(before, old, declared)
		case declared.Handler != old.Handler, !maps.Equal(declared.Options, old.Options):
			o.add(Update, "replaces the subscription of %s, which goes on from its committed offsets. "+
				"Restate before 1.8.1 invokes the records since then again", described)
		}
		continued = append(continued, old)
	}
	isContinued := func(old subscriptions.Subscription) bool { return subscriptions.Contains(continued, old) }
	o.endSubscriptions(before, slices.DeleteFunc(was, isContinued), added)
}

// groupChange reports a group that the spec now names. One that it did not name before shows only in status.
func (o *objectPlan) groupChange(before *v1beta1.RestateDeployment, old, declared subscriptions.Subscription) {
	group, described := old.Group, subscriptions.Describe(declared)
	for _, service := range before.Status.Services {
		for _, inForce := range service.Subscriptions {
			if subscriptions.Covers(old, subscriptions.Subscription{SubscriptionStatus: inForce, Service: service.Name}) {
				group = inForce.Group
			}
		}
	}
	switch group {
	case declared.Group:
		o.add(Update, "names the group that the subscription of %s has", described)
	case "":
		o.add(Unknown, "gives the subscription of %s the group %s. If it has another, records can be skipped or repeated. "+
			"Check with --live", described, declared.Group)
	default:
		o.add(DataLoss, "moves the subscription of %s from the group %s to %s, so records can be skipped or repeated",
			described, group, declared.Group)
	}
}

// endSubscriptions reports those that an object no longer declares. added are those that it has gained.
func (o *objectPlan) endSubscriptions(d *v1beta1.RestateDeployment, ended, added []subscriptions.Subscription) {
	for _, old := range ended {
		successor := cmp.Or(o.otherLister(d, old.Service), &v1beta1.RestateDeployment{})
		adopts := func(declared subscriptions.Subscription) bool { return subscriptions.Covers(declared, old) }
		inherited := subscriptions.Declared(successor.Spec.Services...)
		if slices.ContainsFunc(inherited, adopts) {
			o.add(Update, "passes the subscription of %s to %s, if that is applied first. Otherwise that makes a new one",
				subscriptions.Describe(old), render.KeyOf(successor))
			continue
		}
		o.add(Remove, "ends the subscription of %s", subscriptions.Describe(old))
		// One that takes its place under another service or object goes on from its offsets only in the same group.
		replacements := slices.Concat(inherited, added)
		readsTopic := func(next subscriptions.Subscription) bool {
			return next.Cluster == old.Cluster && next.Topic == old.Topic
		}
		if at := slices.IndexFunc(replacements, readsTopic); at >= 0 {
			next := replacements[at]
			next.Group = cmp.Or(next.Group, subscriptions.DefaultGroup(next))
			o.groupChange(d, old, next)
		}
	}
}

// servicesOfRemoval reports what becomes of the services of a RestateDeployment that leaves Git.
func (o *objectPlan) servicesOfRemoval(d *v1beta1.RestateDeployment) {
	policy, declared := d.Spec.Restate.DeletePolicy, subscriptions.Declared(d.Spec.Services...)
	if policy == v1beta1.DeleteOrphan || policy == v1beta1.DeleteAbandon {
		for _, left := range declared {
			o.add(Note, "the subscription of %s stays in Restate (deletePolicy %s)", subscriptions.Describe(left), policy)
		}
		return
	}
	for _, listed := range d.Spec.Services {
		if successor := o.otherLister(d, listed.Name); successor != nil && policy != v1beta1.DeleteForce {
			o.handOver(listed, successor)
		}
	}
	o.endSubscriptions(d, declared, nil)
}

func (o *objectPlan) clusterOf(d *v1beta1.RestateDeployment) *v1.RestateCluster {
	return render.Lookup[*v1.RestateCluster](o.after.Set, v1.ClusterKind, "", urls.ClusterOf(d.Spec.Restate.Register))
}

// checkKafkaCluster gives only a note, since a Kafka cluster can also be made by hand or in Restate's config.
func (o *objectPlan) checkKafkaCluster(d *v1beta1.RestateDeployment, name string) {
	c := o.clusterOf(d)
	if c != nil && !slices.ContainsFunc(c.Spec.KafkaClusters, func(k v1.KafkaCluster) bool { return k.Name == name }) {
		o.add(Note, "RestateCluster %s has no %s in spec.kafkaClusters. "+
			"Unless Restate knows it from elsewhere, this object does not become ready", c.Name, name)
	}
}

// checkAdmitted gives only a note, since others may label a Namespace too.
func (o *objectPlan) checkAdmitted(d *v1beta1.RestateDeployment) {
	var rules rollout.Rules
	cloud := d.Spec.Restate.Register.Cloud
	environment := render.Lookup[*v1beta1.RestateCloudEnvironment](o.after.Set, v1beta1.CloudEnvironmentKind, "", cloud)
	if c := o.clusterOf(d); c != nil {
		rules = rollout.RulesOfCluster(c)
	} else if environment != nil {
		rules = rollout.RulesOfEnvironment(environment)
	}
	namespace := o.after.Set[render.Key{Kind: render.NamespaceKind, Name: d.Namespace}]
	if namespace == nil {
		return
	}
	labels := maps.Collect(maps.All(namespace.GetLabels()))
	labels[corev1.LabelMetadataName] = d.Namespace
	if refusal := rules.Admit(d.Namespace, labels); refusal.Blocks() {
		o.add(Note, "would be Stalled, unless its Namespace gets labels from elsewhere: %s", refusal.Message)
	}
}
