//go:build linux

// Command demo shows a rollout, a drain and a rollback on the test bed. With -shell it leaves the
// cluster to the user instead.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/test/bed"
)

const (
	restate  = bed.Restate("restate")
	patience = time.Minute
)

func main() {
	shell := flag.Bool("shell", false, "open a shell in the cluster")
	flag.Parse()
	bed.Main(func() int {
		d := &demo{ctx: context.Background()}
		d.setUp()
		if *shell {
			d.openShell()
		} else {
			d.rollOutAndBack()
		}
		return 0
	})
}

// demo prints commands and what they answer. Any failure ends it.
type demo struct {
	ctx      context.Context //nolint:containedctx // The demo is one script.
	bed      *bed.Bed
	operator *bed.Operator
}

func (d *demo) setUp() {
	var err error
	heading("Start etcd, the API server, the controller manager and the operator")
	d.bed, err = bed.Start(d.ctx, bed.Path("crd"), bed.SnapshotCRDs())
	d.must(err)
	d.must(d.bed.StartSnapshots(d.ctx))
	d.must(d.bed.AddZones(d.ctx, "a", "b", "c"))
	d.must(d.bed.InstallRBAC(d.ctx, "remote-operators"))
	d.operator, err = d.bed.StartOperator(d.ctx, bed.OperatorOptions{Args: []string{"--remote-operators"}})
	d.must(err)
	d.must(d.operator.AwaitReady(d.ctx))

	heading("Apply a Restate cluster and version 1 of a service")
	d.kubectl("apply", "-f", "docs/examples/cluster.yaml", "-f", "docs/examples/deployment.yaml")
	d.kubectl("patch", "rsd/greeter", "--type=merge", "-p", bed.ShortDrainDelay)
	d.kubectl("wait", "--for=condition=Ready", "restatecluster/restate", "restatedeployment/greeter", "--timeout=90s")
	d.kubectl("get", "pods", "--all-namespaces")
	d.greet("v1")
}

func (d *demo) rollOutAndBack() {
	heading("Start an invocation that waits for a signal")
	invocation, err := restate.Hold(d.ctx, "Greeter")
	d.must(err)
	pin, err := restate.PinnedTo(d.ctx, invocation)
	d.must(err)
	fmt.Printf("POST /Greeter/hold/send -> %s, pinned to %s\n", invocation, pin)

	heading("Roll out version 2: it gets new calls, and version 1 keeps its pod")
	d.rollOut("greeter:2")
	d.greet("v2")
	d.awaitOutput("Invocations", "get", "rsd/greeter", "-o", "jsonpath={.status.versions[*].heldBy}")
	d.showVersions()

	heading("Let the invocation finish: version 1 then loses its pod")
	result, err := restate.Release(d.ctx, "Greeter", invocation)
	d.must(err)
	fmt.Printf("%s -> %s\n", invocation, result)
	d.expect(result, "began on v1, ended on v1")
	d.awaitOutput("greeter:2", "get", "pods", "-o", "jsonpath={.items[*].spec.containers[0].image}")
	d.showVersions()

	heading("Roll back: version 1 serves again, under its old id")
	d.rollOut("greeter:1")
	d.greet("v1")
	d.kubectl("get", "restateversions")
	d.awaitOutput(pin, "get", "rsd/greeter", "-o", "jsonpath={.status.deploymentId}")
}

func (d *demo) openShell() {
	heading("The cluster runs until you leave this shell. Try:")
	fmt.Printf(`  kubectl restate status
  curl -X POST %s/Greeter/greet
  curl -X POST %[1]s/Greeter/hold/send
  sed s/greeter:1/greeter:2/ docs/examples/deployment.yaml | kubectl apply -f -
  curl %s/deployments
The images are greeter:1, greeter:2 and greeter:3. Logs are in $BED_FOLDER.
docs/getting-started/playground.md leads through a call, a rollout and a revert.

`, restate.Ingress(), restate.Admin())
	shell := d.bed.Command(d.ctx, "bash", "--norc")
	shell.Env = append(shell.Env, "PS1=playground$ ", "HISTFILE=")
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	d.must(shell.Start())
	_ = shell.Wait() // Its exit code is that of the user's last command.
}

func (d *demo) rollOut(image string) {
	d.kubectl("patch", "rsd/greeter", "--type=json", "-p", `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"`+image+`"}]`)
	d.kubectl("wait", "--for=condition=Ready", "rsd/greeter", "--timeout=60s")
}

func (d *demo) showVersions() {
	d.kubectl("restate", "status")
}

func (d *demo) greet(want string) {
	answer, err := restate.Call(d.ctx, "Greeter/greet", "")
	d.must(err)
	fmt.Println("POST /Greeter/greet ->", answer)
	d.expect(answer, want)
}

func (d *demo) kubectl(args ...string) {
	fmt.Println("$ kubectl", strings.Join(args, " "))
	output, err := d.bed.Kubectl(d.ctx, "", args...)
	d.must(err)
	fmt.Print(output)
}

func (d *demo) awaitOutput(want string, args ...string) {
	d.must(bed.Await(d.ctx, patience, func() error {
		output, err := d.bed.Kubectl(d.ctx, "", args...)
		if err == nil && strings.TrimSpace(output) != want {
			err = fmt.Errorf("kubectl %s gives %q instead of %q", strings.Join(args, " "), output, want)
		}
		return err
	}))
}

func (d *demo) expect(got, want string) {
	if got != want {
		d.must(fmt.Errorf("expected %q", want))
	}
}

func (d *demo) must(err error) {
	if err == nil {
		return
	}
	if d.operator != nil {
		log.Printf("The operator's log:\n%s", d.operator.Log())
	}
	log.Fatal("The demo failed: ", err)
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }
