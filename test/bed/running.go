//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restate-gitops/restate-operator/test/bed/container"
)

// running knows the containers that run, so that those of a zone or of a volume can be stopped together.
type running struct {
	// mu is held while a container starts, so that none starts while a volume is changed or copied.
	mu sync.Mutex
	// groups are by the id of the container's process group.
	groups map[int]runningContainer
}

type runningContainer struct {
	node   *node
	mounts []container.Mount
}

// These are the states in /proc of a thread that has ended, and of one that has ended or is stopped.
const (
	endedStates  = "ZX"
	frozenStates = endedStates + "Tt"
)

func (r *running) start(command *exec.Cmd, logFile string, c runningContainer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := spawn(command, logFile)
	if err == nil {
		r.groups[command.Process.Pid] = c
	}
	return err
}

// end kills whatever a container has started, and forgets the container.
func (r *running) end(command *exec.Cmd) {
	r.mu.Lock()
	defer r.mu.Unlock()
	signalGroups([]int{command.Process.Pid}, syscall.SIGKILL)
	delete(r.groups, command.Process.Pid)
}

func (r *running) killOn(n *node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for group, c := range r.groups {
		if c.node == n {
			signalGroups([]int{group}, syscall.SIGKILL)
		}
	}
}

// whileKilled kills the containers that mount a folder, and runs an action before any can start again.
func (r *running) whileKilled(ctx context.Context, folder string, action func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	groups := r.mounting(folder)
	signalGroups(groups, syscall.SIGKILL)
	if err := Await(ctx, time.Minute, func() error { return checkThreads(groups, endedStates) }); err != nil {
		return err
	}
	return action()
}

// whileFrozen stops the containers that mount a folder, runs an action, and lets them go on.
func (r *running) whileFrozen(ctx context.Context, folder string, action func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	groups := r.mounting(folder)
	defer signalGroups(groups, syscall.SIGCONT)
	err := Await(ctx, 30*time.Second, func() error {
		signalGroups(groups, syscall.SIGSTOP)
		err := Await(ctx, 2*time.Second, func() error { return checkThreads(groups, frozenStates) })
		if err != nil {
			// A parent in vfork cannot stop while its child is stopped, so both must move on before the next try.
			signalGroups(groups, syscall.SIGCONT)
		}
		return err
	})
	if err != nil {
		return err
	}
	return action()
}

func (r *running) mounting(folder string) []int {
	isInFolder := func(mount container.Mount) bool {
		return mount.Source == folder || strings.HasPrefix(mount.Source, folder+string(filepath.Separator))
	}
	var groups []int
	for group, c := range r.groups {
		if slices.ContainsFunc(c.mounts, isInFolder) {
			groups = append(groups, group)
		}
	}
	return groups
}

func signalGroups(groups []int, signal syscall.Signal) {
	for _, group := range groups {
		_ = syscall.Kill(-group, signal) // The group may be empty already.
	}
}

// checkThreads returns an error unless every thread in the process groups is in one of the states.
func checkThreads(groups []int, states string) error {
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return errors.New("/proc does not show the bed's processes, because this machine forbids mounting it")
	}
	processes, err := procfs.AllProcs()
	if err != nil {
		return err
	}
	// A process or a thread that cannot be read has ended since it was listed.
	for _, process := range processes {
		if stat, err := process.Stat(); err != nil || !slices.Contains(groups, stat.PGRP) {
			continue
		}
		threads, _ := procfs.AllThreads(process.PID)
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && !strings.Contains(states, stat.State) {
				return fmt.Errorf("thread %d of %s is still in state %s", thread.PID, stat.Comm, stat.State)
			}
		}
	}
	return nil
}
