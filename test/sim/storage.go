package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// storage holds the snapshots of volumes, for the CSI driver.
type storage struct {
	*world
	// stored are by handle.
	stored map[string]*storedSnapshot
}

type storedSnapshot struct {
	restatemodel.Image
	// running names a pod of a node that existed at the cut, or is empty.
	running string
	// listedAt is when a backup first listed it, and isGivenUp is true once that is deleted with its snapshots.
	listedAt  time.Time
	isGivenUp bool
}

// Cut implements kubemodel.Storage.
func (s *storage) Cut(handle string, claim *corev1.PersistentVolumeClaim) {
	s.engine.Logf("    %s is cut from %s", handle, claim.Name)
	cut := &storedSnapshot{Image: s.nodes.Cut(claim.UID)}
	pods := kubemodel.List[corev1.Pod](s.api, clusterName)
	if at := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return kubemodel.ClaimOf(pod) != "" }); at >= 0 {
		cut.running = pods[at].Name
	}
	s.stored[handle] = cut
}

// Fill implements kubemodel.Storage.
func (s *storage) Fill(handle string, claim *corev1.PersistentVolumeClaim) {
	s.engine.Logf("    %s is filled from %s", claim.Name, handle)
	before := s.nodes.Cluster()
	if before != nil && before != s.ledger.restored {
		s.failf(KeepsData, "%s is restored beside the data of another cluster", claim.Name)
		return
	}
	s.nodes.Fill(claim.UID, s.stored[handle].Image)
	if after := s.nodes.Cluster(); after != before {
		s.ledger.restored = after
		s.noteRestateRestored(after.Server)
	}
}

// Has implements kubemodel.Storage.
func (s *storage) Has(handle string) bool { return s.stored[handle] != nil }

// Remove implements kubemodel.Storage.
func (s *storage) Remove(handle string) {
	s.engine.Logf("    %s is removed from the storage", handle)
	if removed := s.stored[handle]; !removed.listedAt.IsZero() && !removed.isGivenUp {
		s.failf(KeepsBackups, "the snapshot %s is removed, and its backup was not deleted under the policy Delete", handle)
	}
	delete(s.stored, handle)
}
