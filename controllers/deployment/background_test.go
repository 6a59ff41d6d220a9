package deployment_test

import (
	"slices"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim"
)

// deleteInMidDrain leaves a retired version, one with work and the latest to drain in the background.
// It returns their objects and their registrations from before the deletion.
func deleteInMidDrain(s *sim.Scene, patches ...string) (before []string) {
	s.A.Commit(append(patches, "spec: {restate: {deletePolicy: background}, latestService: {enabled: true}}")...)
	s.A.Await(meta.Deployed)
	s.A.CommitImage("app:2")
	s.A.Await(meta.Deployed)
	s.A.Hold()
	s.A.CommitImage("app:3")
	s.Wait(time.Minute)

	before = s.A.Inventory()
	s.A.Delete()
	s.Wait(time.Second)
	if s.A.Get() != nil {
		s.Fatalf("the deployment is still there: %+v", s.A.Get().Status)
	}
	s.Wait(time.Minute)
	return before
}

func expectInventory(s *sim.Scene, want []string) {
	s.Helper()
	if got := s.A.Inventory(); !slices.Equal(got, want) {
		s.Errorf("there is %q, want %q", got, want)
	}
}

func TestARevertTakesBackPodsIDsAndHistory(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		before := deleteInMidDrain(s)
		s.RestartOperator()
		s.Wait(2 * time.Hour)
		s.ExpectSaid(meta.DeletionDrainOverdue, "patch restateversion")

		s.A.Commit()
		s.A.Await(meta.Deployed)
		s.Wait(time.Minute)
		expectInventory(s, before)
		s.ExpectSaid(meta.VersionTakenBack, "no longer drains")
		for _, record := range s.A.Records() {
			if record.Spec.Deletion != nil || record.Status.Deletion != nil || len(record.Finalizers) > 0 {
				s.Errorf("%s is still marked", record.Name)
			}
		}
	})
}

func TestABackgroundDeletionLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(*sim.Scene){
		"its work finishes": func(s *sim.Scene) {
			s.A.Release()
			s.Wait(time.Minute)
			s.ExpectSaid(meta.VersionRemoved, "in the background")
		},
		"a person forces it, on any record": func(s *sim.Scene) {
			s.A.SetBackgroundPolicy(v1beta1.DeleteForce)
			s.Wait(time.Minute)
			s.ExpectSaid(meta.ForcedDeletion, "1 pinned")
		},
		"its timeout forces it": func(s *sim.Scene) {
			s.Wait(2 * time.Hour)
			s.ExpectSaid(meta.ForcedDeletion, "1 pinned")
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Play(t, func(s *sim.Scene) {
				deleteInMidDrain(s, "spec: {restate: {drain: {timeoutSeconds: 7000, onTimeout: force}}}")
				end(s)
				expectInventory(s, nil)
			})
		})
	}
}

func TestABackgroundDeletionIsSilentWhileItWaits(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		deleteInMidDrain(s)
		expectSilence(s)
	})
}

func expectSilence(s *sim.Scene) {
	s.Helper()
	before := s.A.Records()
	s.RestartOperator()
	s.Wait(10 * time.Minute)
	if !slices.EqualFunc(before, s.A.Records(), func(a, b *v1alpha1.RestateVersion) bool { return a.ResourceVersion == b.ResourceVersion }) {
		s.Errorf("the records went from %+v to %+v", before, s.A.Records())
	}
}

func TestForcingAParkedDrainIsSilentAndNamesTheWayOut(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.Cluster.Commit()
		s.A.CommitRegister("{cluster: restate}")
		deleteInMidDrain(s)
		s.Cluster.Delete()
		s.Wait(time.Minute)
		s.A.SetBackgroundPolicy(v1beta1.DeleteForce)
		s.Wait(time.Minute)
		expectSilence(s)

		s.ExpectSaid(meta.DeploymentDraining, `"deletePolicy":"abandon"`)
		s.A.SetBackgroundPolicy(v1beta1.DeleteAbandon)
		s.Wait(time.Minute)
		if left := s.A.Records(); len(left) > 0 {
			s.Errorf("%d records are left", len(left))
		}
	})
}

func TestTheLatestVersionServesWhileAnotherDrainsAgainstAFormerRestate(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.Commit("spec: {restate: {deletePolicy: background}}")
		s.A.Await(meta.Deployed)
		s.A.Hold()
		s.A.CommitImage("app:2")
		s.A.Await(meta.Deployed)
		s.A.CommitRegister("{cloud: cloud}")
		s.A.CommitImage("app:3")
		s.Wait(5 * time.Minute)
		latest := s.A.Get().Status.Versions[0].Name
		s.A.Delete()
		s.Wait(10 * time.Minute)
		at := slices.IndexFunc(s.A.Records(), func(record *v1alpha1.RestateVersion) bool { return record.Name == latest })
		if state := s.A.Records()[at].Status.State; state != v1beta1.VersionDraining {
			s.Errorf("%s is %s", latest, state)
		}
	})
}

func TestNothingDrainsBesideARecordWithoutTheMark(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		before := deleteInMidDrain(s)
		s.A.RemoveOneMark()
		s.A.Release()
		s.Wait(time.Hour)
		expectInventory(s, before)
		s.ExpectSaid(meta.VersionNotMarked, "apply RestateDeployment a")
	})
}

func TestNoFinalizerOutlastsItsMark(t *testing.T) {
	for name, remove := range map[string]func(*sim.Scene){
		"all marks are removed":                       func(s *sim.Scene) { s.A.RemoveAllMarks() },
		"one mark is removed, and then the namespace": func(s *sim.Scene) { s.A.RemoveOneMark(); s.A.DeleteNamespace() },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Play(t, func(s *sim.Scene) {
				deleteInMidDrain(s)
				remove(s)
				s.Wait(3 * time.Minute)
				for _, record := range s.A.Records() {
					if len(record.Finalizers) > 0 {
						s.Errorf("%s is still held", record.Name)
					}
				}
			})
		})
	}
}

func TestANamespaceThatGoesInMidDrainLeavesOnlyWhatHasWork(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		deleteInMidDrain(s)
		s.A.DeleteNamespace()
		s.Wait(3 * time.Minute)
		s.ExpectSaid(meta.RegistrationsLeft, "The namespace of RestateDeployment shop/a was deleted")
		// The latest version stays registered too, or Restate would route to the one with work.
		if left := s.A.Inventory(); len(left) != 2 {
			s.Errorf("there is %q, want two registrations", left)
		}
	})
}

func TestATerminatingDeploymentCanBeSentToTheBackground(t *testing.T) {
	sim.Play(t, func(s *sim.Scene) {
		s.A.Commit()
		s.A.Await(meta.Deployed)
		s.A.Hold()
		s.Wait(time.Minute)
		before := s.A.Inventory()
		s.A.Delete()
		s.A.Await(meta.DeploymentInUse)
		s.ExpectSaid(meta.DeploymentInUse, "set spec.restate.deletePolicy: background")

		s.A.Commit("spec: {restate: {deletePolicy: background}}")
		s.Wait(time.Second)
		s.A.Commit()
		s.A.Await(meta.Deployed)
		expectInventory(s, before)
	})
}
