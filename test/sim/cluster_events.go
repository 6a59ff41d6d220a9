package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

const (
	goodRestate  = "restate:1.8.1"
	brokenConfig = "[broken"
	snapshots    = "{destination: s3://bucket/prefix}"
)

// clusterRepo is the platform team's RestateCluster.
type clusterRepo struct {
	*world
	manifest manifest
	// immediateAt is when the spec last allowed nodes to stop without draining.
	immediateAt time.Time
	// deletedAt is when the object was last seen to be gone or going.
	deletedAt time.Time
	// changedAt is when the spec, the StatefulSet's spec or a request to replace a node last changed.
	changedAt time.Time
	// deletable are the volumes that a deletionPolicy or a person has given up.
	deletable sets.Set[string]
}

func newClusterRepo(w *world) *clusterRepo {
	return &clusterRepo{world: w, deletable: sets.New[string](), manifest: manifest("{}").merged(`
apiVersion: restate.dev/v1
kind: RestateCluster
metadata: {name: restate}
spec:
  compute: {image: "`+goodRestate+`", replicas: 1}
  storage: {storageRequestBytes: 1000}`, shortDeadline)}
}

func (c *clusterRepo) stored() *v1.RestateCluster {
	return kubemodel.Get[v1.RestateCluster](c.api, "", clusterName)
}

func (c *clusterRepo) commit(patches ...string) {
	next := c.manifest.merged(patches...)
	c.noteSpec()
	if c.apply(next) {
		c.manifest = next
	}
	c.noteSpec()
}

var clusterOptions = []option{
	{"spec.compute.image", []string{goodRestate, "restate:1.8.2", "restate:1.7.12", "restate:" + kubemodel.MissingImage}},
	{"spec.compute.image", []string{goodRestate, "restate:1.10.0"}},
	{"spec.compute.restartedAt", []string{"monday", "tuesday", "wednesday"}},
	{"spec.compute.env", []string{"[{name: " + restatemodel.BrokenSetting + "}]", "[{name: TZ, value: UTC}]", "null"}},
	{"spec.config", []string{`"auto-provision = false"`, `"auto-provision = false\n# again"`, strconv.Quote(brokenConfig)}},
	{"spec.clusterName", []string{"other", "null", "null"}},
	{"spec.storage.storageClassName", []string{kubemodel.MissingClass, "null", "null"}},
	{"spec.cluster.snapshots", []string{snapshots, snapshots, "null"}},
	{"spec.storage.storageRequestBytes", []string{"2000", "3000", "4000"}},
	{"spec.storage.deletionPolicy", []string{"Retain", "Retain", "Delete"}},
	{"metadata.labels.team", []string{"one", "two", "null"}},
}

var securityOptions = []option{
	{"spec.security.disableNetworkPolicies", []string{"true", "null"}},
	{"spec.security.awsPodIdentityAssociationRoleArn", []string{"arn:aws:iam::1:role/a", "arn:aws:iam::1:role/b", "null"}},
	{"spec.security.awsPodSecurityGroups", []string{"[sg-1]", "null"}},
	{"spec.security.serviceAccountAnnotations", []string{
		"{iam.gke.io/gcp-service-account: a@p.iam.gserviceaccount.com}",
		"{iam.gke.io/gcp-service-account: b@p.iam.gserviceaccount.com}", "null",
	}},
	{"spec.security.requestSigningPrivateKey", []string{"{version: v1, secretProvider: {path: key}}", "null"}},
	{"spec.security", []string{
		"{restartOnTrustedCaChange: true, trustedCaCerts: [{secretName: ca, key: ca.pem}]}",
		"{restartOnTrustedCaChange: null, trustedCaCerts: null}",
	}},
}

// provisionings are the three ways in which a cluster comes to exist.
var provisionings = []string{
	"{cluster: {replication: 1}}",
	`{cluster: {autoProvision: true}, config: "auto-provision = false"}`,
	"{}",
}

func onCluster(weight int, draw func(*dice) (string, func(*clusterRepo))) eventKind {
	return eventKind{weight: weight, draw: func(d *dice) event {
		text, do := draw(d)
		return describe("cluster: %s", text).does(func(w *world) { do(w.cluster) })
	}}
}

// firstClusterCommit creates the cluster with one of some sizes. One of several nodes can begin with a mistake.
func firstClusterCommit(d *dice, sizes ...int) event {
	size := pick(d, sizes...)
	spec := pick(d, provisionings...)
	if size > 2 && d.chance(0.5) {
		spec = "{cluster: {replication: 2}}"
	}
	texts := []string{fmt.Sprintf("%d nodes", size), "spec: " + spec}
	patches := []string{setting("spec.compute.replicas", fmt.Sprint(size)), "spec: " + spec}
	if d.chance(0.7) {
		texts, patches = append(texts, "snapshots"), append(patches, setting("spec.cluster.snapshots", snapshots))
	}
	if size > 1 && d.chance(0.5) {
		text, patch := pick(d, clusterOptions...).draw(d)
		texts, patches = append(texts, text), append(patches, patch)
	}
	return describe("cluster: first commit, with %s", strings.Join(texts, ", ")).
		does(func(w *world) { w.cluster.commit(patches...) })
}

// firstReplicatedCommit creates a cluster that can survive the loss of a disk.
func firstReplicatedCommit(d *dice) event {
	size := pick(d, 3, 3, 4, 5)
	spec := fmt.Sprintf("{compute: {replicas: %d}, cluster: {replication: 2, snapshots: %s}}", size, snapshots)
	return describe("cluster: first commit, with %s", spec).does(func(w *world) { w.cluster.commit("spec: " + spec) })
}

// nodeEvents roll, grow and shrink the cluster, and disturb that.
func nodeEvents() []eventKind {
	commitOneOf := func(options ...option) func(*dice) (string, func(*clusterRepo)) {
		return func(d *dice) (string, func(*clusterRepo)) {
			text, patch := pick(d, options...).draw(d)
			return "commit " + text, func(c *clusterRepo) { c.commit(patch) }
		}
	}
	passing := func(name string, longest time.Duration, window func(*restatemodel.Nodes) *engine.Window) eventKind {
		return onCluster(2, func(d *dice) (string, func(*clusterRepo)) {
			duration := d.duration(time.Second, longest)
			return fmt.Sprintf("%s for %v", name, duration), func(c *clusterRepo) { window(c.nodes).Open(duration) }
		})
	}
	type nodes = restatemodel.Nodes
	return []eventKind{
		always(onCluster(8, commitOneOf(clusterOptions...))),
		always(onCluster(5, commitOneOf(option{"spec.compute.replicas", []string{"0", "1", "1", "2", "3", "3", "4"}}))),
		onCluster(2, commitOneOf(option{"spec.cluster.replication", []string{"1", "2", "2", "3"}})),
		onCluster(1, commitOneOf(option{"spec.cluster.scaleDown", []string{"Immediate", "Drain", "Drain"}})),
		onCluster(4, commitOneOf(securityOptions...)),
		passing("surveys fail", 25*time.Minute, func(n *nodes) *engine.Window { return &n.SurveysFail }),
		passing("its node port is blocked", 2*time.Minute, func(n *nodes) *engine.Window { return &n.PortBlocked }),
		passing("its Jobs fail", 2*time.Minute, func(n *nodes) *engine.Window { return &n.JobsFail }),
		onCluster(2, func(d *dice) (string, func(*clusterRepo)) {
			pod := &corev1.Pod{}
			pod.Namespace, pod.Name = clusterName, fmt.Sprint("restate-", d.IntN(3))
			return pod.Name + " is evicted", func(c *clusterRepo) { c.api.Delete(kubemodel.User, pod, "") }
		}),
		onCluster(1, func(d *dice) (string, func(*clusterRepo)) {
			kind := pick(d, "StatefulSet", "Service", "NetworkPolicy", "ConfigMap", "Job")
			return "delete each " + kind, func(c *clusterRepo) { c.deleteAll(kind) }
		}),
	}
}

// clusterLifeEvents suspend, delete, restore and recreate the cluster as a whole.
func clusterLifeEvents() []eventKind {
	return []eventKind{
		onCluster(1, func(d *dice) (string, func(*clusterRepo)) {
			value := pick(d, meta.ReconcileDisabled, "null", "null")
			return "set the annotation that suspends it to " + value, func(c *clusterRepo) {
				c.commit(fmt.Sprintf("metadata: {annotations: {%s: %s}}", meta.ReconcileAnnotation, value))
			}
		}),
		onCluster(2, func(d *dice) (string, func(*clusterRepo)) {
			switch d.IntN(5) {
			case 0:
				return "delete it", (*clusterRepo).delete
			case 1:
				return "delete it and its namespace", (*clusterRepo).deleteWithData
			}
			return "apply it again", func(c *clusterRepo) { c.commit() }
		}),
		onCluster(1, func(*dice) (string, func(*clusterRepo)) {
			return "it is restored from a backup, with its namespace", func(c *clusterRepo) {
				if stored := c.stored(); stored != nil {
					c.restoreObjects(clusterName, "", stored)
				}
			}
		}),
	}
}

func (c *clusterRepo) delete() {
	if stored := c.stored(); stored != nil {
		c.api.Delete(kubemodel.User, stored, "")
		c.noteSpec()
	}
}

func (c *clusterRepo) deleteWithData() {
	c.delete()
	c.giveUpVolumes()
	c.api.Delete(kubemodel.User, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: clusterName}}, "")
}

func (c *clusterRepo) deleteAll(kind string) {
	if stored := c.stored(); kind == "StatefulSet" && (stored == nil || !c.isReady()) {
		// That stops nodes which the operator may not have seen to join.
		c.immediateAt = time.Now()
	}
	for _, object := range c.api.All(clusterName) {
		if kindOf(object) == kind {
			c.api.Delete(kubemodel.User, object, "")
		}
	}
}
