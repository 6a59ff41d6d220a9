//go:build linux

package troubles

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// lacks returns an error unless status has a reason, and some words in its message.
func lacks(got verdict, reason meta.Reason, words string) error {
	if got.Reason != reason || !strings.Contains(got.message, words) {
		return fmt.Errorf("status has %s, and not %s with %q: %s", got.Reason, reason, words, got.message)
	}
	return nil
}

func awaitMessage(c *Cluster, reason meta.Reason, words string) {
	c.Helper()
	c.Eventually(func() error { return lacks(verdictOf(c.Get()), reason, words) })
}

func TestACommitThatCannotWorkTouchesNoPod(t *testing.T) {
	c := world(t).Cluster()
	c.Create()
	c.AwaitReady()
	pods, generation := c.Pods(), c.Nodes().Generation

	for _, mistake := range []struct{ patch, revert, says string }{
		{`spec: {config: "a = 1\n[worker\n"}`, `spec: {config: null}`, "not valid TOML at line 2"},
		{`spec: {compute: {image: "restate: 1.8"}}`, `spec: {compute: {image: "restatedev/restate:1.8"}}`, "malformed image name"},
		{`spec: {clusterName: renamed}`, `spec: {clusterName: null}`, fmt.Sprintf("Set spec.clusterName to %q", c.Name)},
		{`spec: {compute: {env: [{name: RESTATE_CLUSTER_NAME, value: renamed}]}}`, `spec: {compute: {env: null}}`, `as "renamed"`},
	} {
		c.Change("%s", mistake.patch)
		c.Contains(c.Await(Failed, meta.InvalidSpec), mistake.says)
		c.Change("%s", mistake.revert)
		c.AwaitReady()
	}
	c.Equal("the pods", c.Pods(), pods)
	c.Equal("the StatefulSet's generation", c.Nodes().Generation, generation)

	// The name stays with the data.
	c.Prune()
	c.Create(`spec: {clusterName: renamed}`)
	c.Contains(c.Await(Failed, meta.InvalidSpec), "Set spec.clusterName")
}

func TestAFirstConfigThatIsNoTOMLIsNamedWithTheCrash(t *testing.T) {
	c := world(t).Cluster()
	c.Create(`spec: {config: "[worker"}`)
	c.Contains(c.Await(Failed, meta.InvalidSpec), "not valid TOML", "CrashLoopBackOff")
	// Editors on Windows begin a file with a byte order mark.
	c.Change(`spec: {config: "\ufeff[worker]\r\n"}`)
	c.AwaitReady()
}

func TestAClassAndASizeCanBeCorrected(t *testing.T) {
	c := world(t).Cluster()
	c.Create(`spec: {storage: {storageRequestBytes: null, size: 20Ti, storageClassName: mistyped}}`)
	awaitMessage(c, meta.PersistentVolumeClaimNotBound, "of StorageClass mistyped")
	c.Change(`spec: {storage: {size: 1Gi, storageClassName: null}}`)
	c.AwaitReady()
	pods := c.Pods()
	c.Equal("the capacity", c.Get().Status.VolumeBytes, int64(1<<30))

	c.Change(`spec: {storage: {size: 20Ti}}`)
	c.Contains(c.Await(Failed, meta.StorageChangeRefused), "storage-restate-0 has 1Gi", "above the limit")
	c.Equal("the capacity after a refused growth", c.Get().Status.VolumeBytes, int64(1<<30))
	c.Change(`spec: {storage: {size: 2Gi}}`)
	Await(c.World, c.Name, func(cluster *v1.RestateCluster) bool { return cluster.Status.VolumeBytes == 2<<30 })
	c.AwaitReady()

	c.Change(`spec: {storage: {size: 20Ti}}`)
	c.Await(Failed, meta.StorageChangeRefused)
	c.Change(`spec: {storage: {size: 2Gi}}`)
	c.AwaitReady()
	request := Get[corev1.PersistentVolumeClaim](c.World, "storage-restate-0").Spec.Resources.Requests.Storage()
	c.Equal("the request after a revert", request.Value(), int64(2<<30+1))
	c.Equal("the pods", c.Pods(), pods)

	for patch, refusal := range map[string]string{`{"size":"1Gi"}`: "cannot go below", `{"storageClassName":"fixed"}`: "cannot change"} {
		output, _ := Bed.Kubectl(t.Context(), "", "patch", "rsc", c.Name, "--type=merge", "-p", `{"spec":{"storage":`+patch+`}}`)
		c.Contains(output, refusal)
	}
}

func TestANodeWhosePartitionsDoNotOpenIsNotReady(t *testing.T) {
	c := world(t).Cluster()
	// Nothing listens at that port of the pod.
	c.Create(`spec: {progressDeadlineSeconds: 5, cluster: {snapshots: {destination: "s3://mistyped/prod", endpoint: "http://127.0.0.1:1", region: none}},
  compute: {env: [{name: AWS_ACCESS_KEY_ID, value: id}, {name: AWS_SECRET_ACCESS_KEY, value: key}]}}`)
	c.Contains(c.Await(Failed, meta.NodesNotServing), "No progress within 5s", "snapshot store")
	c.Change(`spec: {cluster: null}`)
	c.AwaitReady()
}

func TestAClusterThatIsStoppedOrHasLostItsDataSaysSoToItsDeployments(t *testing.T) {
	c := world(t).Cluster()
	c.Create(`spec: {compute: {replicas: 1}, cluster: {replication: 1}}`)
	s := c.Service("greeter")
	s.Restate = c.Restate
	s.Create(`spec: {restate: {deletePolicy: abandon}}`)
	s.AwaitReady()

	c.Change(`spec: {compute: {replicas: 0}}`)
	c.Await(Current, meta.Stopped)
	c.Equal("the state", c.Get().Status.State, meta.StateStopped)
	s.Eventually(func() error { return lacks(verdictOf(s.Get()), meta.ClusterNotReady, "is stopped") })

	c.Kubectl("", "delete", "pvc", "--all")
	c.Change(`spec: {compute: {replicas: 1}}`)
	advice := c.Await(Failed, meta.DataLost)
	s.Await(Failed, meta.DataLost)

	// The advice leads to a cluster that works.
	_, command, _ := strings.Cut(advice, "run kubectl ")
	command, _, _ = strings.Cut(command, ", and apply")
	c.Prune()
	c.Kubectl("", strings.Fields(command)...)
	c.Create(`spec: {cluster: {replication: 1}}`)
	s.AwaitReady()
	s.Greet("v1")
}
