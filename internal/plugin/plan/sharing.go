package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// rules reports a change of who may register with a Restate, and of whom its services belong to.
func (o *objectPlan) rules(was, is rollout.Rules) {
	switch {
	case equality.Semantic.DeepEqual(was.Selector, is.Selector):
	case is.Selector == nil:
		o.add(Update, "from now on, namespaces need no labels to register")
	default:
		o.add(Update, "from now on, only the namespaces that match %s may register. The others' versions serve on",
			metav1.FormatLabelSelector(is.Selector))
	}
	switch wasByNamespace := was.Ownership == meta.OwnedByNamespace; {
	case !wasByNamespace && is.Ownership == meta.OwnedByNamespace:
		o.add(Update, "from now on, each service belongs to the namespace that serves it")
	case wasByNamespace && is.Ownership != meta.OwnedByNamespace:
		o.add(Update, "from now on, any RestateDeployment can take a service that no other lists")
	}
}

// keptInRestate reports the changes of a cluster's Kafka clusters and limits. before is nil for a new cluster.
func (o *objectPlan) keptInRestate(before, after *v1.RestateCluster) {
	before = cmp.Or(before, &v1.RestateCluster{})
	if !after.Spec.IsDrill() {
		o.kafkaClusters(before.Spec.KafkaClusters, after.Spec.KafkaClusters)
	}
	o.limits(before.Spec.Limits, after.Spec.Limits)

	builder := o.after.Cluster(after)
	if len(after.Spec.Limits) > 0 && builder.TaggedVersion().Lacks(restate.VirtualQueues) && !builder.EnablesVQueues() {
		o.add(Note, "Restate %s does not enforce spec.limits by default, and the cluster is Stalled then",
			builder.TaggedVersion())
	}
}

// kafkaClusters quotes no property, in case one holds a credential.
func (o *objectPlan) kafkaClusters(was, is []v1.KafkaCluster) {
	find := func(all []v1.KafkaCluster, name string) int {
		return slices.IndexFunc(all, func(kafka v1.KafkaCluster) bool { return kafka.Name == name })
	}
	for _, kafka := range is {
		at := find(was, kafka.Name)
		if at < 0 {
			o.add(Update, "adds the Kafka cluster %s, and lets the nodes reach it", kafka.Name)
			continue
		}
		old := was[at]
		if !equality.Semantic.DeepEqual(old.Egress, kafka.Egress) {
			o.add(Update, "changes what the nodes may reach for the Kafka cluster %s", kafka.Name)
		}
		if old.Egress = kafka.Egress; !equality.Semantic.DeepEqual(old, kafka) {
			o.add(Update, "changes the Kafka cluster %s, which restarts its consumers and no pod", kafka.Name)
		}
	}
	for _, old := range was {
		if find(is, old.Name) < 0 {
			o.add(Remove, "cuts the nodes off from the Kafka cluster %s, and removes that once no subscription names it",
				old.Name)
		}
	}
}

func (o *objectPlan) limits(was, is []v1.Limit) {
	for _, limit := range is {
		if !slices.Contains(was, limit) {
			o.add(Update, "limits %s to %s at once", limit.Pattern, count(limit.Concurrency, "invocation"))
		}
	}
	for _, old := range was {
		if !slices.ContainsFunc(is, func(limit v1.Limit) bool { return limit.Pattern == old.Pattern }) {
			o.add(Remove, "removes the limit of %s", old.Pattern)
		}
	}
}
