// Package admin is the client of Restate's admin API.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

const (
	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second
	// registerTimeout outlasts Restate's five attempts of 10 s to reach an endpoint, so that its own error is heard.
	registerTimeout = 65 * time.Second
	scanTimeout     = time.Minute
	replyLimit      = 32 << 20
	// listLimit is for the lists of services and deployments, which are never held whole. Each item has replyLimit.
	listLimit = 512 << 20
)

var errUnreadable = errors.New("the reply is cut off, or not Restate's JSON")

// Dialer makes clients that share connections and a policy.
type Dialer struct {
	policy Policy
	http   *http.Client
}

// NewDialer returns a dialer that obeys a policy. Only the policy's own transport checks the addresses that it dials.
func NewDialer(policy Policy, transport http.RoundTripper) *Dialer {
	return &Dialer{policy: policy, http: &http.Client{Transport: transport, CheckRedirect: policy.checkRedirect}}
}

// Client returns a client for an admin URL, whose path is a prefix. The token may be empty.
func (d *Dialer) Client(admin *url.URL, token string) (Client, error) {
	return Client{http: d.http, base: admin.String(), display: urls.Display(admin), token: token}, d.policy.Check(admin)
}

// HTTP returns a client under the same policy, for another server whose URL a spec can choose.
func (d *Dialer) HTTP(server *url.URL) (*http.Client, error) { return d.http, d.policy.Check(server) }

// Writer changes what one Restate stores. A Client alone can only read.
type Writer struct{ Client }

// Client reads one admin API. Two clients are equal if they make the same calls.
type Client struct {
	http    *http.Client
	base    string
	display string
	token   string
}

// String is the admin URL, without credentials.
func (c Client) String() string { return c.display }

type request struct {
	method string
	// resource, id and verb form the path. The id is escaped, so that it is always one segment.
	resource, id, verb string
	query              url.Values
	timeout            time.Duration
	body               any
	// hidden are the credentials in the body, which a refusal could quote.
	hidden []string
	// read, if set, takes the body of a success as it arrives.
	read func(*stream) error
}

func (c Client) call(ctx context.Context, r request, reply any) error {
	_, err := c.callForStatus(ctx, r, reply)
	return err
}

// callForStatus is call that also returns the HTTP status of a success.
func (c Client) callForStatus(ctx context.Context, r request, reply any) (int, error) {
	name := r.method + " /" + r.resource
	response, body, err := c.send(ctx, r) //nolint:bodyclose // send has read and closed it.
	result := "ok"
	switch {
	case err != nil:
		result = "failed"
		err = &restate.CallError{Call: name, Cause: err}
	case response.StatusCode/100 != 2:
		result = "rejected"
		err = rejection(name, response, body, r.hidden)
	case reply != nil && json.Unmarshal(body, reply) != nil:
		result = "failed"
		err = &restate.CallError{Call: name, Cause: errUnreadable}
	}
	metrics.RestateCalls.WithLabelValues(name, result).Inc()
	if err != nil {
		return 0, err
	}
	return response.StatusCode, nil
}

func (c Client) send(ctx context.Context, r request) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	outgoing, err := c.build(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if r.read != nil && response.StatusCode/100 == 2 {
		return response, nil, readStream(response.Body, r.read)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, replyLimit+1))
	if len(body) > replyLimit {
		err = fmt.Errorf("the reply is larger than %d MiB", replyLimit>>20)
	}
	return response, body, err
}

func (c Client) build(ctx context.Context, r request) (*http.Request, error) {
	target, err := url.Parse(c.base)
	if err != nil {
		return nil, err
	}
	if r.id == "." || r.id == ".." {
		return nil, fmt.Errorf("%q is no valid name", r.id)
	}
	target = target.JoinPath(r.resource, url.PathEscape(r.id), r.verb)
	if r.query != nil {
		query := target.Query()
		maps.Copy(query, r.query)
		target.RawQuery = query.Encode()
	}
	var body []byte
	if r.body != nil {
		body, err = json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// With any other Accept, /query answers in Arrow.
	outgoing.Header.Set("Accept", "application/json")
	if body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+c.token)
	}
	return outgoing, nil
}

func rejection(call string, response *http.Response, body []byte, hidden []string) *restate.RejectedError {
	const longestPause = 5 * 60
	var reply struct {
		Message string
		Code    string `json:"restate_code"`
	}
	_ = json.Unmarshal(body, &reply)
	// Restate appends an endpoint's reply to a failed discovery. Its headers have a date, and can hold credentials.
	message, _, _ := strings.Cut(reply.Message, ". Response headers:")
	for _, credential := range hidden {
		message = strings.ReplaceAll(message, credential, restate.Masked)
	}
	pause, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return &restate.RejectedError{
		Call: call, Status: response.StatusCode, Code: reply.Code, Message: text.Cut(message, restate.EchoLimit),
		RetryAfter: time.Duration(min(max(pause, 0), longestPause)) * time.Second,
	}
}

// notRestate is the error for JSON that lacks what Restate always answers with.
func notRestate(call string) error {
	return &restate.CallError{Call: call, Cause: errors.New("the reply is not Restate's")}
}
