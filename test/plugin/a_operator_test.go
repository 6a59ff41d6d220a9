//go:build linux

package plugin

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func onOperator(w *World, args ...string) {
	w.Helper()
	_, err := Bed.Kubectl(context.Background(), "", append(args, "-n", bed.OperatorNamespace)...)
	w.Must(err)
}

// reconfigure changes the operator's variables, and waits until only the new pod is left.
func reconfigure(w *World, variables ...string) {
	w.Helper()
	onOperator(w, append([]string{"set", "env", "deployment/restate-operator"}, variables...)...)
	onOperator(w, "rollout", "status", "deployment/restate-operator", "--timeout="+Timeout.String())
	awaitOperatorPods(w, 1)
}

func awaitOperatorPods(w *World, count int) {
	w.Helper()
	w.Eventually(func() error {
		var pods corev1.PodList
		w.Must(Bed.Client.List(w.Context(), &pods, client.InNamespace(bed.OperatorNamespace)))
		return Differ("the operator's pods", len(pods.Items), count)
	})
}

func awaitNothingWrong(w *World, object string) {
	w.Helper()
	w.Eventually(func() error {
		output, _ := w.TryPlugin("", "why", object)
		return Differ("the answer", output[strings.Index(output, ":")+1:], " nothing is wrong.\n")
	})
}

func TestWhyTellsApartWhatKeepsTheOperatorAway(t *testing.T) {
	w := New(t)
	s, _ := w.Deploy()
	const greeter = "rsd/greeter"
	awaitNothingWrong(w, greeter)

	onOperator(w, "scale", "deployment/restate-operator", "--replicas=0")
	awaitOperatorPods(w, 0)
	s.Change(`spec: {replicas: 2}`)
	w.Contains(w.Plugin(1, "", "why", greeter), "NoOperator: Deployment restate-operator/restate-operator has no running pod",
		"OlderGeneration: Its status describes generation 1, and its spec is at 2")
	w.Contains(w.Plugin(1, "", "reconcile", greeter, "--timeout=1s"), "was not reconciled within 1s")
	w.Contains(w.Plugin(1, "", "status", greeter, "--watch", "--timeout=1s"), "Waiting for the operator", "Not ready after 1s")
	onOperator(w, "scale", "deployment/restate-operator", "--replicas=1")

	reconfigure(w, "WATCH_NAMESPACES=restate")
	w.Contains(awaitCause(w, greeter, inspect.NotWatched).Message, "has restate, and not "+w.Name)

	w.Kubectl(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: restate-operator, namespace: restate-operator},
  spec: {holderIdentity: gone_1, leaseDurationSeconds: 3600, renewTime: %q}}`, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")),
		"create", "-n", bed.OperatorNamespace, "-f", "-")
	reconfigure(w, "WATCH_NAMESPACES-", "LEADER_ELECT=true")
	awaitCause(w, greeter, inspect.NoLeader)
	onOperator(w, "delete", "lease", "restate-operator")
	awaitNothingWrong(w, greeter)

	api := w.APIProxy()
	onOperator(w, "create", "configmap", "proxy", "--from-literal=config="+fmt.Sprintf(
		`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`, api.Options.Server))
	onOperator(w, "patch", "deployment", "restate-operator", `--patch=spec: {template: {spec: {volumes: [{name: proxy, configMap: {name: proxy}}],
  containers: [{name: restate-operator, volumeMounts: [{name: proxy, mountPath: /proxy}]}]}}}`)
	reconfigure(w, "LEADER_ELECT-", "KUBECONFIG=/proxy/config")
	awaitNothingWrong(w, greeter)
	resume := api.HoldWatches()
	s.Change(`spec: {replicas: 1}`)
	awaitCause(w, greeter, inspect.StaleCache)
	resume()
	awaitNothingWrong(w, greeter)
	reconfigure(w, "KUBECONFIG-")

	onOperator(w, "patch", "role", "restate-operator", `--patch={"rules":[]}`, "--type=merge")
	w.Contains(awaitCause(w, greeter, inspect.MissingRight).Message, "may not list secrets in restate-operator")
	onOperator(w, "apply", "-k", bed.Path("kustomize", "operator"))
	awaitNothingWrong(w, greeter)
}
