//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var errSnapshotsHeld = errors.New("a test holds the snapshots")

// snapshotStore is the storage system's side of volume snapshots. Its copies can outlive their objects.
type snapshotStore struct {
	// mu is held during a copy, so that a hold that has begun is never overtaken by a cut.
	mu sync.Mutex
	// copies are by handle.
	copies  map[string]storedSnapshot
	holds   int
	failure error
}

type storedSnapshot struct {
	folder string
	cutAt  time.Time
	// size is the capacity of the volume in bytes, which is what the drivers of block storage report.
	size int64
}

// SnapshotHandles returns the handles of the stored copies, sorted.
func (b *Bed) SnapshotHandles() []string {
	b.snapshots.mu.Lock()
	defer b.snapshots.mu.Unlock()
	return slices.Sorted(maps.Keys(b.snapshots.copies))
}

// HoldSnapshots keeps snapshots from being cut until resume is called. Calling resume again does nothing.
func (b *Bed) HoldSnapshots() (resume func()) {
	b.snapshots.locked(func() { b.snapshots.holds++ })
	return sync.OnceFunc(func() { b.snapshots.locked(func() { b.snapshots.holds-- }) })
}

// FailSnapshots gives each snapshot that is not yet cut an error with the message, until stop is called. As with a
// real driver, those that still exist then are tried again, and lose the error.
func (b *Bed) FailSnapshots(message string) (stop func()) {
	b.snapshots.locked(func() { b.snapshots.failure = errors.New(message) })
	return sync.OnceFunc(func() { b.snapshots.locked(func() { b.snapshots.failure = nil }) })
}

func (s *snapshotStore) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// cutSnapshot stores what a claim's volume holds at one instant.
func (b *Bed) cutSnapshot(ctx context.Context, handle string, claim *corev1.PersistentVolumeClaim) (storedSnapshot, error) {
	s := &b.snapshots
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds > 0 {
		return storedSnapshot{}, errSnapshotsHeld
	}
	stored := storedSnapshot{folder: b.file("snapshots", handle), size: claim.Status.Capacity.Storage().Value()}
	volume, err := b.volumeFolder(claim.UID), s.failure
	if err == nil {
		err = b.running.whileFrozen(ctx, volume, func() error {
			stored.cutAt = time.Now()
			// A claim that no pod has used has no folder yet.
			return errors.Join(os.MkdirAll(volume, 0o755), copyFolder(ctx, volume, stored.folder))
		})
	}
	if err != nil {
		return storedSnapshot{}, fmt.Errorf("failed to take snapshot of the volume %s: %w", claim.UID, err)
	}
	s.copies[handle] = stored
	return stored, nil
}

func (s *snapshotStore) find(handle string) (storedSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, found := s.copies[handle]
	if !found {
		return stored, fmt.Errorf("can not find snapshot for snapshotID %s", handle)
	}
	return stored, nil
}

// restore fills a folder from a stored copy.
func (s *snapshotStore) restore(ctx context.Context, handle, folder string) error {
	stored, err := s.find(handle)
	if err != nil {
		return err
	}
	// The copy must not be removed while it is read.
	s.mu.Lock()
	defer s.mu.Unlock()
	return copyFolder(ctx, stored.folder, folder)
}

// remove succeeds for a copy that does not exist, as CSI demands.
func (s *snapshotStore) remove(handle string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, found := s.copies[handle]
	if !found {
		return nil
	}
	delete(s.copies, handle)
	return os.RemoveAll(stored.folder)
}

// copyFolder replaces a folder with a copy of another. The copy is sparse, since RocksDB preallocates large files.
func copyFolder(ctx context.Context, from, to string) error {
	if err := errors.Join(os.RemoveAll(to), os.MkdirAll(to, 0o755)); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, "cp", "-aT", "--sparse=always", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("cp: %w: %s", err, output)
	}
	return nil
}
