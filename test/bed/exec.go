//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"
)

// serveExec enters the container that a pod has started last, whichever is named. It has no terminal.
func (b *Bed) serveExec(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) {
	options, err := remotecommand.NewOptions(r)
	process, hasStarted := b.processes.Load(pod.UID)
	if err != nil || !hasStarted {
		http.Error(w, fmt.Sprint("no container has started, or the request is wrong: ", err), http.StatusBadRequest)
		return
	}
	remotecommand.ServeExec(w, r, executor(process.(*os.Process).Pid), pod.Name, string(pod.UID), r.PathValue("container"),
		r.URL.Query()["command"], options, time.Hour, time.Minute, remotecommand.SupportedStreamingProtocols)
}

// executor is the id of a container's process.
type executor int

func (pid executor) ExecInContainer(
	ctx context.Context, _, _, _ string, args []string, _ io.Reader, out, errOut io.WriteCloser, _ bool,
	_ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	process, err := procfs.NewProc(int(pid))
	if err != nil {
		return err
	}
	enter := []string{"--target", strconv.Itoa(int(pid)), "--mount", "--net", "--uts", "--root", "--wd", "--"}
	command := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	if command.Env, err = process.Environ(); err != nil {
		return err
	}
	command.Stdout, command.Stderr = out, errOut
	err = command.Run()
	if exited, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		return utilexec.CodeExitError{Err: err, Code: exited.ExitCode()}
	}
	return err
}
