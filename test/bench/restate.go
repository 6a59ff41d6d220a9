//go:build linux

package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"

	"github.com/restate-gitops/restate-operator/test/bed"
)

const (
	adminURL   = "http://127.0.0.1:9070"
	ingressURL = "http://127.0.0.1:7080"
	// countedURL is the admin API as the operator gets it.
	countedURL = "http://127.0.0.1:7070"
)

// restateServer is a real Restate, with one process that answers for every service.
type restateServer struct {
	scans atomic.Int64
	// registered is when the last registration was answered.
	registered atomic.Pointer[time.Time]
	handlers   sync.Map
}

func startRestate(ctx context.Context, b *bed.Bed) *restateServer {
	command := exec.Command(bed.RestateServer())
	command.Env = append(os.Environ(), "RESTATE_BASE_DIR="+filepath.Join(b.Folder, "restate"), "RESTATE_DISABLE_TELEMETRY=true",
		"RESTATE_DEFAULT_NUM_PARTITIONS=4", "RESTATE_ROCKSDB_TOTAL_MEMORY_SIZE=256MiB", "RESTATE_INGRESS__BIND_PORT=7080", "RESTATE_LISTEN_MODE=tcp")
	must(command.Start())

	r := &restateServer{}
	admin, _ := url.Parse(adminURL)
	forward := httputil.NewSingleHostReverseProxy(admin)
	serve(strings.TrimPrefix(countedURL, "http://"), func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/query" {
			r.scans.Add(1)
		}
		forward.ServeHTTP(w, request)
		if request.Method == http.MethodPost && request.URL.Path == "/deployments" {
			r.registered.Store(new(time.Now()))
		}
	})
	serve(bed.NodeAddress+":9080", r.serveService)
	must(bed.Await(ctx, time.Minute, func() error {
		return bed.FetchJSON(ctx, http.MethodPost, adminURL+"/query", `{"query":"SELECT 1 FROM sys_invocation_status"}`, nil)
	}))
	return r
}

func serve(address string, handler http.HandlerFunc) {
	listener, err := net.Listen("tcp", address)
	must(err)
	s := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	go func() { must(s.Serve(listener)) }()
}

// serveService offers the service that is named like the deployment in the host, NAME-HASH.
func (r *restateServer) serveService(w http.ResponseWriter, request *http.Request) {
	name, _, _ := strings.Cut(request.Host, "-")
	handler, known := r.handlers.Load(name)
	if !known {
		var err error
		handler, err = server.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(restate.NewService(name).
			Handler("hold", restate.NewServiceHandler(func(ctx restate.Context, _ restate.Void) (restate.Void, error) {
				if err := restate.Sleep(ctx, 24*time.Hour); err != nil {
					return restate.Void{}, err
				}
				return restate.Void{}, nil
			}))).Handler()
		must(err)
		r.handlers.Store(name, handler)
	}
	handler.(http.HandlerFunc)(w, request)
}

// pin starts an invocation that lasts, and returns the function that ends it.
func pin(ctx context.Context, service string) (end func()) {
	var sent struct{ InvocationID string }
	must(bed.FetchJSON(ctx, http.MethodPost, ingressURL+"/"+service+"/hold/send", "", &sent))
	query := "SELECT pinned_deployment_id FROM sys_invocation_status WHERE pinned_deployment_id IS NOT NULL AND id = '" + sent.InvocationID + "'"
	must(bed.Await(ctx, time.Minute, func() error {
		var reply struct{ Rows []struct{} }
		if err := bed.FetchJSON(ctx, http.MethodPost, adminURL+"/query", `{"query":`+strconv.Quote(query)+`}`, &reply); err != nil || len(reply.Rows) > 0 {
			return err
		}
		return errors.New("the invocation is not pinned")
	}))
	return func() {
		must(bed.FetchJSON(ctx, http.MethodPatch, adminURL+"/invocations/"+sent.InvocationID+"/kill", "", nil))
	}
}
