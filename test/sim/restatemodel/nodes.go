package restatemodel

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// BrokenSetting is the name of a variable with which a node exits at each start.
const BrokenSetting = "RESTATE_BROKEN"

const (
	firstNode         = v1.ChildName + "-0"
	defaultPartitions = 2
)

// Disk is the content of a volume that a node has written to.
type Disk struct {
	Cluster *Cluster
	Member  *Member
}

// Nodes runs the Restate servers of the pods in one namespace.
type Nodes struct {
	API       *kubemodel.Server
	Namespace string
	World     World
	// Disks are by the UID of their claim. An empty volume has no entry.
	Disks map[types.UID]Disk
	// OnProvision is called just before the operator founds a cluster.
	OnProvision func()

	// While these last, nodes refuse surveys, their node port drops packets, Jobs fail, or no node can start.
	SurveysFail, PortBlocked, JobsFail, Stopped engine.Window

	// processes are by pod name.
	processes map[string]*process
	// crashLoops are by the UID of their pod.
	crashLoops map[types.UID]crashLoop
	// hasOldID is true of each volume on which a start without data has stored the lost member's id.
	hasOldID map[types.UID]bool
	starts   int
}

type process struct {
	pod    *corev1.Pod
	volume types.UID
	// hasOldID keeps its metadata server from joining the others.
	hasOldID bool
	// Disk is empty until the node has joined a cluster.
	Disk
}

// NewNodes returns the nodes of a namespace, of which there are none yet.
func NewNodes(api *kubemodel.Server, namespace string, world World) *Nodes {
	return &Nodes{
		API: api, Namespace: namespace, World: world, Disks: map[types.UID]Disk{}, processes: map[string]*process{},
		crashLoops: map[types.UID]crashLoop{}, hasOldID: map[types.UID]bool{},
	}
}

// Cluster returns the cluster whose data the volumes hold, or nil.
func (n *Nodes) Cluster() *Cluster {
	for _, claim := range kubemodel.List[corev1.PersistentVolumeClaim](n.API, n.Namespace) {
		if disk, written := n.Disks[claim.UID]; written && claim.DeletionTimestamp == nil {
			return disk.Cluster
		}
	}
	return nil
}

// Admin returns the Restate that answers behind the cluster's Service, or nil.
func (n *Nodes) Admin() *Server {
	if kubemodel.Get[corev1.Service](n.API, n.Namespace, v1.ChildName) == nil {
		return nil
	}
	for _, pod := range kubemodel.List[corev1.Pod](n.API, n.Namespace) {
		if p := n.processes[pod.Name]; p != nil && p.Cluster != nil && kubemodel.IsReady(pod) {
			return p.Cluster.Server
		}
	}
	return nil
}

// Sync stops the nodes whose pods have gone, and lets the cluster place its partitions.
func (n *Nodes) Sync() {
	for name, p := range n.processes {
		pod := kubemodel.Get[corev1.Pod](n.API, n.Namespace, name)
		if pod != nil && pod.UID == p.pod.UID && pod.DeletionTimestamp == nil && !n.Stopped.IsOpen() {
			continue
		}
		n.stop(name)
	}
	if cluster := n.Cluster(); cluster != nil {
		cluster.schedule()
	}
}

func (n *Nodes) stop(name string) {
	if member := n.processes[name].Member; member != nil {
		member.Running, member.Since = false, time.Now()
	}
	delete(n.processes, name)
}

// Run starts the node of a pod if it can, and says how it is doing.
func (n *Nodes) Run(pod *corev1.Pod) kubemodel.State {
	claim := kubemodel.Get[corev1.PersistentVolumeClaim](n.API, n.Namespace, kubemodel.ClaimOf(pod))
	if !n.API.Reached(n.Stopped.End()) || claim == nil {
		return kubemodel.Unready
	}
	if _, broken := variable(pod, BrokenSetting); broken || !n.API.Reached(n.crashLoops[pod.UID].startAt) {
		return kubemodel.Crashing
	}
	p := n.processes[pod.Name]
	if p == nil {
		p = &process{pod: pod, volume: claim.UID, hasOldID: n.hasOldID[claim.UID]}
		n.processes[pod.Name] = p
	}
	if p.Cluster == nil && !n.join(p) {
		delete(n.processes, pod.Name)
		return kubemodel.Crashing
	}
	// The admin port answers once a node has joined, and goes on answering without a quorum.
	if p.Cluster != nil && (kubemodel.IsReady(pod) || p.Cluster.hasQuorum()) {
		return kubemodel.Ready
	}
	return kubemodel.Unready
}

// join reports false if the node exits, because its volume and its cluster disagree about who it is.
func (n *Nodes) join(p *process) bool {
	disk, written := n.Disks[p.volume]
	switch peers := n.runningCluster(); {
	case written && !slices.Contains(disk.Cluster.Members, disk.Member):
		return false
	case written:
		n.start(p, disk)
	case peers != nil && peers.hasQuorum() && peers.Member(p.pod.Name) != nil:
		if member := peers.Member(p.pod.Name); member.Storage == provisioning {
			n.revive(p, Disk{Cluster: peers, Member: member})
			break
		}
		n.startWithoutData(p, peers.Member(p.pod.Name))
		return false
	case peers != nil && peers.hasQuorum():
		n.start(p, Disk{Cluster: peers, Member: peers.join(p.pod.Name)})
	case n.Cluster() == nil && p.pod.Name == firstNode && n.provisionsItself(p.pod):
		n.found(p, 0, 0)
	}
	return true
}

func (n *Nodes) provisionsItself(pod *corev1.Pod) bool {
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		config := kubemodel.Get[corev1.ConfigMap](n.API, n.Namespace, volume.ConfigMap.Name)
		if config == nil || strings.Contains(config.Data["config.toml"], "auto-provision = false") {
			return false
		}
	}
	value, _ := variable(pod, "RESTATE_AUTO_PROVISION")
	return value != "false"
}

func (n *Nodes) runningCluster() *Cluster {
	for _, name := range slices.Sorted(maps.Keys(n.processes)) {
		if cluster := n.processes[name].Cluster; cluster != nil {
			return cluster
		}
	}
	return nil
}

func (n *Nodes) found(p *process, partitions, copies int32) {
	server := &Server{Name: n.Namespace, Engine: n.API.Engine, World: n.World}
	cluster := newCluster(server, cmp.Or(partitions, defaultPartitions), restate.Replication{Nodes: cmp.Or(copies, 1)})
	n.start(p, Disk{Cluster: cluster, Member: cluster.join(p.pod.Name)})
}

func (n *Nodes) start(p *process, disk Disk) {
	p.Disk, n.Disks[p.volume] = disk, disk
	member := disk.Member
	n.starts++
	member.generation++
	member.Running, member.Since = true, time.Now()
	_, member.Version, _ = strings.Cut(p.pod.Spec.Containers[0].Image, ":")
	// A node that starts without a location keeps the one that it had.
	_, zone, _ := strings.Cut(p.pod.Annotations[meta.LocationAnnotation], ".")
	member.Zone = cmp.Or(zone, member.Zone)
	n.API.Engine.Logf("    node %s runs as %s", member.Name, member.incarnation())
	n.API.SyncIn(time.Second)
}

// HasSnapshotStore reports whether a pod's node can write snapshots of partitions.
func HasSnapshotStore(pod *corev1.Pod) bool {
	_, hasStore := variable(pod, "RESTATE_WORKER__SNAPSHOTS__DESTINATION")
	return hasStore
}

func variable(pod *corev1.Pod, name string) (value string, set bool) {
	for _, env := range pod.Spec.Containers[0].Env {
		if env.Name == name {
			value, set = env.Value, true
		}
	}
	return value, set
}
