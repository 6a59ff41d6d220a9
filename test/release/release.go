//go:build linux

// Package release checks out and builds the last release, for the tests that compare today's code with it.
package release

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// commit is the last release. Nothing else names it.
const commit = "ce0ce9e850e464d6a3eb3ec6fc264c9775c56cd1"

var errNoHistory = errors.New("the git history lacks the released commit " + commit +
	". In a shallow clone, run git fetch --unshallow")

// Path returns the path of a file in the release's checkout.
func Path(parts ...string) string {
	return filepath.Join(bed.Path(".tools", "release", commit), filepath.Join(parts...))
}

// Program returns the path of the release's restate-operator or kubectl-restate.
func Program(name string) string { return Path("bin", name) }

// Prepare checks the release out and builds its programs, unless an earlier run has done so.
func Prepare() error {
	// Test packages run side by side, and must not write the checkout at once.
	if err := os.MkdirAll(Path(), 0o755); err != nil {
		return err
	}
	lock, err := os.Open(Path())
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}

	// The marker is written last, so that an interrupted build does not count.
	marker := Path(".built")
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	if err := checkOut(); err != nil {
		return err
	}
	log.Println("Building the released commit", commit)
	if err := run(Path(), "go", "build", "-buildvcs=false", "-o", Program("")+"/", "./cmd/..."); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o644)
}

// checkOut unpacks an archive, because a git worktree would leave an entry in the user's repository.
func checkOut() error {
	if err := run(bed.Path(), "git", "cat-file", "-e", commit); err != nil {
		return fmt.Errorf("%w (%w)", errNoHistory, err)
	}
	archive := Path("source.tar")
	defer os.Remove(archive)
	if err := run(bed.Path(), "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	return run(Path(), "tar", "-xf", archive)
}

func run(folder string, words ...string) error {
	command := exec.Command(words[0], words[1:]...)
	command.Dir = folder
	// The bed builds without cgo too, so the two builds share their compiled dependencies.
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(words, " "), err, output)
	}
	return nil
}
