package cluster_test

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/sim"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// These stories check what status says, which the random ones do not read.

const threeNodes = "spec: {compute: {replicas: 3}, cluster: {replication: 2, snapshots: {destination: s3://bucket/prod}}}"

func TestAClusterSaysWhatItIsDoingAndIsNeverStalledByIt(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		// A roll of three nodes takes longer than this, and no single node does.
		s.Cluster.Commit("spec: {progressDeadlineSeconds: 100, cluster: {replication: 1}}")
		s.Cluster.Await(meta.Reconciled)
		for _, commit := range []string{
			threeNodes, "spec: {compute: {restartedAt: now}}", "spec: {storage: {storageRequestBytes: 2000}}",
			"spec: {compute: {replicas: 2}}",
		} {
			s.Cluster.Commit(commit)
			s.Cluster.Await(meta.Reconciled)
		}
		s.ExpectSaid(meta.Replicating, "Set the replication to 2")
		s.ExpectSaid(meta.SeveralCopies, "More than one node")
		s.ExpectSaid(meta.NodePortReachable, "Each restart waits")
		s.ExpectSaid(meta.NodesRolling, "2 of 3 nodes are up to date")
		s.ExpectSaid(meta.NodeRestarted, "Restarting restate-0")
		s.ExpectSaid(meta.StatefulSetRecreating, "around its running pods")
		s.ExpectSaid(meta.NodeRemoved, "restate-2")
		if stalls := s.Stalls(); len(stalls) > 0 {
			s.Errorf("it was Stalled: %q", stalls)
		}

		s.Cluster.Commit("spec: {cluster: {replication: 3}}")
		s.Cluster.Await(meta.TooFewNodes)
	})
}

func TestANodeThatCannotStartStallsAtTheDeadlineAndStaysSo(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.Cluster.Commit("spec: {progressDeadlineSeconds: 150, compute: {image: 'restate:" + kubemodel.MissingImage + "'}}")
		s.Wait(140 * time.Second)
		s.ExpectSaid(meta.StatefulSetPodNotReady, "Pod restate/restate-0 cannot pull the image")
		if stalls := s.Stalls(); len(stalls) > 0 {
			s.Errorf("before the deadline: %q", stalls)
		}

		s.Wait(time.Minute)
		stalled := s.Cluster.Get()
		s.RestartOperator()
		if later := s.Cluster.Get(); later.Status.State != meta.StateStalled || later.ResourceVersion != stalled.ResourceVersion {
			s.Errorf("status went from %+v to %+v", stalled.Status, later.Status)
		}
		s.Cluster.Commit("spec: {compute: {image: 'restate:1.8.1'}}")
		s.Cluster.Await(meta.Reconciled)
	})
}

func TestWaitsOfANewClusterSayWhatTheyAreFor(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.FailJobs(time.Minute)
		s.BlockNodePort(5 * time.Minute)
		s.Cluster.Commit(threeNodes,
			"spec: {security: {serviceAccountAnnotations: {iam.gke.io/gcp-service-account: a@p.iam.gserviceaccount.com}}}")
		s.Cluster.Await(meta.Reconciled)
		s.ExpectSaid(meta.WorkloadIdentityCanaryFailed, "got no cloud credentials")
		s.ExpectSaid(meta.ProvisioningPodNotRunning, "restate-0")
		s.ExpectSaid(meta.ProvisioningFailed, "NetworkPolicies let the operator reach that port")
	})
}
