//go:build linux

// Package remote tests RemoteOperators. The tests that stop the operator, or count its requests, run one at a time.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), bed.Path("docs", "examples", "webapp", "crd.yaml"), bed.Path("docs", "examples", "cachefleet", "crd.yaml")}, func(ctx context.Context) error {
		if err := errors.Join(Bed.InstallRBAC(ctx, "remote-operators"), startOperator(ctx)); err != nil {
			return err
		}
		return StartShared(ctx)
	})
}

func startOperator(ctx context.Context) (err error) {
	if Operator, err = Bed.StartOperator(ctx, bed.OperatorOptions{Env: []string{"REMOTE_OPERATORS=true", "SERVER_TOKEN=from-the-environment"}}); err != nil {
		return err
	}
	return Operator.AwaitReady(ctx)
}

func crashOperator(w *World) {
	w.Helper()
	Operator.Stop(syscall.SIGKILL)
	w.Must(startOperator(context.Background()))
}

// rig is a kind of one test, its RemoteOperator and its server.
type rig struct {
	*World
	url string

	mu      sync.Mutex
	handler http.HandlerFunc
	calls   []call
}

type call struct {
	*http.Request
	body map[string]any
}

// newRig starts a parallel test.
func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return soleRig(t)
}

func soleRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{World: New(t)}
	r.reply(`{}`)
	r.url = r.Serve(r).URL
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	got := call{Request: request}
	_ = json.NewDecoder(request.Body).Decode(&got.body)
	r.mu.Lock()
	r.calls = append(r.calls, got)
	handler := r.handler
	r.mu.Unlock()
	handler(w, request)
}

func (r *rig) answer(handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = handler
}

// reply sets the server's reply, in YAML.
func (r *rig) reply(format string, args ...any) {
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	r.Must(err)
	r.answer(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
}

func (r *rig) called() []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// awaitCalls waits for more calls, and returns the last.
func (r *rig) awaitCalls(more int) call {
	r.Helper()
	want := len(r.called()) + more
	r.Eventually(func() error { return Differ("whether there were enough calls", len(r.called()) >= want, true) })
	return r.called()[want-1]
}

func (r *rig) group() string { return r.Name + ".example.com" }

// installCRD installs the kind Store, with the schema of its status.
func (r *rig) installCRD(status string) {
	r.Helper()
	r.Kubectl(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: stores.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: %s, status: %s}}}}`,
		r.group(), anything, status), "apply", "-f", "-")
	r.Must(AwaitCRDs(r.Context()))
}

const anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`

// server is the patch that sets fields of reconcile.remote.
func server(format string, args ...any) string {
	return `spec: {operatorBox: {reconcile: {remote: {` + fmt.Sprintf(format, args...) + `}}}}`
}

func (r *rig) manifest(patches ...string) string {
	r.Helper()
	return r.YAML(r.Merge(append([]string{fmt.Sprintf(`
apiVersion: operator.restate.dev/v1alpha1
kind: RemoteOperator
metadata: {name: %s}
spec:
  target: {apiVersion: %s/v1, kind: Store}
  serviceAccount: {namespace: %[1]s, name: reconciler}
  operatorBox:
    runtime: {allowedNamespaces: [%[1]s]}
    reconcile: {resync: 1h, remote: {endpoint: %[3]q, managedResources: [{kind: ConfigMap}]}}`, r.Name, r.group(), r.url)}, patches...)...))
}

func (r *rig) apply(text string) {
	r.Helper()
	_, err := Bed.Kubectl(r.Context(), text, "apply", "--server-side", "-f", "-")
	r.Must(err)
}

// deploy applies a RemoteOperator with the roles that the plugin prints, and waits until it runs.
func (r *rig) deploy(manifest string) {
	r.Helper()
	r.apply(r.Plugin(0, manifest, "remote", "rbac", "-f", "-") + "---\n" + manifest)
	r.AwaitStatus(r.operator(), Current, meta.Running)
}

// run is installCRD and deploy.
func (r *rig) run(patches ...string) {
	r.Helper()
	r.installCRD(anything)
	r.Cleanup(func() { r.Must(client.IgnoreNotFound(Bed.Client.Delete(context.Background(), r.operator()))) })
	r.deploy(r.manifest(patches...))
}

func (r *rig) operator() *v1alpha1.RemoteOperator {
	return &v1alpha1.RemoteOperator{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}
}

func (r *rig) store(name string) *unstructured.Unstructured {
	return r.Named(r.group()+"/v1", "Store", name)
}

// create makes a target, and returns a reference to it.
func (r *rig) create(name string, patches ...string) *unstructured.Unstructured {
	r.Helper()
	r.Create(r.Merge(append([]string{r.YAML(r.store(name))}, patches...)...))
	return r.store(name)
}

// await is AwaitStatus for a target.
func await(w *World, target *unstructured.Unstructured, verdict status.Status, reason meta.Reason) string {
	w.Helper()
	var message string
	w.Eventually(func() error {
		ready := conditions.Get(conditions.UnstructuredGetter(w.Read(target)), meta.ReadyCondition)
		if ready == nil || ready.Reason != string(reason) || ready.ObservedGeneration != target.GetGeneration() || w.Verdict(target) != verdict {
			return fmt.Errorf("%s is %s, and not %s with %s: %v", target.GetName(), w.Verdict(target), verdict, reason, target.Object["status"])
		}
		message = ready.Message
		return nil
	})
	return message
}

func (r *rig) awaitReady(target *unstructured.Unstructured) {
	r.Helper()
	await(r.World, target, Current, meta.ReconcileSucceeded)
}

// poke starts a cycle, at a new generation.
func (r *rig) poke(target *unstructured.Unstructured) {
	r.Helper()
	r.Patch(target, `{"spec":{"poked":%d}}`, r.Read(target).GetGeneration())
}

func awaitGone(w *World, object *unstructured.Unstructured) {
	w.Helper()
	w.Eventually(func() error { return Differ("whether "+object.GetName()+" is gone", w.Lacks(object), true) })
}

func field(object map[string]any, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, strings.Split(path, ".")...)
	return value
}
