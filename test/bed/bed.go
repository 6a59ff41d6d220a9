//go:build linux

// Package bed is a real local Kubernetes cluster that needs no container engine.
//
// The control plane is etcd, kube-apiserver and kube-controller-manager. The node, the Services, DNS and
// NetworkPolicies are this package: each pod is a set of local processes with its own address. Everything
// runs inside the private namespaces that Main makes.
package bed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ShortDrainDelay is the patch by which the demo and the playground spare their user a wait of five minutes.
const ShortDrainDelay = `{"spec":{"restate":{"drainDelaySeconds":2}}}`

// Bed is a running cluster. It ends with its process.
type Bed struct {
	// Client and Config are an administrator's.
	Client client.WithWatch
	Config *rest.Config
	// Folder holds all of the bed's files.
	Folder string

	hollow  bool
	control *envtest.Environment
	cache   cache.Cache
	// enforcer is nil in a hollow bed.
	enforcer *enforcer
	// processes holds the last *os.Process of each pod by UID, and held the channel that its restarts wait for.
	processes, held sync.Map
	scheduler       *scheduler
	running         running
	snapshots       snapshotStore
	// nodeAPI is where every Node serves logs and port forwarding.
	nodeAPI *net.TCPAddr

	mu     sync.Mutex
	images map[string]Image
	hosts  map[string]string
	// These count the pod addresses given out, and the operators started.
	addresses, operators int
}

// Start starts a cluster with the CRDs in the given files and folders. Call it from the function given to Main.
func Start(ctx context.Context, crds ...string) (*Bed, error) { return start(ctx, false, crds) }

// StartHollow is Start for benchmarks. Pods are marked ready without running, and every Service
// resolves to NodeAddress.
func StartHollow(ctx context.Context, crds ...string) (*Bed, error) { return start(ctx, true, crds) }

func start(ctx context.Context, hollow bool, crds []string) (*Bed, error) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	b := &Bed{
		Folder: os.Getenv(folderVariable), hollow: hollow, images: defaultImages(), hosts: map[string]string{},
		scheduler: newScheduler(), running: running{groups: map[int]runningContainer{}},
		snapshots: snapshotStore{copies: map[string]storedSnapshot{}},
	}
	if b.Folder == "" {
		return nil, errors.New("the bed must be started through bed.Main")
	}
	if err := b.startNetwork(); err != nil {
		return nil, fmt.Errorf("setting up the network: %w\n%s", err, userNamespacesAdvice)
	}
	if err := b.startControlPlane(crds); err != nil {
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	if err := b.startNode(ctx); err != nil {
		return nil, fmt.Errorf("starting the node: %w", err)
	}
	return b, nil
}

// Command returns a command that finds kubectl and the bed's programs, and is the cluster's administrator.
func (b *Bed) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+b.file("admin.kubeconfig"), "KUBECACHEDIR="+b.file("kubectl"))
	return command
}

// Kubectl runs the real kubectl, and returns what it printed.
func (b *Bed) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	command := b.Command(ctx, "kubectl", args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// Await calls check until it returns nil. When the time is up, it returns check's last error.
func Await(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for {
		err := check()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (b *Bed) file(parts ...string) string {
	return filepath.Join(append([]string{b.Folder}, parts...)...)
}

// spawn starts a server with its output in a log file. It has a process group of its own, so that
// Ctrl-C in the playground's shell does not reach it.
func spawn(command *exec.Cmd, logFile string) error {
	output, err := os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid = true
	return command.Start()
}
