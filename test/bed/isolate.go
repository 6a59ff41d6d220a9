//go:build linux

package bed

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// folderVariable tells the isolated process where its files go, and so that it is isolated.
const folderVariable = "BED_FOLDER"

// Main builds the bed's programs, and runs this program again in private user, network, mount and
// process namespaces, where it calls run. It exits with run's result. packages are further programs to build.
//
// The second run is process 1 of its namespace, so however it ends, the kernel ends all that it started.
func Main(run func() int, packages ...string) {
	log.SetFlags(0)
	if os.Getenv(folderVariable) != "" {
		os.Exit(run())
	}
	code, err := isolate(packages)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func isolate(packages []string) (int, error) {
	if err := errors.Join(checkTools(), buildPrograms(packages)); err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	folder, err := os.MkdirTemp("", "bed")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)

	inner := exec.Command(self, os.Args[1:]...)
	inner.Stdin, inner.Stdout, inner.Stderr = os.Stdin, os.Stdout, os.Stderr
	inner.Env = append(os.Environ(), folderVariable+"="+folder, "TMPDIR="+folder, "NO_PROXY=*", "no_proxy=*")
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// Pdeathsig follows the thread that started the process.
	runtime.LockOSThread()
	if err := inner.Start(); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, userNamespacesAdvice)
	}
	go func() {
		<-signals
		_ = inner.Process.Kill() // It may have ended by itself.
	}()
	_ = inner.Wait() // The exit code says it all.
	if code := inner.ProcessState.ExitCode(); code >= 0 {
		return code, nil
	}
	return 130, nil
}

const userNamespacesAdvice = `The test bed needs unprivileged user namespaces. "unshare -rnm true" shows whether they work. To turn them on:
  Ubuntu 23.10 and later: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Debian 10:              sudo sysctl kernel.unprivileged_userns_clone=1
  others:                 sudo sysctl user.max_user_namespaces=15000
In a container, run it with --privileged. make test-unit works without them.`
