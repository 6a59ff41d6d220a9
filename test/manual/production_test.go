//go:build linux

package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestTheProductionGuide(t *testing.T) {
	w, folder := inDefault(t), t.TempDir()
	variables := []string{"OPERATOR=" + w.Checkout(), "AWS_ACCESS_KEY_ID=" + StoreUser, "AWS_SECRET_ACCESS_KEY=" + StorePassword}
	run := func(heading string) string {
		return w.RunScript(folder, w.Commands("production.md", heading), variables...)
	}
	run("What you need")

	// These are the edits that the guide asks for: the bucket, and the egress to it.
	store := New(t)
	patch := strings.Replace(store.StartMinIO(), "credentialsSecret: s3", "credentialsSecret: snapshots", 1)
	manifest := filepath.Join(folder, "cluster.yaml")
	w.Must(os.WriteFile(manifest, []byte(w.YAML(w.Merge(w.ReadFile(manifest), patch))), 0o644))

	run("The operator")
	w.Contains(run("Restate"), "restate-2")
	zones := map[string]bool{}
	for _, node := range Get[v1.RestateCluster](w, "prod").Status.Nodes {
		zones[node.Zone] = true
	}
	w.Equal("the number of zones", len(zones), 3)
	run("A service")
	run("Expose the ingress, and not the admin port")

	const call, admin, metrics = "restate-ingress.prod/Hello/greet", "restate.prod:9070/services", "restate.prod:5122/metrics"
	for _, caller := range []struct {
		namespace string
		reaches   map[string]bool
	}{
		{"gateway", map[string]bool{call: true, admin: false, metrics: false}},
		{"shop", map[string]bool{"restate.prod.svc:8080/Hello/greet": true}},
		{"monitoring", map[string]bool{call: false, admin: false, metrics: true}},
	} {
		for address, want := range caller.reaches {
			w.Equal(fmt.Sprint("whether ", caller.namespace, " reaches ", address), reaches(t, caller.namespace, address), want)
		}
	}

	version := Get[v1beta1.RestateDeployment](w, "shop/hello").Status.Versions[0].Name
	exposed := Get[corev1.Service](w, "prod/restate-ingress").Spec.Ports
	w.Equal("whether the exposed Service has only the ingress port", len(exposed) == 1 && exposed[0].TargetPort.IntVal == 8080, true)
	unsigned := w.Output("curl", "-sS", "--http2-prior-knowledge", "-o", os.DevNull, "-w", "%{http_code}", "http://"+version+".shop.svc.cluster.local:9080/discover")
	w.Equal("the answer to a request without a signature", unsigned, "401")

	w.Contains(run("Prove the backup"), "first")
	w.Kubectl("", "wait", "restatebackup/first", "restatecluster/prod", "--for=condition=Ready", "--timeout="+Timeout.String())
	answer, err := bed.Restate("prod").Call(t.Context(), "Hello/greet", `"Ada"`)
	w.Must(err)
	w.Equal("the answer after the backup", answer, "Hello, Ada")
}

// reaches reports whether a pod that is labelled like Prometheus gets any answer from an address.
func reaches(t *testing.T, namespace, address string) bool {
	t.Helper()
	w := Bare(t)
	w.Name = namespace
	w.Must(client.IgnoreAlreadyExists(Bed.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})))
	w.Kubectl(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: caller}}
---
apiVersion: v1
kind: Pod
metadata: {name: caller, labels: {app.kubernetes.io/name: prometheus}}
spec: {serviceAccountName: caller, containers: [{name: caller, image: alpine, command: [sleep, infinity]}]}`, "apply", "-f", "-")
	Await(w, "caller", bed.IsReady)

	// A policy drops packets, so the only sign of one is a connection that is never made.
	const timedOut = "28"
	code := w.Kubectl("", "exec", "caller", "--", "sh", "-c", `curl -s -o /dev/null --connect-timeout 3 "$0"; echo $?`, address)
	code = strings.TrimSpace(code)
	if code != "0" && code != timedOut {
		t.Fatalf("curl %s exits with %s", address, code)
	}
	return code == "0"
}
