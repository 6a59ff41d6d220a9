//go:build linux

package remote

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"testing"

	restate "github.com/restatedev/sdk-go"
	sdkserver "github.com/restatedev/sdk-go/server"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

type storeRequest struct {
	Object struct{ Spec struct{ Mode string } }
}

// serveHandler registers a handler that fails for good, or blocks until release is closed, as its target says.
func (r *rig) serveHandler(release <-chan struct{}) (patch string) {
	r.Helper()
	handler, err := sdkserver.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(restate.NewObject(r.Name).Handler("reconcile",
		restate.NewObjectHandler(func(ctx restate.ObjectContext, in storeRequest) (map[string]any, error) {
			switch in.Object.Spec.Mode {
			case "terminal":
				return nil, restate.TerminalErrorf("no such region")
			case "slow":
				<-release
			}
			return map[string]any{"status": map[string]string{"key": restate.Key(ctx), "mode": in.Object.Spec.Mode}}, nil
		}))).Handler()
	r.Must(err)
	listener, err := net.Listen("tcp", bed.NodeAddress+":0")
	r.Must(err)
	endpoint := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	endpoint.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = endpoint.Serve(listener) }()
	context.AfterFunc(r.Context(), func() { _ = endpoint.Close() })
	r.Must(bed.FetchJSON(r.Context(), http.MethodPost, Shared.Admin()+"/deployments", fmt.Sprintf(`{"uri":"http://%s"}`, listener.Addr()), nil))
	return server(`endpoint: null, timeout: 1s, restate: {url: %q, object: %s, handler: reconcile}`, Shared.Ingress(), r.Name)
}

func TestASlowHandlerHoldsNoWorkerAndATerminalErrorStalls(t *testing.T) {
	r, release := newRig(t), make(chan struct{})
	r.run(r.serveHandler(release), `spec: {operatorBox: {reconcile: {workers: 1}}}`)
	slow := r.create("slow", `spec: {mode: slow}`)
	await(r.World, slow, InProgress, meta.HandlerRunning)

	quick := r.create("quick")
	r.awaitReady(quick)
	r.Equal("the key", field(quick.Object, "status.key"), r.Name+"/quick")
	broken := r.create("broken", `spec: {mode: terminal}`)
	r.Contains(await(r.World, broken, Failed, meta.HandlerFailed), "no such region")

	r.Equal("the invocations after several timeouts", invocations(r.World, slow), 1)
	r.Patch(slow, `{"spec":{"mode":"quick"}}`)
	await(r.World, slow, InProgress, meta.HandlerRunning)
	close(release)
	r.awaitReady(slow)
	r.Equal("the mode once it is ready", field(slow.Object, "status.mode"), "quick")
	r.Equal("the invocations", []int{invocations(r.World, slow), invocations(r.World, broken)}, []int{2, 1})

	r.Patch(broken, `{"spec":{"mode":null}}`)
	r.awaitReady(broken)
}

func TestAnIngressThatCannotBeReachedIsNoSlowHandler(t *testing.T) {
	r := newRig(t)
	// It never answers the handshake, so the request is never sent, as behind a NetworkPolicy.
	silent, err := net.Listen("tcp", bed.NodeAddress+":0")
	r.Must(err)
	defer silent.Close()
	r.run(server(`endpoint: null, timeout: 1s, restate: {url: "https://%s", object: Store, handler: reconcile}`, silent.Addr()))
	r.Contains(await(r.World, r.create("cut-off"), InProgress, meta.ReconcileError), "no answer in time", "networkPeers.ingress")
}
