//go:build linux

package upgrade

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	restate "github.com/restatedev/sdk-go"
	sdkserver "github.com/restatedev/sdk-go/server"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

// remote has a RemoteOperator with two targets. The Store "settled" is ready and has a ConfigMap.
// The call for the Store "waiting" is in a durable handler, which returns once the test closes answer.
type remote struct {
	*World
	restate bed.Restate
	answer  chan struct{}
}

const remoteOperator = `
apiVersion: operator.restate.dev/v1alpha1
kind: RemoteOperator
metadata: {name: %[1]s}
spec:
  target: {apiVersion: example.com/v1, kind: Store}
  serviceAccount: {namespace: %[1]s, name: reconciler}
  operatorBox:
    runtime: {allowedNamespaces: [%[1]s]}
    reconcile:
      resync: 24h
      remote:
        restate: {url: %[2]q, object: Store, handler: reconcile}
        managedResources: [{kind: ConfigMap}]
`

type storeRequest struct {
	Object struct{ Spec struct{ Colour string } }
}

func (r *remote) handle(ctx restate.ObjectContext, request storeRequest) (map[string]any, error) {
	colour := map[string]string{"colour": request.Object.Spec.Colour}
	if strings.HasSuffix(restate.Key(ctx), "/waiting") {
		<-r.answer
		return map[string]any{"status": colour}, nil
	}
	child := map[string]any{"type": "configmap", "fields": map[string]any{"name": "settled", "data": colour}}
	return map[string]any{"resources": []any{child}}, nil
}

func (r *remote) serveHandler() {
	r.Helper()
	object := restate.NewObject("Store").Handler("reconcile", restate.NewObjectHandler(r.handle))
	handler, err := sdkserver.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(object).Handler()
	r.Must(err)
	listener, err := net.Listen("tcp", bed.NodeAddress+":0")
	r.Must(err)
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(func() { _ = server.Close() })

	body := fmt.Sprintf(`{"uri": "http://%s"}`, listener.Addr())
	r.Must(bed.FetchJSON(r.Context(), http.MethodPost, r.restate.Admin()+"/deployments", body, nil))
	awaitRegistrations(r.World)
}

func (r *remote) operator() *v1alpha1.RemoteOperator {
	return &v1alpha1.RemoteOperator{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}
}

func (r *remote) store(name string) *unstructured.Unstructured {
	return r.Named("example.com/v1", "Store", name)
}

func (r *remote) create() {
	r.answer = make(chan struct{})
	r.serveHandler()
	// Users keep these roles in Git, so an upgrade leaves them as the released plugin printed them.
	manifest := fmt.Sprintf(remoteOperator, r.Name, r.restate.Ingress())
	plugin := Bed.Command(r.Context(), release.Program("kubectl-restate"), "remote", "rbac", "-f", "-")
	plugin.Stdin = strings.NewReader(manifest)
	roles, err := plugin.Output()
	r.Must(err)
	_, err = Bed.Kubectl(r.Context(), string(roles)+"---"+manifest, "apply", "--server-side", "-f", "-")
	r.Must(err)
}

func (r *remote) begin() {
	for _, name := range []string{"settled", "waiting"} {
		r.Create(r.Merge(r.YAML(r.store(name)), `spec: {colour: red}`))
	}
}

func (r *remote) awaitBlocked() {
	r.AwaitStatus(r.operator(), Current, meta.Running)
	r.awaitReason("settled", meta.ReconcileSucceeded)
	r.awaitChild("red")
	r.awaitReason("waiting", meta.HandlerRunning)
}

func (r *remote) reconcile() {
	r.RequestReconcile(r.operator())
	r.requestReconcile("settled")
}

func (r *remote) unblock() { close(r.answer) }

func (r *remote) awaitFinished() {
	waiting := r.awaitReason("waiting", meta.ReconcileSucceeded)
	colour, _, _ := unstructured.NestedString(waiting.Object, "status", "colour")
	r.Equal("the status from the handler", colour, "red")

	// A second invocation would mean that today's operator did not attach to the call of the released one.
	sql := fmt.Sprintf("SELECT status FROM sys_invocation WHERE target_service_key = '%s/waiting'", r.Name)
	r.AwaitRows(r.restate, sql, map[string]string{"status": "completed"})

	// Today's operator must still take the child for its own. The colour ends as it began, for the last snapshot.
	for _, colour := range []string{"blue", "red"} {
		r.PatchYAML(r.store("settled"), "spec: {colour: "+colour+"}")
		r.awaitChild(colour)
	}
}

func (r *remote) awaitChild(colour string) {
	r.Helper()
	Await(r.World, "settled", func(child *corev1.ConfigMap) bool { return child.Data["colour"] == colour })
}

func (r *remote) awaitReason(name string, reason meta.Reason) *unstructured.Unstructured {
	r.Helper()
	target := r.store(name)
	r.Eventually(func() error {
		ready := conditions.Get(conditions.UnstructuredGetter(r.Read(target)), meta.ReadyCondition)
		if ready == nil || ready.Reason != string(reason) {
			return fmt.Errorf("the Store %s does not have the reason %s: %+v", name, reason, ready)
		}
		return nil
	})
	return target
}

// requestReconcile is RequestReconcile for a kind that has no Go type.
func (r *remote) requestReconcile(name string) {
	r.Helper()
	r.Plugin(0, "", "reconcile", "stores.example.com/"+name, "--timeout", Timeout.String())
}
