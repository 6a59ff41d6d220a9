package target

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// answer is a server's reply, or why there is none yet.
type answer struct {
	body    []byte
	pending result.Result
	// outdated is true if it is the reply to an earlier generation's request.
	outdated bool
}

// response is what came back over HTTP.
type response struct {
	status int
	header http.Header
	body   []byte
	err    error
	// heldOpen is true if the server received the request, but did not reply within the timeout.
	heldOpen bool
}

// call asks an HTTP server, and repeats that as queue.retryBackoff says.
func (c *cycle) call(ctx context.Context, request remote.Request) (answer, error) {
	endpoint, err := c.spec.Endpoint(c.scope(), c.settings.Process)
	if err != nil {
		return answer{}, err
	}
	send, err := c.sender(ctx, endpoint, request, "")
	if err != nil {
		return answer{}, err
	}
	retry := cmp.Or(c.spec.Reconcile.Queue.RetryBackoff, &remote.RetryBackoff{})
	backoff := wait.Backoff{
		Duration: retry.Initial.Duration,
		Factor:   retry.Multiplier,
		Cap:      retry.Max.Duration,
		Steps:    retry.MaxAttempts,
	}
	for attempt := 1; ; attempt++ {
		got := send()
		if got.err == nil && got.status != http.StatusOK {
			got.err = fmt.Errorf("the server answered with %d %s", got.status, http.StatusText(got.status))
		}
		if got.err == nil || attempt >= retry.MaxAttempts {
			return answer{body: got.body}, got.err
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
			return answer{}, got.err
		case <-c.Cache.Lifetime().Done():
			return answer{}, got.err
		}
	}
}

// sender prepares a request, and returns the function that sends it. The function may be called after the
// reconcile has ended. Stopping the runner cancels it.
func (c *cycle) sender(
	ctx context.Context, endpoint *url.URL, request remote.Request, idempotencyKey string,
) (func() response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	header, err := c.header(ctx)
	if err != nil {
		return nil, err
	}
	if idempotencyKey != "" {
		header.Set("Idempotency-Key", idempotencyKey)
	}
	transport, err := c.transport(ctx)
	if err != nil {
		return nil, err
	}
	server, lifetime := c.server, c.Cache.Lifetime()
	client := &http.Client{
		Transport:     transport,
		Timeout:       server.Timeout.Duration,
		CheckRedirect: redirectPolicy(server, endpoint),
	}
	return func() response {
		outgoing, err := http.NewRequestWithContext(lifetime, http.MethodPost, endpoint.String(), bytes.NewReader(body))
		if err != nil {
			return response{err: errors.New("the endpoint is no valid URL")}
		}
		outgoing.Header = header.Clone()
		return exchange(client, outgoing, server.MaxReplyBytes)
	}, nil
}

// redirectPolicy follows a redirect only if it stays a POST, and leads to the endpoint's own origin or to one of
// allowedHosts. Any other would drop the request's body, or send it to a host that nobody has approved.
func redirectPolicy(server *remote.Server, endpoint *url.URL) func(*http.Request, []*http.Request) error {
	const limit = 5
	return func(next *http.Request, via []*http.Request) error {
		isAllowed := remote.Origin(next.URL) == remote.Origin(endpoint) || server.AllowsHost(next.URL)
		if len(via) > limit || next.Method != http.MethodPost || !isAllowed {
			return http.ErrUseLastResponse
		}
		return nil
	}
}

func exchange(client *http.Client, request *http.Request, limit int64) response {
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { sent.Store(info.Err == nil) },
	}
	failed := func(err error) response {
		var failure error = &restate.CallError{Call: "The call to " + remote.Origin(request.URL), Cause: err}
		if !sent.Load() && os.IsTimeout(err) {
			failure = fmt.Errorf("%w. Check that NetworkPolicies admit the operator there. "+
				"A RestateCluster does that by spec.security.networkPeers.ingress", failure)
		}
		return response{err: failure, heldOpen: sent.Load() && os.IsTimeout(err)}
	}
	traced := request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	incoming, err := client.Do(traced)
	if err != nil {
		return failed(err)
	}
	defer incoming.Body.Close()
	got := response{status: incoming.StatusCode, header: incoming.Header}
	got.body, err = io.ReadAll(io.LimitReader(incoming.Body, limit+1))
	if err != nil {
		return failed(err)
	}
	if int64(len(got.body)) > limit {
		got.err = fmt.Errorf("the reply is larger than remote.maxReplyBytes, %d", limit)
	}
	return got
}

func (c *cycle) header(ctx context.Context) (http.Header, error) {
	header, auth := http.Header{"Content-Type": {"application/json"}}, c.server.Auth
	var token, source string
	switch {
	case auth.SecretRef != nil:
		value, err := c.secretValue(ctx, auth.SecretRef.SecretName, auth.SecretRef.Key)
		if err != nil {
			return nil, err
		}
		token, source = string(value), "Secret "+auth.SecretRef.Name
	case auth.Env != "":
		token, source = os.Getenv(auth.Env), "the operator's variable "+auth.Env
	default:
		return header, nil
	}
	token = strings.TrimSpace(token)
	if token == "" || !httpguts.ValidHeaderFieldValue(token) {
		return nil, fmt.Errorf("the token in %s is empty, or has characters that a header cannot", source)
	}
	header.Set(auth.Header, "Bearer "+token)
	return header, nil
}

func (c *cycle) secretValue(ctx context.Context, name remote.SecretName, key string) ([]byte, error) {
	place := name.Key(c.settings.Namespace)
	secret, err := c.secrets.Get(ctx, c.Key, place)
	switch {
	case err != nil:
		return nil, err
	case secret == nil:
		return nil, fmt.Errorf("the Secret %s does not exist", place)
	case len(secret.Data[key]) == 0:
		return nil, fmt.Errorf("the Secret %s has no key %s", place, key)
	}
	return secret.Data[key], nil
}

// caller keeps a runner's connections for as long as its certificates stay the same.
type caller struct {
	mu        sync.Mutex
	digest    [sha256.Size]byte
	transport *http.Transport
}

func (c *caller) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}

func (c *cycle) transport(ctx context.Context) (*http.Transport, error) {
	var authority, certificate, key []byte
	var authorityErr, certificateErr, keyErr error
	refs := c.server.TLS
	if refs.CASecretRef != nil {
		authority, authorityErr = c.secretValue(ctx, refs.CASecretRef.SecretName, refs.CASecretRef.Key)
	}
	if refs.CertSecretRef != nil {
		certificate, certificateErr = c.secretValue(ctx, *refs.CertSecretRef, corev1.TLSCertKey)
		key, keyErr = c.secretValue(ctx, *refs.CertSecretRef, corev1.TLSPrivateKeyKey)
	}
	if err := cmp.Or(authorityErr, certificateErr, keyErr); err != nil {
		return nil, err
	}

	c.caller.mu.Lock()
	defer c.caller.mu.Unlock()
	digest := sha256.Sum256(slices.Concat(authority, certificate, key))
	if c.caller.transport != nil && c.caller.digest == digest {
		return c.caller.transport, nil
	}
	config, err := tlsConfig(authority, certificate, key)
	if err != nil {
		return nil, err
	}
	if c.caller.transport != nil {
		c.caller.transport.CloseIdleConnections()
	}
	transport := c.settings.Policy.Transport()
	transport.TLSClientConfig = config
	// A server can be a small script, which may support neither HTTP/2 nor compression.
	transport.DisableCompression = true
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	c.caller.digest, c.caller.transport = digest, transport
	return transport, nil
}

func tlsConfig(authority, certificate, key []byte) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errors.New("remote.tls.caSecretRef holds no PEM certificate")
		}
	}
	if certificate != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("remote.tls.certSecretRef: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
