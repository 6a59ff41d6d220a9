//go:build linux

package bed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

// OperatorNamespace is also the name of the operator's ServiceAccount.
const OperatorNamespace = "restate-operator"

// InstallRBAC applies the operator's shipped kustomization with the named components, except for its Deployment.
func (b *Bed) InstallRBAC(ctx context.Context, components ...string) error {
	return b.InstallRBACFrom(ctx, Path("kustomize"), components...)
}

// InstallRBACFrom is InstallRBAC for the kustomize folder of another checkout.
func (b *Bed) InstallRBACFrom(ctx context.Context, folder string, components ...string) error {
	shipped, err := filepath.Rel(b.file("install"), folder)
	if err != nil {
		return err
	}
	overlay := fmt.Sprintf("resources: [%q]\ncomponents:\n", filepath.Join(shipped, "operator"))
	for _, component := range components {
		overlay += fmt.Sprintf("- %q\n", filepath.Join(shipped, "components", component))
	}
	if err := writeFiles(b.file("install"), map[string]string{"kustomization.yaml": overlay}); err != nil {
		return err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), b.file("install"))
	if err != nil {
		return err
	}
	var documents []string
	for _, resource := range built.Resources() {
		if resource.GetKind() != "Deployment" {
			documents = append(documents, resource.MustYaml())
		}
	}
	_, err = b.Kubectl(ctx, strings.Join(documents, "---\n"), "apply", "-f", "-")
	return err
}

// Operator is a running operator process.
type Operator struct {
	address string
	logFile string
	command *exec.Cmd
	exited  chan struct{}
}

// OperatorOptions change how an operator is started.
type OperatorOptions struct {
	Args, Env []string
	// Program, if set, is another build of this operator.
	Program string
	// Command, if set, is another operator's. It gets no argument, and is expected on port 8080.
	Command []string
	// Server replaces the API server's URL, to put a proxy in between.
	Server string
}

// StartOperator starts the operator under its ServiceAccount. Its environment has only KUBECONFIG, the namespace
// and the label of the shipped Deployment, and what the options add.
func (b *Bed) StartOperator(ctx context.Context, options OperatorOptions) (*Operator, error) {
	token, err := b.Token(ctx, OperatorNamespace, OperatorNamespace)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	b.operators++
	name, port := fmt.Sprintf("operator-%d", b.operators), strconv.Itoa(8080+b.operators)
	b.mu.Unlock()
	kubeconfig := b.file(name + ".kubeconfig")
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"bed": {Server: cmp.Or(options.Server, b.Config.Host), CertificateAuthorityData: b.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bed": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"bed": {Cluster: "bed", AuthInfo: "bed"}},
		CurrentContext: "bed",
	}, kubeconfig)
	if err != nil {
		return nil, err
	}

	o := &Operator{logFile: b.file(name + ".log"), exited: make(chan struct{})}
	program := cmp.Or(options.Program, Program("restate-operator"))
	o.command = exec.Command(program, append([]string{"--listen-address", ":" + port}, options.Args...)...)
	if len(options.Command) > 0 {
		port, o.command = "8080", exec.Command(options.Command[0], options.Command[1:]...)
	}
	o.command.Env = append([]string{
		"KUBECONFIG=" + kubeconfig, "OPERATOR_NAMESPACE=" + OperatorNamespace,
		"OPERATOR_LABEL_NAME=app", "OPERATOR_LABEL_VALUE=" + OperatorNamespace,
	}, options.Env...)
	ip, err := b.spawnAsPod(ctx, o.command, o.logFile)
	if err != nil {
		return nil, err
	}
	o.address = net.JoinHostPort(ip, port)
	go func() {
		_ = o.command.Wait() // Stop returns the exit code.
		close(o.exited)
	}()
	return o, nil
}

// spawnAsPod gives an operator an address of its own, which NetworkPolicies take for that of its pod. A hollow bed
// has no policies, and spares the benchmark that detour.
func (b *Bed) spawnAsPod(ctx context.Context, command *exec.Cmd, logFile string) (address string, err error) {
	if b.hollow {
		return "127.0.0.1", spawn(command, logFile)
	}
	network, ip, err := b.newPodNetwork()
	if err != nil {
		return "", err
	}
	defer network.Close()
	// The shipped Deployment has the first label. The Rust operator's saved states name the second.
	pod := netpolicy.Pod(OperatorNamespace, map[string]string{"app": OperatorNamespace, "app.kubernetes.io/name": OperatorNamespace})
	pod.Address = ip
	b.enforce(ctx, func(e *enforcer) { e.others[ip] = pod })
	return ip.String(), within(network, func() error { return errors.Join(shareLoopback(), spawn(command, logFile)) })
}

// Token returns a token of a ServiceAccount.
func (b *Bed) Token(ctx context.Context, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))}}
	err := b.Client.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}, request)
	return request.Status.Token, err
}

// AwaitReady waits until /ready answers 200.
func (o *Operator) AwaitReady(ctx context.Context) error {
	return Await(ctx, time.Minute, func() error {
		if status, body, err := o.Get(ctx, "/ready"); status != http.StatusOK {
			return errors.Join(err, fmt.Errorf("the operator is not ready: %s\n%s", body, o.Log()))
		}
		return nil
	})
}

// Get asks the operator's HTTP server.
func (o *Operator) Get(ctx context.Context, path string) (status int, body string, err error) {
	return Fetch(ctx, http.MethodGet, "http://"+o.address+path, "")
}

// Log returns what the operator has printed.
func (o *Operator) Log() string {
	output, _ := os.ReadFile(o.logFile)
	return string(output)
}

// PeakMemory returns the most bytes that the process has had resident.
func (o *Operator) PeakMemory() (uint64, error) {
	status, err := o.status()
	return status.VmHWM, err
}

// ProgramMemory returns how many of the resident bytes are the program's own file, which the kernel can reclaim.
func (o *Operator) ProgramMemory() (uint64, error) {
	status, err := o.status()
	return status.RssFile, err
}

func (o *Operator) status() (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(o.command.Process.Pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}

// CPUSeconds returns the CPU time that the process has used.
func (o *Operator) CPUSeconds() (float64, error) {
	process, err := procfs.NewProc(o.command.Process.Pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return stat.CPUTime(), err
}

// Stop sends a signal, and returns the exit code.
func (o *Operator) Stop(signal syscall.Signal) int {
	_ = o.command.Process.Signal(signal) // It may have ended already.
	<-o.exited
	return o.command.ProcessState.ExitCode()
}
