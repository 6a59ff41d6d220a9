//go:build linux

// Package startup tests an operator that starts before what it needs.
package startup

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, nil, func(ctx context.Context) error { return Bed.InstallRBAC(ctx) })
}

func awaitPending(w *World, body string) {
	w.Helper()
	w.Eventually(func() error {
		status, got, err := Operator.Get(w.Context(), "/ready")
		return errors.Join(err, Differ("/ready", got, body), Differ("whether it is 200", status == http.StatusOK, strings.Contains(body, "true")))
	})
}

func TestEachControllerWaitsForItsOwnCRDsAndRights(t *testing.T) {
	w := New(t)
	home := &World{T: t, Name: bed.OperatorNamespace}
	w.LaunchOperator(bed.OperatorOptions{Env: []string{"OPERATOR_POD_NAME=operator-0"}})
	awaitPending(w, `{"ready":false,"pendingControllers":["RestateCluster","RestateCloudEnvironment","RestateDeployment"]}`)
	_, health, err := Operator.Get(t.Context(), "/health")
	w.Must(err)
	w.Equal("/health", health, `"healthy"`)
	w.AwaitMetric(4, "restate_operator_crd_missing")

	// As when it takes over from the Rust operator: an older CRD, and a role without our own kind.
	current, err := os.ReadFile(bed.Path("crd", "restateclusters.yaml"))
	w.Must(err)
	w.Kubectl(strings.ReplaceAll(string(current), "deletionPolicy:", "somethingElse:"), "apply", "-f", "-")
	role := Get[rbacv1.ClusterRole](w, "restate-operator")
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return rule.APIGroups[0] == "operator.restate.dev" })
	w.Must(Bed.Client.Update(t.Context(), role))
	for _, plural := range []string{"restatedeployments", "restateversions", "restatecloudenvironments"} {
		w.Kubectl("", "apply", "-f", bed.Path("crd", plural+".yaml"))
	}
	w.Must(AwaitCRDs(w.Context()))
	requests := w.Requests()
	c, s := w.Cluster(), w.Service("greeter")
	s.Restate = c.Restate
	c.Create(MayCallKnative)
	s.Create(KnativeMode)
	home.AwaitEvent(meta.WaitingForCRD, "restateclusters.restate.dev (older than this operator: it lacks spec.storage.deletionPolicy)")
	home.AwaitEvent(meta.WaitingForRBAC, "create restateversions.operator.restate.dev")
	w.Equal("missing CRDs", w.Metric("restate_operator_crd_missing"), 1.0)
	w.Equal("writes", requests(func(r bed.Request) bool { return r.IsWrite() && r.ObjectRef.Resource != "events" }), []string{})

	w.Must(Bed.InstallRBAC(t.Context()))
	awaitPending(w, `{"ready":false,"pendingControllers":["RestateCluster"]}`)
	// Client-side, which keeps the whole CRD in an annotation.
	w.Kubectl("", "apply", "-f", bed.Path("crd"))
	awaitPending(w, `{"ready":true,"pendingControllers":[]}`)
	c.AwaitReady()
	home.AwaitEvent(meta.CRDsAvailable)

	s.Await(InProgress, meta.APINotInstalled)
	w.Kubectl("", "apply", "-f", KnativeCRDs())
	w.RunKnative()
	s.AwaitReady()
	s.Greet("v1")

	var index struct {
		LastEvent time.Time `json:"last_event"`
	}
	_, body, err := Operator.Get(t.Context(), "/")
	w.Must(errors.Join(err, json.Unmarshal([]byte(body), &index)))
	w.Equal("whether / shows a reconcile", index.LastEvent.After(s.Get().CreationTimestamp.Time), true)
	w.AwaitMetric(1, "restate_operator_reconcile_duration_seconds_bucket", `kind="RestateCluster"`, `le="60"`)
	w.Equal("the exit code", Operator.Stop(syscall.SIGTERM), 0)
}

func TestExitCodes(t *testing.T) {
	for args, want := range map[string]struct {
		code   int
		output string
	}{
		"--version":      {0, "restate-operator devel"},
		"--help":         {0, "$OPERATOR_TUNNEL_CLIENT_DEFAULT_IMAGE"},
		"":               {2, "--operator-namespace"},
		"--no-such-flag": {2, "unknown flag"},
		"--operator-namespace=a --cluster-dns=a/b": {1, "--cluster-dns"},
	} {
		w := Bare(t)
		command := exec.Command(bed.Program("restate-operator"), strings.Fields(args)...)
		command.Env = []string{}
		output, _ := command.CombinedOutput()
		w.Equal("the exit code of "+args, command.ProcessState.ExitCode(), want.code)
		w.Contains(string(output), want.output)
	}
}
