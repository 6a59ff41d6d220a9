//go:build linux

// Command sandbox gives a program a pod's network and a container's file system, and then becomes
// that program, so that signals reach it. It expects to be in new mount and UTS namespaces.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/restate-gitops/restate-operator/test/bed/container"
)

func main() {
	// A network namespace belongs to a thread.
	runtime.LockOSThread()
	var spec container.Spec
	if err := json.Unmarshal([]byte(os.Args[1]), &spec); err != nil {
		log.Fatal(err)
	}
	log.Fatal(run(spec))
}

func run(spec container.Spec) error {
	err := errors.Join(
		unix.Setns(container.NetworkFD, unix.CLONE_NEWNET),
		unix.Close(container.NetworkFD),
		unix.Sethostname([]byte(spec.Hostname)),
		unix.Mount("tmpfs", spec.Root, "tmpfs", 0, ""),
	)
	if err != nil {
		return err
	}
	for _, mount := range spec.Mounts {
		if err := bind(mount, filepath.Join(spec.Root, mount.Target)); err != nil {
			return fmt.Errorf("mounting %s: %w", mount.Target, err)
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(spec.Root, "tmp"), 0o777), unix.Chroot(spec.Root), os.Chdir("/")); err != nil {
		return err
	}
	program, err := exec.LookPath(spec.Command[0])
	if err != nil {
		return err
	}
	return unix.Exec(program, spec.Command, os.Environ())
}

func bind(mount container.Mount, target string) error {
	source, err := os.Stat(mount.Source)
	if err != nil {
		return err
	}
	if source.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(mount.Source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || !mount.ReadOnly {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
