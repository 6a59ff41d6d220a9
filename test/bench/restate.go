//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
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

	"github.com/prometheus/procfs"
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
	process *os.Process
	// admin is what answers the operator.
	admin atomic.Pointer[http.Handler]
	// scans counts the queries that read all invocations.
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

	r := &restateServer{process: command.Process}
	admin, _ := url.Parse(adminURL)
	r.admin.Store(new(http.Handler(httputil.NewSingleHostReverseProxy(admin))))
	serve(strings.TrimPrefix(countedURL, "http://"), func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/query" {
			query, _ := io.ReadAll(request.Body)
			request.Body = io.NopCloser(bytes.NewReader(query))
			if !bytes.Contains(query, []byte("WHERE id ")) {
				r.scans.Add(1)
			}
		}
		(*r.admin.Load()).ServeHTTP(w, request)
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

func (r *restateServer) cpuSeconds() float64 {
	process, err := procfs.NewProc(r.process.Pid)
	must(err)
	stat, err := process.Stat()
	must(err)
	return stat.CPUTime()
}

// awaitCalm waits for the flushes and compactions that follow many writes.
func (r *restateServer) awaitCalm() {
	const step, calmShare = 10 * time.Second, 0.1
	for before := 0.0; r.cpuSeconds()-before > calmShare*step.Seconds(); time.Sleep(step) {
		before = r.cpuSeconds()
	}
}

// serviceAt names a service like the deployment in a host, which is NAME-HASH.
func serviceAt(host string) string {
	name, _, _ := strings.Cut(host, "-")
	return name
}

// order gives handlers a schema, which Restate repeats in its list of services.
type order struct {
	ID       string   `json:"id"`
	Customer string   `json:"customer"`
	Items    []string `json:"items"`
	Total    int64    `json:"total"`
}

func (r *restateServer) serveService(w http.ResponseWriter, request *http.Request) {
	name := serviceAt(request.Host)
	handler, known := r.handlers.Load(name)
	if !known {
		service := restate.NewService(name).
			Handler("hold", restate.NewServiceHandler(func(ctx restate.Context, _ restate.Void) (restate.Void, error) {
				if err := restate.Sleep(ctx, 24*time.Hour); err != nil {
					return restate.Void{}, err
				}
				return restate.Void{}, nil
			}))
		if !*tiny {
			echo := func(_ restate.Context, o order) (order, error) { return o, nil }
			service.Handler("place", restate.NewServiceHandler(echo)).Handler("refund", restate.NewServiceHandler(echo))
		}
		var err error
		handler, err = server.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(service).Handler()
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
