//go:build linux

package bed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	imagereference "github.com/distribution/reference"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/test/bed/container"
)

// Probes ignore their delays and periods, which only make a test slow.
const (
	eagerProbes  = 100 * time.Millisecond
	steadyProbes = 2 * time.Second
)

var (
	errUnknownImage   = errors.New("the bed has no program for the image")
	errMalformedImage = errors.New("couldn't parse image name")
)

// supervise runs a container, again and again as the policy says, and reports whether it ended well.
func (p *pod) supervise(ctx context.Context, c corev1.Container, status *corev1.ContainerStatus, policy corev1.RestartPolicy) bool {
	for pause := 250 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 4*time.Second) {
		command, err := p.start(ctx, c)
		switch {
		case errors.Is(err, errMalformedImage):
			p.wait(ctx, status, "InvalidImageName", err.Error())
		case errors.Is(err, errUnknownImage) && status.State.Waiting != nil && status.State.Waiting.Reason == "ErrImagePull":
			p.wait(ctx, status, "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.Image))
		case errors.Is(err, errUnknownImage):
			p.wait(ctx, status, "ErrImagePull", err.Error())
		case err != nil:
			p.wait(ctx, status, "CreateContainerConfigError", err.Error())
		default:
			end := p.watch(ctx, c, status, command)
			code := end.ExitCode
			end.Message = p.lastWords(c, code)
			if ctx.Err() != nil || policy == corev1.RestartPolicyNever || (policy == corev1.RestartPolicyOnFailure && code == 0) {
				p.update(ctx, func() {
					status.State = corev1.ContainerState{Terminated: end}
					status.Ready = code == 0 && ctx.Err() == nil
				})
				return code == 0
			}
			p.update(ctx, func() {
				status.State, status.Ready = waiting("CrashLoopBackOff", fmt.Sprintf("exited with %d", code)), false
				status.LastTerminationState.Terminated = end
				status.RestartCount++
			})
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		if held, found := p.bed.held.Load(p.UID); found {
			select {
			case <-ctx.Done():
			case <-held.(chan struct{}):
			}
		}
	}
	return false
}

func (p *pod) lastWords(c corev1.Container, code int32) string {
	if code == 0 || c.TerminationMessagePolicy != corev1.TerminationMessageFallbackToLogsOnError {
		return ""
	}
	output := p.bed.PodLog(p.Pod, c.Name)
	return output[max(len(output)-2048, 0):]
}

func (p *pod) wait(ctx context.Context, status *corev1.ContainerStatus, reason, message string) {
	if current := status.State.Waiting; current == nil || current.Message != message {
		p.update(ctx, func() { status.State = waiting(reason, message) })
	}
}

func (p *pod) start(ctx context.Context, c corev1.Container) (*exec.Cmd, error) {
	if _, err := imagereference.ParseNormalizedNamed(c.Image); err != nil {
		return nil, fmt.Errorf("%w %q: %w", errMalformedImage, c.Image, err)
	}
	image, known := p.bed.image(c.Image)
	if !known {
		return nil, fmt.Errorf("%w %s", errUnknownImage, c.Image)
	}
	spec := container.Spec{Root: p.file("root"), Hostname: cmp.Or(p.Spec.Hostname, p.Name), Command: c.Command}
	env, err := p.environment(ctx, c)
	if err != nil {
		return nil, err
	}
	if spec.Mounts, err = p.mounts(ctx, c); err != nil {
		return nil, err
	}
	if image.Program != "" {
		inside := "/app/" + filepath.Base(image.Program)
		spec.Mounts = append(spec.Mounts, container.Mount{Source: image.Program, Target: inside, ReadOnly: true})
		if len(spec.Command) == 0 {
			spec.Command = []string{inside}
		}
	}
	// The demo fetches only the tools that it uses.
	if tools := Path(".tools", image.Tools); image.Tools != "" && exists(tools) {
		spec.Mounts = append(spec.Mounts, container.Mount{Source: tools, Target: "/tools", ReadOnly: true})
	}
	spec.Command = slices.Concat(spec.Command, c.Args)
	for i, word := range spec.Command {
		spec.Command[i] = expand(word, env)
	}
	argument, err := json.Marshal(spec)
	if err := errors.Join(err, os.MkdirAll(spec.Root, 0o755)); err != nil {
		return nil, err
	}

	command := exec.Command(Program("sandbox"), string(argument))
	command.Env = append([]string{
		"PATH=/app:/tools/bin:/usr/bin:/bin", "HOSTNAME=" + spec.Hostname, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + apiServerPort,
	}, image.Env...)
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	command.ExtraFiles = []*os.File{p.network}
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
	p.node.asKubelet(func() {
		// The pod may have been deleted while its node was dead.
		if err = ctx.Err(); err == nil {
			err = p.bed.running.start(command, p.file(c.Name+".log"), runningContainer{node: p.node, mounts: spec.Mounts})
		}
	})
	return command, err
}

// watch probes a running container, stops it gracefully when ctx ends, and returns how it has ended.
func (p *pod) watch(ctx context.Context, c corev1.Container, status *corev1.ContainerStatus, command *exec.Cmd) *corev1.ContainerStateTerminated {
	exited, started := make(chan struct{}), metav1.Now()
	ended := func() *corev1.ContainerStateTerminated {
		return &corev1.ContainerStateTerminated{ExitCode: exitCode(command.ProcessState), StartedAt: started, FinishedAt: metav1.Now()}
	}
	p.bed.processes.Store(p.UID, command.Process)
	go func() {
		_ = command.Wait() // The exit code says it all.
		close(exited)
	}()
	defer p.bed.running.end(command)
	p.update(ctx, func() {
		status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
	})

	health := prober{pod: p, container: c}
	for pause := eagerProbes; ctx.Err() == nil && !health.dead(); {
		select {
		case <-exited:
			return ended()
		case <-ctx.Done():
		case <-time.After(pause):
			if exceedsMemoryLimit(c, command.Process) {
				_ = command.Process.Kill() // It may have ended already.
				<-exited
				end := ended()
				end.Reason = "OOMKilled"
				return end
			}
			if ready := health.probe(ctx, status.Ready); ready != status.Ready && ctx.Err() == nil {
				p.update(ctx, func() { status.Ready = ready })
			}
			if pause = eagerProbes; status.Ready {
				pause = steadyProbes
			}
		}
	}
	_ = command.Process.Signal(syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(time.Duration(*p.Spec.TerminationGracePeriodSeconds) * time.Second):
		_ = command.Process.Kill()
		<-exited
	}
	return ended()
}

// exitCode is 128 plus the signal for a process that was killed, as a container runtime has it.
func exitCode(state *os.ProcessState) int32 {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(state.ExitCode())
}

// exceedsMemoryLimit stands for the cgroup that the bed does not have.
func exceedsMemoryLimit(c corev1.Container, process *os.Process) bool {
	limit := c.Resources.Limits.Memory().Value()
	if limit == 0 {
		return false
	}
	proc, err := procfs.NewProc(process.Pid)
	if err != nil {
		return false
	}
	status, err := proc.NewStatus()
	return err == nil && int64(status.RssAnon) > limit
}

// Kill ends the container that a pod started last, with no warning. The pod restarts it as its policy says.
func (b *Bed) Kill(object *corev1.Pod) error {
	process, started := b.processes.Load(object.UID)
	if !started {
		return fmt.Errorf("pod %s has started no container", object.Name)
	}
	return process.(*os.Process).Kill()
}

// HoldRestarts keeps a pod's containers from restarting until resume is called.
func (b *Bed) HoldRestarts(object *corev1.Pod) (resume func()) {
	held := make(chan struct{})
	b.held.Store(object.UID, held)
	return func() { close(held) }
}
