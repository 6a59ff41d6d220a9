package deployment_test

import (
	"strings"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// These stories are too rare for a short simulation to draw.

func TestARollbackWaitsForTheDeploymentThatHasOneOfItsServices(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.CommitImage(sim.RivalImage)
		first := s.A.Await(meta.Deployed)
		s.A.CommitImage("app:2")
		s.A.Await(meta.Deployed)
		s.B.Commit()
		s.B.Await(meta.Deployed)

		s.A.CommitImage(sim.RivalImage)
		message := s.A.Await(meta.RollbackBlocked)
		if !strings.Contains(message, "take the service Mail from RestateDeployment team/b") {
			s.Errorf("the message does not name the other deployment: %s", message)
		}

		s.B.Delete()
		if again := s.A.Await(meta.Deployed); again != first {
			s.Errorf("after the other's deletion %q, want %q", again, first)
		}
	})
}

func TestADeploymentMovesToRestateCloud(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.Commit()
		s.A.Await(meta.Deployed)
		before := s.A.Get().Status.DeploymentID

		s.A.CommitRegister("{cloud: mistyped}")
		s.A.Await(meta.CloudEnvironmentNotFound)
		s.A.CommitRegister("{cloud: cloud}")
		s.A.Await(meta.Deployed)
		if s.A.Get().Status.DeploymentID == before {
			s.Errorf("status still has %s, the id in the former Restate", before)
		}
	})
}

func TestADeletionEndsAfterItsClusterHasGone(t *testing.T) {
	for _, policy := range []string{"Retain", "Delete"} {
		t.Run(policy, func(t *testing.T) {
			sim.Play(t, func(s *sim.Scene) {
				s.Cluster.Commit("spec: {storage: {deletionPolicy: " + policy + "}}")
				s.A.CommitRegister("{cluster: restate}")
				s.A.Await(meta.Deployed)

				s.Cluster.Delete()
				s.A.Await(meta.ClusterNotFound)
				s.A.Delete()
				s.Wait(time.Minute)
				if d := s.A.Get(); d != nil {
					s.Errorf("the deployment is still there: %+v", d.Status.Deletion)
				}
			})
		})
	}
}

func TestAnImageThatIsNotPushedStallsAtTheDeadlineAndNoSooner(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.Commit("spec: {progressDeadlineSeconds: 120}")
		s.A.Await(meta.Deployed)
		s.A.CommitImage("app:" + kubemodel.MissingImage)
		s.Wait(110 * time.Second)
		s.ExpectSaid(meta.ReplicaSetPodNotReady, "cannot pull the image")
		if state := s.A.Get().Status.State; state != meta.StateReconciling {
			s.Errorf("before the deadline it is %s", state)
		}

		s.Wait(20 * time.Second)
		stalled := s.A.Get()
		s.ExpectSaid(meta.ProgressDeadlineExceeded, "cannot pull the image")
		s.RestartOperator()
		s.Wait(time.Hour)
		if later := s.A.Get(); later.ResourceVersion != stalled.ResourceVersion {
			s.Errorf("status went from %+v to %+v", stalled.Status, later.Status)
		}
	})
}

func TestAnApprovalHasNoDeadlineAndAMissingClusterHasOne(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.Commit("spec: {rollout: {gates: [{name: release, approval: {}}]}}")
		s.B.CommitRegister("{cluster: restate}")
		s.Wait(time.Hour)
		if a, b := s.A.Get().Status.State, s.B.Get().Status.State; a != meta.StateReconciling || b != meta.StateStalled {
			s.Errorf("they are %s and %s", a, b)
		}
		s.ExpectSaid(meta.ClusterNotFound, "No progress within 40s. RestateCluster restate does not exist")
		s.Cluster.Commit()
		s.B.Await(meta.Deployed)
	})
}

func TestAnAbortCountsOnceThroughCrashesAndLostRecords(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.CommitImage("app:1")
		previous := s.A.Await(meta.Deployed)
		s.A.CommitImage("app:2")
		s.A.Await(meta.Deployed)
		s.A.Hold()
		s.Wait(time.Hour)

		s.A.Annotate(meta.AbortAnnotation, s.A.Get().Status.Versions[0].Name+"@noon")
		s.RestartOperator()
		s.A.LoseRecords()
		s.RestartOperator()
		held := s.A.Get()
		if message := s.A.Await(meta.Aborted); !strings.Contains(message, previous) {
			s.Errorf("it says %q, and not %q", message, previous)
		}
		s.Wait(time.Hour)
		if later := s.A.Get(); later.ResourceVersion != held.ResourceVersion {
			s.Errorf("status went from %+v to %+v", held.Status, later.Status)
		}

		s.A.Annotate(meta.RetryAnnotation, "again")
		s.A.Await(meta.Deployed)
		s.Wait(time.Minute)
		s.A.LoseRecords()
		s.RestartOperator()
		s.A.Await(meta.Deployed)
		if refusals := s.Said(meta.RequestRefused); len(refusals) > 0 {
			s.Errorf("it has said %q", refusals)
		}
	})
}

func TestTheVersionThatServesIsAbortedWhileALaterCommitCannotStart(t *testing.T) {
	for name, commit := range map[string]string{
		"it waits for an approval": "spec: {rollout: {gates: [{name: release, approval: {}}]}}",
		"it lacks its config":      "spec: {rollout: {snapshotConfig: true}, template: {spec: {volumes: [{name: a, configMap: {name: missing}}]}}}",
	} {
		t.Run(name, func(t *testing.T) {
			sim.Play(t, func(s *sim.Scene) {
				for _, image := range []string{"app:1", "app:2"} {
					s.A.CommitImage(image)
					s.A.Await(meta.Deployed)
				}
				s.Wait(time.Hour)
				bad, good := s.A.Get().Status.Versions[0].Name, s.A.Get().Status.Versions[1].Name
				s.A.Commit(commit)
				s.A.CommitImage("app:3")
				s.Wait(time.Minute)

				s.A.Annotate(meta.AbortAnnotation, bad)
				s.Wait(time.Hour)
				s.ExpectSaid(meta.Aborted, good+" serves until")
				for _, v := range s.A.Get().Status.Versions {
					if (v.State == v1beta1.VersionLatest) != (v.Name == good) {
						s.Errorf("%s is %s", v.Name, v.State)
					}
				}
			})
		})
	}
}
