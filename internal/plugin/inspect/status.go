package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Kinds are the kinds that users write. Restate servers come first, because the others are listed under them.
var Kinds = []schema.GroupVersionKind{
	v1.GroupVersion.WithKind(v1.ClusterKind),
	v1beta1.GroupVersion.WithKind(v1beta1.CloudEnvironmentKind),
	v1beta1.GroupVersion.WithKind(v1beta1.DeploymentKind),
	v1alpha1.GroupVersion.WithKind(v1alpha1.BackupKind),
	v1alpha1.GroupVersion.WithKind(v1alpha1.RemoteKind),
}

// The states of an object. A version shows its VersionState instead. A Restate server that has no object in this
// cluster, such as one named by URL, has no state.
const (
	Ready       = "Ready"
	Progressing = "Progressing"
	Stalled     = "Stalled"
	Deleting    = "Deleting"
	Missing     = "Missing"
	// Failed is the state of a backup that has failed for good.
	Failed = "Failed"
)

// Node is one line of the status tree.
type Node struct {
	render.Key
	State   string `json:"state,omitempty"`
	Pods    string `json:"pods,omitempty"`
	Message string `json:"message,omitempty"`
	Zone    string `json:"zone,omitempty"`
	// DeploymentID is that of a version, and Next the command for one that drains.
	DeploymentID string   `json:"deploymentId,omitempty"`
	Next         string   `json:"next,omitempty"`
	Details      []string `json:"details,omitempty"`
	Children     []*Node  `json:"children,omitempty"`
}

// Walk visits nodes and all below them.
func Walk(nodes []*Node, visit func(*Node)) {
	for _, node := range nodes {
		visit(node)
		Walk(node.Children, visit)
	}
}

// tree is a status tree while it is being built.
type tree struct {
	Inspector
	roots []*Node
	nodes map[render.Key]*Node
	// ready holds the ready pods of each version.
	ready map[client.ObjectKey]int32
}

// Status returns the servers, the deployments of a namespace under them, and their versions. "" means all namespaces.
func (i Inspector) Status(ctx context.Context, namespace string) ([]*Node, error) {
	t := &tree{Inspector: i, nodes: map[render.Key]*Node{}, ready: map[client.ObjectKey]int32{}}
	var workloads appsv1.ReplicaSetList
	managed := client.MatchingLabels{meta.ManagedByLabel: meta.Operator}
	if err := i.Client.List(ctx, &workloads, client.InNamespace(namespace), managed); err != nil {
		return nil, err
	}
	for _, workload := range workloads.Items {
		t.ready[client.ObjectKeyFromObject(&workload)] = workload.Status.ReadyReplicas
	}
	for _, kind := range Kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := i.Client.List(ctx, list, client.InNamespace(namespace))
		// A team may be allowed to see only its RestateDeployments, so the other kinds are optional.
		isUnavailable := apierrors.IsForbidden(err) || apimeta.IsNoMatchError(err)
		isSkipped := isUnavailable && kind.Kind != v1beta1.DeploymentKind
		if err != nil && !isSkipped {
			return nil, err
		}
		for _, object := range list.Items {
			t.add(ctx, &object)
		}
	}
	records, err := i.Records(ctx, namespace, "")
	for _, record := range records {
		t.addLeftVersion(record, records)
	}
	return t.roots, err
}

func stateOf(object *unstructured.Unstructured) (state, message string) {
	message = conditions.GetMessage(conditions.UnstructuredGetter(object), meta.ReadyCondition)
	seen, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	verdict, err := status.Compute(object)
	switch {
	case err != nil:
		return Stalled, err.Error()
	case meta.Suspended(object):
		return Suspended, "The operator leaves it alone"
	case verdict.Status == status.TerminatingStatus && conditions.IsStalled(conditions.UnstructuredGetter(object)):
		return Stalled, message
	case verdict.Status == status.TerminatingStatus:
		return Deleting, message
	case verdict.Status == status.CurrentStatus:
		return Ready, message
	case verdict.Status == status.FailedStatus:
		return Stalled, message
	case seen != object.GetGeneration():
		return Progressing, "Waiting for the operator to see this generation"
	}
	return Progressing, message
}

func (t *tree) add(ctx context.Context, object *unstructured.Unstructured) {
	node := &Node{Key: render.KeyOf(object)}
	node.State, node.Message = stateOf(object)
	t.nodes[node.Key] = node
	siblings := &t.roots
	switch typed := render.Stored(object).Typed.(type) {
	case *v1.RestateCluster:
		t.describeCluster(ctx, node, typed)
	case *v1alpha1.RestateBackup:
		describeBackup(node, typed)
		siblings = &t.server(v1beta1.Endpoint{Cluster: typed.Spec.Cluster}).Children
	case *v1alpha1.RemoteOperator:
		counts := typed.Status.Targets
		summary := fmt.Sprintf("It is %s. Of %d targets, %d are ready and %d fail. %s",
			typed.Status.Health, counts.Total, counts.Ready, counts.Failing, typed.Status.LastError)
		node.Details = []string{strings.TrimSuffix(summary, " ")}
	case *v1beta1.RestateDeployment:
		t.describeDeployment(node, typed)
		siblings = &t.server(typed.Spec.Restate.Register).Children
	}
	*siblings = append(*siblings, node)
}

// server returns the node of the Restate server that an endpoint names. It adds one if the tree has none yet.
func (t *tree) server(named v1beta1.Endpoint) *Node {
	key := render.Key{Kind: "Restate", Name: urls.Describe(named)}
	if named.Cluster != "" {
		key = render.Key{Kind: v1.ClusterKind, Name: named.Cluster}
	} else if named.Cloud != "" {
		key = render.Key{Kind: v1beta1.CloudEnvironmentKind, Name: named.Cloud}
	}
	if t.nodes[key] == nil {
		t.nodes[key] = &Node{Key: key}
		t.roots = append(t.roots, t.nodes[key])
	}
	return t.nodes[key]
}

func (t *tree) describeCluster(ctx context.Context, node *Node, c *v1.RestateCluster) {
	var nodes appsv1.StatefulSet
	if t.Client.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: v1.ChildName}, &nodes) == nil {
		node.Pods = fmt.Sprintf("%d/%d", nodes.Status.ReadyReplicas, *nodes.Spec.Replicas)
	}
	replication := c.Status.Replication
	partitions := c.Status.Partitions
	if replication != nil && partitions != nil {
		summary := fmt.Sprintf("%d of %d partitions serve. Replication: partitions %s, logs %s",
			partitions.Available, partitions.Total, replication.Partitions, replication.Logs)
		node.Details = append(node.Details, summary)
	}
	node.Details = slices.Concat(node.Details, describeBackupsOf(c), describeKeptInRestate(c), warningsOf(c))
	replacement := c.Status.Replacement
	for _, member := range c.Status.Nodes {
		line := &Node{
			Key:     render.Key{Kind: "Node", Name: member.Name},
			State:   member.State,
			Message: strings.TrimSuffix(member.ID+", Restate "+member.Version, ", Restate "),
			Zone:    member.Zone,
		}
		if member.Zone != "" {
			line.Message += ", in zone " + member.Zone
		}
		shrink := c.Status.Shrink
		if shrink != nil && shrink.Node == member.Name {
			line.Message += ". Leaving, at the step " + shrink.Step
		}
		if replacement != nil && replacement.Node == member.Name {
			line.Message += ". Being replaced, at the step " + replacement.Step
			replacement = nil
		}
		node.Children = append(node.Children, line)
	}
	// Restate does not list a node between the removal of its old member and the arrival of the new one.
	if replacement != nil {
		node.Details = append(node.Details, replacement.Node+" is being replaced, at the step "+replacement.Step)
	}
}

// warningsOf returns the messages of a cluster's conditions that report a problem without affecting Ready.
func warningsOf(c *v1.RestateCluster) (warnings []string) {
	worthAWarning := []string{
		meta.ReplicatedCondition, meta.ZoneRedundantCondition, meta.BackedUpCondition,
		meta.PacedRollsCondition, meta.AzureIdentityReadyCondition,
	}
	for _, conditionType := range worthAWarning {
		if conditions.IsFalse(c, conditionType) {
			warnings = append(warnings, conditions.GetMessage(c, conditionType))
		}
	}
	if restore := c.Status.Restore; restore != nil && len(restore.MissingVersions) > 0 {
		warnings = append(warnings, "Restored invocations may be pinned to versions that no longer exist: "+
			strings.Join(restore.MissingVersions, ", "))
	}
	return warnings
}

func (t *tree) describeDeployment(node *Node, d *v1beta1.RestateDeployment) {
	deletion := d.Status.Deletion
	if deletion != nil {
		progress := fmt.Sprintf("Deletion: %s, by the policy %s", deletion.Phase, deletion.Policy)
		if deletion.Deadline != nil {
			deadline := deletion.Deadline.UTC().Format(time.RFC3339)
			progress += fmt.Sprintf(". Deadline %s, then %s", deadline, deletion.OnTimeout)
		}
		node.Details = append(node.Details, progress)
		for _, pending := range deletion.PendingInvocations {
			node.Details = append(node.Details, "Unfinished: "+rollout.DescribePending(pending))
		}
	}
	node.Details = append(node.Details, describeServices(d)...)
	for _, listed := range d.Status.Versions {
		version := &Node{
			Key:     render.Key{Kind: v1alpha1.VersionKind, Namespace: d.Namespace, Name: listed.Name},
			State:   string(listed.State),
			Message: listed.Message, DeploymentID: listed.DeploymentID,
		}
		if listed.State == v1beta1.VersionDraining && listed.DeploymentID != "" {
			version.Next = nextForDraining(d, listed)
			version.Details = append(version.Details, withNext(listed.DeploymentID, version.Next))
		}
		ready, found := t.ready[client.ObjectKey{Namespace: d.Namespace, Name: listed.Name}]
		if found {
			version.Pods = fmt.Sprintf("%d/%d", ready, listed.Replicas)
		}
		if listed.State == v1beta1.VersionLatest {
			version.Message = cmp.Or(version.Message, "Gets new invocations, as "+listed.DeploymentID)
		}
		if listed.RemoveAt != nil && listed.HeldBy == meta.HeldByDrainDelay {
			version.Message += ", until " + listed.RemoveAt.UTC().Format(time.RFC3339)
		}
		progress := d.Status.Rollout
		if progress != nil && progress.Version == listed.Name {
			summary := "Rollout: " + string(progress.Phase) + " " + progress.Gate
			version.Details = append(version.Details, strings.TrimSpace(summary))
		}
		version.Details = append(version.Details, describeChecks(d.Status.Analysis, listed.Name)...)
		if listed.Warning != "" {
			version.Details = append(version.Details, "Warning: "+listed.Warning)
		}
		node.Children = append(node.Children, version)
	}
}

// describeChecks leaves out an analysis that has passed, which history shows.
func describeChecks(evidence *v1beta1.Evidence, version string) (lines []string) {
	if evidence == nil || evidence.Version != version || evidence.Verdict == v1beta1.VerdictPassed {
		return nil
	}
	for _, check := range evidence.Checks {
		lines = append(lines, fmt.Sprintf("Check %s: %s. %s", check.Name, check.Verdict, check.Message))
	}
	return lines
}

func deploymentOf(record *v1alpha1.RestateVersion) render.Key {
	return render.Key{Kind: v1beta1.DeploymentKind, Namespace: record.Namespace, Name: record.Spec.Deployment}
}

// addLeftVersion adds the RestateDeployment of a record, with all its versions, if the tree lacks that.
func (t *tree) addLeftVersion(record *v1alpha1.RestateVersion, all []*v1alpha1.RestateVersion) {
	key := deploymentOf(record)
	if t.nodes[key] != nil {
		return
	}
	node := &Node{Key: key, State: Missing, Message: "It does not exist, so nothing drains its versions"}
	t.nodes[key] = node
	own := slices.DeleteFunc(slices.Clone(all), func(r *v1alpha1.RestateVersion) bool { return deploymentOf(r) != key })

	siblings := &t.roots
	if standIn := rollout.StandIn(own); standIn != nil {
		node.State, node.Message = Deleting, "It is gone, and its versions drain in the background. "+progressOf(standIn)
		if conditions.IsStalled(standIn) {
			node.State = Stalled
		}
		t.describeDeployment(node, standIn)
		siblings = &t.server(standIn.Spec.Restate.Register).Children
	}
	if len(node.Children) == 0 {
		for _, left := range own {
			node.Children = append(node.Children, &Node{Key: render.KeyOf(left), State: string(left.Status.State)})
		}
	}
	*siblings = append(*siblings, node)
}

// Pick returns the subtree of one object, or nil.
func Pick(roots []*Node, key render.Key) (picked []*Node) {
	Walk(roots, func(node *Node) {
		if node.Key == key && node.State != "" {
			picked = []*Node{node}
		}
	})
	return picked
}
