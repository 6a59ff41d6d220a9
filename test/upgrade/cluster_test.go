//go:build linux

package upgrade

import (
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func startThreeNodes(w *World) *Cluster {
	w.Helper()
	cluster := w.Cluster()
	// By default a node that gets no CPU for a second looks dead to its peers, and other tests run beside this one.
	cluster.Create(`
spec:
  cluster: {replication: 2}
  security:
    networkPeers: {ingress: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: restate-operator}}}]}
  compute:
    replicas: 3
    env:
      - {name: RESTATE_GOSSIP_FAILURE_THRESHOLD, value: "600"}
      - {name: RESTATE_GOSSIP_LONELINESS_THRESHOLD, value: "1800"}`)
	cluster.AwaitReady()
	w.Equal("the number of nodes", len(cluster.Get().Status.Nodes), 3)
	return cluster
}

// readySince returns when the cluster last became ready. It stays the same for as long as the cluster stays ready.
// A watch would not do, because the API server ends watches and forgets their history when a CRD changes.
func readySince(cluster *Cluster) time.Time {
	cluster.Helper()
	ready := conditions.Get(cluster.Get(), meta.ReadyCondition)
	if ready == nil || ready.Status != metav1.ConditionTrue {
		cluster.Fatalf("The cluster is not ready: %+v", ready)
	}
	return ready.LastTransitionTime.Time
}
