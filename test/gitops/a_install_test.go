//go:build linux

package gitops

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func operatorPod(w *World, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	w.Helper()
	w.Eventually(func() error {
		var pods corev1.PodList
		w.Must(Bed.Client.List(w.Context(), &pods, client.InNamespace(bed.OperatorNamespace), client.MatchingLabels{"app": "restate-operator"}))
		if len(pods.Items) == 0 || !holds(&pods.Items[0]) {
			return fmt.Errorf("the operator's pods are %+v", pods.Items)
		}
		pod = &pods.Items[0]
		return nil
	})
	return pod
}

func awaitNoOperator(w *World) {
	w.Helper()
	w.Eventually(func() error {
		return Differ("the pods", w.Output("kubectl", "-n", bed.OperatorNamespace, "get", "pods", "-o", "name"), "")
	})
}

func rollOut(s *Service) {
	s.Helper()
	v1, invocation := s.AwaitReady(), s.Hold()
	s.RollOut("greeter:2")
	s.Greet("v2")
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestKustomizeInstallsFromGitInAnyOrder(t *testing.T) {
	w, home := New(t), &World{T: t, Name: bed.OperatorNamespace}
	upstream := w.NewRepository()
	w.Must(os.CopyFS(filepath.Join(upstream.Folder, "kustomize"), os.DirFS(bed.Path("kustomize"))))
	upstream.Commit(nil)
	url := func(base string) string { return "file://" + upstream.Folder + "//kustomize/" + base + "?ref=main" }
	own := w.WriteFiles(t.TempDir(), map[string]string{"kustomization.yaml": fmt.Sprintf(`
resources: [%q]
images: [{name: restate-operator, newName: %s/restate-operator, newTag: %s}]
patches:
  - target: {kind: Namespace}
    patch: |
      - {op: add, path: /metadata/labels, value: {pod-security.kubernetes.io/enforce: restricted}}`, url("operator"), registry, release)})

	w.Output("kubectl", "apply", "-k", own)
	const front = "http://restate-operator.restate-operator.svc.cluster.local"
	w.Eventually(func() error {
		status, _, _ := bed.Fetch(t.Context(), http.MethodGet, front+"/ready", "")
		_, metrics, _ := bed.Fetch(t.Context(), http.MethodGet, front+"/metrics", "")
		return errors.Join(Differ("/ready", status, http.StatusServiceUnavailable),
			Differ("the gauge", strings.Contains(metrics, `restate_operator_crd_missing{crd="restateclusters.restate.dev"} 1`), true))
	})
	home.AwaitEvent(meta.WaitingForCRD, "restatedeployments.restate.dev")
	w.Contains(w.Output("kubectl", "-n", bed.OperatorNamespace, "describe", "pods"), "WaitingForCRD")

	// The deployment comes before its cluster, and both as soon as their CRDs are there.
	w.Output("kubectl", "apply", "-k", url("crds"))
	w.Must(AwaitCRDs(w.Context()))
	s := w.Service("greeter")
	s.Create()
	w.Must(StartShared(t.Context()))
	rollOut(s)
	w.Equal("the pod's account", operatorPod(w, bed.IsReady).Spec.ServiceAccountName, "restate-operator")

	// Aggregation gives a namespace's editors their deployments, and no more.
	w.Kubectl("", "create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
	for right, want := range map[string]string{"create restatedeployments": "yes", "list restateversions": "yes", "delete restateversions": "no"} {
		w.Eventually(func() error {
			answer, _ := w.TryOutput(Bed.Folder, "kubectl", append([]string{"-n", w.Name, "--as=editor", "auth", "can-i"}, strings.Fields(right)...)...)
			return Differ(right, strings.TrimSpace(answer), want)
		})
	}

	for _, object := range w.Objects(w.Output("kustomize", "build", own)) {
		if object.GetKind() != "Namespace" {
			w.Delete(object, metav1.DeletePropagationBackground)
		}
	}
	awaitNoOperator(w)
}

func TestHelmAdoptsUpgradesAndUninstalls(t *testing.T) {
	w := New(t)
	helm := func(args ...string) (string, error) {
		return w.TryOutput(Bed.Folder, "helm", append(args, "--namespace", bed.OperatorNamespace)...)
	}
	must := func(args ...string) string {
		w.Helper()
		output, err := helm(args...)
		w.Must(err)
		return output
	}
	w.Kubectl("", "apply", "-f", filepath.Join(dist, "crds.yaml"))
	install := []string{
		"install", "restate-operator", "oci://" + registry + "/restate-operator-helm", "--version", release, "--plain-http",
		"--create-namespace", "--wait", "--set", "replicaCount=2",
	}
	_, err := helm(install...)
	w.Contains(fmt.Sprint(err), "cannot be imported")
	w.Equal("whether it warns", strings.Contains(must(append(install, "--take-ownership")...), "WARNING"), false)

	s := w.Service("greeter")
	s.Create()
	w.Must(StartShared(t.Context()))
	rollOut(s)
	size := len(Get[corev1.Secret](w, bed.OperatorNamespace+"/sh.helm.release.v1.restate-operator.v1").Data["release"])
	t.Log("The release's Secret has", size, "bytes")
	w.Equal("whether the release takes less than half of a Secret", size < corev1.MaxSecretSize/2, true)

	next := t.TempDir()
	w.Output("tar", "-xzf", filepath.Join(dist, "restate-operator-helm-"+release+".tgz"), "-C", next)
	next = filepath.Join(next, "restate-operator-helm")
	const crd = "charts/restate-operator-crds/templates/restateclusters.yaml"
	w.WriteFiles(next, map[string]string{crd: strings.Replace(w.ReadFile(next, crd), "              clusterName:\n",
		"              addedLater:\n                type: string\n              clusterName:\n", 1)})
	must("upgrade", "restate-operator", next, "--wait", "--force-conflicts", "--set", "replicaCount=2")
	w.Contains(w.Kubectl("", "get", "crd", "restateclusters.restate.dev", "-o", "yaml"), "addedLater")

	pods := s.PodUIDs(nil)
	must("uninstall", "restate-operator", "--wait")
	awaitNoOperator(w)
	w.Equal("the deployment's deletion", s.Get().DeletionTimestamp, (*metav1.Time)(nil))
	w.Equal("its pods", s.PodUIDs(nil), pods)
	s.Greet("v2")
}

func TestAConfinedOperatorNeedsNoRightsElsewhere(t *testing.T) {
	w := New(t)
	w.Kubectl("", "apply", "--server-side", "--force-conflicts", "-f", filepath.Join(dist, "crds.yaml"))
	flags := []string{"--namespace", bed.OperatorNamespace, "--wait"}
	w.Output("helm", append([]string{
		"install", "confined", filepath.Join(dist, "restate-operator-helm-"+release+".tgz"), "--create-namespace",
		"--set", "installCrds=false,watchNamespaces={" + w.Name + "}",
	}, flags...)...)
	answer, _ := w.TryOutput(Bed.Folder, "kubectl", "auth", "can-i", "list", "services", "-n", "default", "--as=system:serviceaccount:restate-operator:restate-operator")
	w.Equal("its access to another namespace", strings.TrimSpace(answer), "no")

	c, s := w.Cluster(), w.Service("greeter")
	s.Restate = c.Restate
	c.Create()
	s.Create()
	rollOut(s)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
	c.Delete(c.Ref(), metav1.DeletePropagationBackground)
	AwaitGone[v1.RestateCluster](w, c.Name)
	w.Output("helm", append([]string{"uninstall", "confined"}, flags...)...)
	awaitNoOperator(w)
}
