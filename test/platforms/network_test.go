//go:build linux

package platforms

import (
	"bufio"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// run runs a script in a pod, and returns what kubectl logs shows of it. dns may be nil.
func run(w *World, labels map[string]string, dns *corev1.PodDNSConfig, script string) string {
	w.Helper()
	Await[corev1.ServiceAccount](w, "default", nil)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "script-", Labels: labels}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, DNSConfig: dns,
		Containers: []corev1.Container{{Name: "script", Image: "alpine", Command: []string{"sh", "-c", script + "; true"}}},
	}}
	w.Create(pod)
	Await(w, pod.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	return strings.TrimSpace(w.Kubectl("", "logs", pod.Name))
}

const server = `
{apiVersion: v1, kind: Pod, metadata: {name: server, labels: {app: server, tier: web}},
  spec: {containers: [{name: idler, image: idler, readinessProbe: {tcpSocket: {port: 9090}}}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: by-app}, spec: {selector: {app: server}, ports: [{name: web, port: 80, targetPort: 9090}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: by-tier}, spec: {selector: {tier: web}, ports: [{port: 80, targetPort: 9090}]}}`

func startServer(w *World, policies string) *corev1.Pod {
	w.Helper()
	Await[corev1.ServiceAccount](w, "default", nil)
	w.Kubectl(policies+"\n---"+server, "apply", "-f", "-")
	return Await(w, "server", bed.IsReady)
}

func TestTheBedDropsWhatNoPolicyAllows(t *testing.T) {
	w := world(t)
	address := startServer(w, `---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: in}, spec: {podSelector: {matchLabels: {app: server}},
  ingress: [{from: [{podSelector: {matchExpressions: [{key: role, operator: In, values: [free, confined]}]}}], ports: [{port: 9090}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: out}, spec: {podSelector: {matchLabels: {role: confined}},
  policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: server}}}]}]}}`).Status.PodIP

	// curl gives 28 if its packets get no answer, and 7 if they are refused.
	script := fmt.Sprintf(`for to in %s:9090 %[1]s:9091 $BY_APP_SERVICE_HOST:$BY_APP_SERVICE_PORT_WEB $BY_TIER_PORT_80_TCP_ADDR; do
  curl --silent --connect-timeout 2 http://$to; printf '%%s ' $?; done`, address)
	for role, want := range map[string]string{
		"free": "0 28 0 0",
		// EKS matches the rule with the Service's selector, and so does not allow the last.
		"confined": "0 28 0 28",
		"stranger": "28 28 28 28",
	} {
		w.Equal("what a pod with the role "+role+" gets", run(w, map[string]string{"role": role}, nil, script), want)
	}
}

func TestPortForwardNeedsNoPolicy(t *testing.T) {
	w := world(t)
	startServer(w, DefaultDeny)
	forward := Bed.Command(t.Context(), "kubectl", "-n", w.Name, "port-forward", "service/by-app", "--address=127.0.0.1", ":80")
	output, err := forward.StdoutPipe()
	w.Must(err)
	w.Must(forward.Start())
	defer func() { _, _ = forward.Process.Signal(syscall.SIGTERM), forward.Wait() }()
	line, err := bufio.NewReader(output).ReadString('\n')
	w.Must(err)
	w.Must(bed.FetchJSON(t.Context(), http.MethodGet, "http://"+regexp.MustCompile(`127[.\d:]+`).FindString(line), "", nil))
}

func TestNodesCanAskEachPlatformsResolver(t *testing.T) {
	c := world(t).Cluster()
	c.Create(Unscheduled)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	address := Get[corev1.Service](c.World, v1.ChildName).Spec.ClusterIP
	for _, resolver := range bed.Resolvers {
		answer := run(c.World, v1.SelectorLabels(c.Name), &corev1.PodDNSConfig{Nameservers: []string{resolver.Address}},
			"RES_OPTIONS='timeout:1 attempts:3' getent ahostsv4 restate."+c.Name+".svc.cluster.local.")
		if !strings.HasPrefix(answer, address+" ") {
			t.Errorf("a node gets %q from %s", answer, resolver.Platform)
		}
	}
}

func TestKnativesExampleWorksAsShipped(t *testing.T) {
	w := world(t)
	w.RunKnative()
	Bed.Push("reports", "greeter")
	example := bed.Path("docs", "examples", "knative.yaml")
	w.Kubectl("", "apply", "-f", example)
	s := w.Service("reports")
	s.Restate, s.Handler = "serverless", "Greeter"
	s.AwaitReady()
	s.Greet("v1")
	s.Change(`spec: {restate: {deletePolicy: abandon}}`)
	w.Kubectl("", "delete", "--wait=false", "-f", example)
}
