//go:build linux

package harness

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
)

// Calls to Restate's admin API, as a Proxy names them.
const (
	Scan       = "POST /query"
	Lookup     = "POST /query, for a drain's witnesses"
	Register   = "POST /deployments"
	Deregister = "DELETE /deployments"
	Routing    = "GET /services"

	// DryRun comes before a registration while any object has spec.services, which another test's may.
	DryRun         = "POST /deployments, as a dry run"
	ChangeSettings = "PATCH /services"
	Subscribe      = "POST /subscriptions"
	Unsubscribe    = "DELETE /subscriptions"
)

// Fault answers a call in Restate's place. It can pass the call on to restate.
type Fault func(w http.ResponseWriter, r *http.Request, restate http.Handler)

// Answer is a Fault with a fixed reply.
func Answer(status int, body string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Hang is a Fault that never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	// The server notices a closed connection only once the body has been read.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// Proxy stands before a real admin API, under a path prefix. It counts calls and injects faults.
type Proxy struct {
	URL     string
	world   *World
	restate bed.Restate
	server  *httptest.Server

	mu     sync.Mutex
	counts map[string]int
	faults map[string]Fault
}

// Proxy starts a proxy. It outlives the test, whose objects are deleted through it.
func (w *World) Proxy(restate bed.Restate) *Proxy {
	w.Helper()
	const prefix = "/admin"
	target, err := url.Parse(restate.Admin())
	w.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	p := &Proxy{world: w, restate: restate, counts: map[string]int{}, faults: map[string]Fault{}}
	p.server = httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := r.Method + " /" + strings.Split(r.URL.Path, "/")[1]
		if call == Register && bodyHas(r, `"dry_run":true`) {
			call = DryRun
		}
		if call == Scan && bodyHas(r, "AS pin FROM sys_invocation_status") {
			call = Lookup
		}
		p.mu.Lock()
		p.counts[call]++
		fault := p.faults[call]
		p.mu.Unlock()
		if fault == nil {
			forward.ServeHTTP(w, r)
		} else {
			fault(w, r, forward)
		}
	})))
	p.URL = p.server.URL + prefix
	w.Cleanup(p.Heal)
	return p
}

// Use returns the patch that makes a RestateDeployment register through the proxy. The operator does not know
// which cluster a URL leads to, so the pods need the label by which that may call them.
func (p *Proxy) Use() string {
	return fmt.Sprintf(`spec: {restate: {register: {cluster: null, url: %q}}, template: {metadata: {labels: {%s: "true"}}}}`,
		p.URL, meta.AllowLabelPrefix+string(p.restate))
}

// Inject sets the fault of a call.
func (p *Proxy) Inject(call string, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[call] = fault
}

// Heal ends all faults, and the calls that hang.
func (p *Proxy) Heal() {
	p.mu.Lock()
	clear(p.faults)
	p.mu.Unlock()
	p.server.CloseClientConnections()
}

// Count returns how often a call was made.
func (p *Proxy) Count(call string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[call]
}

// AwaitMore waits until a call has been made a number of times more.
func (p *Proxy) AwaitMore(call string, more int) {
	p.world.Helper()
	p.AwaitAtLeast(call, p.Count(call)+more)
}

// AwaitAtLeast waits until a call has been made a number of times.
func (p *Proxy) AwaitAtLeast(call string, want int) {
	p.world.Helper()
	p.world.Eventually(func() error {
		if count := p.Count(call); count < want {
			return fmt.Errorf("%s was called %d times, and not %d", call, count, want)
		}
		return nil
	})
}

func bodyHas(r *http.Request, text string) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(text))
}
