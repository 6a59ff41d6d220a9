//go:build linux

package harness

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// APIProxy stands between the operator and the API server.
type APIProxy struct {
	Options bed.OperatorOptions
	// WatchDelay holds back what watches deliver.
	WatchDelay atomic.Int64
	// AfterWrite, if set, runs before the operator gets a write's reply.
	AfterWrite atomic.Pointer[func()]

	world   *World
	watches sync.RWMutex

	mu     sync.Mutex
	writes []string
}

// APIProxy starts a proxy that pods can reach too.
func (w *World) APIProxy() *APIProxy {
	w.Helper()
	config := rest.AnonymousClientConfig(Bed.Config)
	var err error
	config.BearerToken, err = Bed.Token(w.Context(), bed.OperatorNamespace, bed.OperatorNamespace)
	w.Must(err)
	transport, err := rest.TransportFor(config)
	w.Must(err)
	target, err := url.Parse(config.Host)
	w.Must(err)

	p, forward := &APIProxy{world: w}, httputil.NewSingleHostReverseProxy(target)
	forward.Transport, forward.FlushInterval, forward.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	isWrite := func(r *http.Request) bool {
		return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/events")
	}
	forward.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Query().Has("watch") {
			response.Body = delayed{response.Body, p}
		} else if after := p.AfterWrite.Load(); after != nil && isWrite(response.Request) {
			(*after)()
		}
		return nil
	}
	server := w.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isWrite(r) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			p.mu.Lock()
			p.writes = append(p.writes, fmt.Sprintf("%s %s %q", r.Method, r.URL.Path, body))
			p.mu.Unlock()
		}
		forward.ServeHTTP(w, r)
	}))
	p.Options.Server = server.URL
	return p
}

// Repeated returns the writes about a namespace that were sent more than once, to the letter.
func (p *APIProxy) Repeated(namespace string) (repeats []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, write := range p.writes {
		if strings.Contains(write, "/"+namespace+"/") && slices.Contains(p.writes[:i], write) {
			repeats = append(repeats, write)
		}
	}
	return repeats
}

// HoldWatches keeps watches from delivering anything until resume is called.
func (p *APIProxy) HoldWatches() (resume func()) {
	p.watches.Lock()
	resume = sync.OnceFunc(p.watches.Unlock)
	p.world.Cleanup(resume)
	return resume
}

type delayed struct {
	io.ReadCloser
	proxy *APIProxy
}

func (d delayed) Read(into []byte) (int, error) {
	count, err := d.ReadCloser.Read(into)
	time.Sleep(time.Duration(d.proxy.WatchDelay.Load()))
	d.proxy.watches.RLock()
	defer d.proxy.watches.RUnlock()
	return count, err
}
