//go:build linux

package process

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// apiProxy stands between the operator and the API server.
type apiProxy struct {
	options bed.OperatorOptions
	// watchDelay holds back what watches deliver.
	watchDelay atomic.Int64
	// afterWrite, if set, runs before the operator gets a write's reply.
	afterWrite atomic.Pointer[func()]

	mu     sync.Mutex
	writes []string
}

func newAPIProxy(w *World) *apiProxy {
	w.Helper()
	config := rest.AnonymousClientConfig(Bed.Config)
	var err error
	config.BearerToken, err = Bed.Token(w.Context(), bed.OperatorNamespace, bed.OperatorNamespace)
	w.Must(err)
	transport, err := rest.TransportFor(config)
	w.Must(err)
	target, err := url.Parse(config.Host)
	w.Must(err)

	p, forward := &apiProxy{}, httputil.NewSingleHostReverseProxy(target)
	forward.Transport, forward.FlushInterval, forward.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	isWrite := func(r *http.Request) bool {
		return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/events")
	}
	forward.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Query().Has("watch") {
			response.Body = delayed{response.Body, &p.watchDelay}
		} else if after := p.afterWrite.Load(); after != nil && isWrite(response.Request) {
			(*after)()
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isWrite(r) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			p.mu.Lock()
			p.writes = append(p.writes, fmt.Sprintf("%s %s %q", r.Method, r.URL.Path, body))
			p.mu.Unlock()
		}
		forward.ServeHTTP(w, r)
	}))
	w.Cleanup(server.Close)
	p.options.Server = server.URL
	return p
}

// repeated returns the writes about a namespace that were sent more than once, to the letter.
func (p *apiProxy) repeated(namespace string) (repeats []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, write := range p.writes {
		if strings.Contains(write, "/"+namespace+"/") && slices.Contains(p.writes[:i], write) {
			repeats = append(repeats, write)
		}
	}
	return repeats
}

type delayed struct {
	io.ReadCloser
	by *atomic.Int64
}

func (d delayed) Read(into []byte) (int, error) {
	count, err := d.ReadCloser.Read(into)
	time.Sleep(time.Duration(d.by.Load()))
	return count, err
}
