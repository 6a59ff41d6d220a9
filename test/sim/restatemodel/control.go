package restatemodel

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// RunControl runs the restatectl of each container in a Job's pod, until one fails.
func (n *Nodes) RunControl(pod *corev1.Pod) kubemodel.State {
	from := kubemodel.Peer{Namespace: n.Namespace, Labels: pod.Labels}
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		_, address, _ := strings.Cut(container.Args[0], "://")
		name, _, _ := strings.Cut(address, ".")
		called := n.processes[name]
		if n.JobsFail.IsOpen() || called == nil || called.Cluster == nil || !n.API.Admits(called.pod, v1.NodePort, from) {
			return kubemodel.Failed
		}
		// A node that has lost its data can start, and so join the metadata cluster, between two containers.
		node := called.Cluster.NamedIn(container.Args)
		if i > 0 && node != nil && node.HasReportedLoss() && n.API.Engine.Chance(0.2, "gap in "+pod.Name) {
			node.Metadata = metadataMember
		}
		err := called.Cluster.control(node, container.Args)
		n.API.Engine.Logf("    restatectl %s -> %v", strings.Join(container.Args[2:], " "), err)
		if err != nil {
			return kubemodel.Failed
		}
	}
	return kubemodel.Succeeded
}

// RunReset runs the Job that clears the folder of a node's metadata server. The node notices at its next start.
func (n *Nodes) RunReset(pod *corev1.Pod) kubemodel.State {
	claim := kubemodel.Get[corev1.PersistentVolumeClaim](n.API, n.Namespace, pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	if n.JobsFail.IsOpen() || claim == nil {
		return kubemodel.Failed
	}
	delete(n.hasOldID, claim.UID)
	return kubemodel.Succeeded
}

// NamedIn returns the member that the arguments of restatectl are about, or nil.
func (c *Cluster) NamedIn(args []string) *Member {
	if at := slices.IndexFunc(c.Members, func(m *Member) bool { return slices.Contains(args, m.ID.String()) }); at >= 0 {
		return c.Members[at]
	}
	return nil
}

// control runs a command of restatectl, with the checks that the real one makes.
func (c *Cluster) control(node *Member, args []string) error {
	if node == nil || !c.hasQuorum() {
		return errors.New("no such node, or no quorum")
	}
	switch state := args[len(args)-1]; {
	case slices.Contains(args, provisioning) && state == "--force":
		node.Storage = provisioning
	case slices.Contains(args, "set-storage-state"):
		others := c.membersWhere(func(m *Member) bool { return m.Storage == readWrite && m != node })
		if node.HasReportedLoss() || (state != readWrite && len(others) < int(c.copies.Nodes)) {
			return errors.New("the node has lost its data, or too few writable nodes would remain")
		}
		node.Storage = state
	case slices.Contains(args, "set-worker-state"):
		node.Worker = state
	case slices.Contains(args, "add-node"):
		node.Metadata = metadataMember
	case slices.Contains(args, "remove-node"):
		node.Metadata = standby
	case node.Storage == readWrite || c.Holds(node) != "":
		return errors.New("the node is in use")
	default:
		c.Members = c.membersWhere(func(m *Member) bool { return m != node })
	}
	return nil
}
