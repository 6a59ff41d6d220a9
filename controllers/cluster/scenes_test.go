package cluster_test

import (
	"fmt"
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

func TestNodesAreReplacedAlthoughTheOperatorDiesAfterEachWrite(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.Cluster.Commit(threeNodes, "spec: {cluster: {zones: {replication: 2}}}")
		s.Cluster.Await(meta.Reconciled)
		s.ExpectSaid(meta.ZoneLossTolerated, "any one zone")
		for ordinal, replace := range []func(int32){s.Cluster.WipeDisk, s.Cluster.AskToReplace} {
			name := fmt.Sprint("restate-", ordinal)
			old := *s.Cluster.Restate().Member(name)
			s.CrashAfterEachWrite(func() {
				replace(int32(ordinal))
				s.Cluster.Await(meta.ReplacingNode)
				s.Cluster.Await(meta.Reconciled)
			})
			if successor := s.Cluster.Restate().Member(name); successor.IsWiped() || !successor.Since.After(old.Since) || successor.Zone != old.Zone {
				s.Errorf("%s was %+v, and is %+v", name, old, successor)
			}
		}

		s.Cluster.WipeDisk(1)
		s.Cluster.WipeDisk(2)
		s.Cluster.Await(meta.QuorumLost)
		s.ExpectSaid(meta.QuorumLost, "2 of 3 nodes are empty: restate-1, restate-2")
	})
}

func TestABackupThatTakesTooLongFailsAndItsNodesStartBeforeTheyRoll(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.Cluster.Commit(threeNodes)
		s.Cluster.Await(meta.Reconciled)
		s.Cluster.BackUp("unbounded").Await(meta.BackupRefused)

		s.HoldSnapshots(time.Hour)
		slow := s.Cluster.BackUp("slow", "spec: {maxDowntime: 1m}")
		s.Cluster.Await(meta.BackingUp)
		s.Cluster.Commit("spec: {compute: {image: 'restate:1.8.2'}}")
		slow.Await(meta.BackupFailed)
		s.ExpectSaid(meta.BackupFailed, "within the maxDowntime of 1m")
		s.Cluster.Await(meta.Reconciled)
	})
}

func TestARestoreBringsARetiredVersionBackAlthoughTheOperatorDiesAfterEachWrite(t *testing.T) {
	for name, size := range map[string]string{"one node": "spec: {cluster: {replication: 1}}", "three nodes": threeNodes} {
		t.Run(name, func(t *testing.T) {
			sim.Play(t, func(s *sim.Scene) {
				s.Cluster.Commit(size)
				s.A.Commit("spec: {revisionHistoryLimit: 0, restate: {register: {url: null, cluster: restate}}}")
				s.A.Await(meta.Deployed)
				pinned := s.A.Records()[0].Name
				s.A.Hold()
				backup := s.Cluster.BackUp("nightly", "spec: {maxDowntime: 5m}")
				backup.Await(meta.BackupCompleted)

				s.A.CommitImage("app:2")
				s.A.Await(meta.Deployed)
				s.A.Release()
				s.Wait(2 * time.Minute)
				if s.A.Serves(pinned) {
					s.Fatalf("%s has not retired", pinned)
				}

				s.CrashAfterEachWrite(func() {
					s.Cluster.DeleteAndRestore(backup)
					s.Cluster.Await(meta.Reconciled)
				})
				s.Wait(2 * time.Minute)
				restored := s.Cluster.Restate()
				if len(restored.Unfinished()) != 1 || !s.A.Serves(pinned) || !restored.IsArchived() {
					s.Errorf("%s serves: %t, the new store is seeded: %t, and the invocations are %+v",
						pinned, s.A.Serves(pinned), restored.IsArchived(), restored.Invocations)
				}
				s.A.Await(meta.Deployed)
			})
		})
	}
}
