//go:build linux

package bed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Restate is the Restate of the RestateCluster with this name, as its users reach it. It does not
// use the operator's client, so that it can judge the operator.
type Restate string

// Admin is the admin API's URL.
func (r Restate) Admin() string { return fmt.Sprintf("http://restate.%s.svc.%s:9070", r, clusterDNS) }

// Ingress is the URL at which services are called.
func (r Restate) Ingress() string { return fmt.Sprintf("http://restate.%s.svc.%s:8080", r, clusterDNS) }

// Call invokes a handler with a JSON input, which may be empty, and returns its result as text.
func (r Restate) Call(ctx context.Context, handler, input string) (string, error) {
	var result any
	err := FetchJSON(ctx, http.MethodPost, r.Ingress()+"/"+handler, input, &result)
	return fmt.Sprint(result), err
}

// Send starts an invocation, and returns its id.
func (r Restate) Send(ctx context.Context, handler, input string) (string, error) {
	var reply struct{ InvocationID string }
	err := FetchJSON(ctx, http.MethodPost, r.Ingress()+"/"+handler+"/send", input, &reply)
	return reply.InvocationID, err
}

// Hold starts an invocation of the example service that lasts until Release, and waits until it is pinned.
func (r Restate) Hold(ctx context.Context, service string) (string, error) {
	id, err := r.Send(ctx, service+"/hold", "")
	if err != nil {
		return "", err
	}
	return id, Await(ctx, time.Minute, func() error {
		_, err := r.PinnedTo(ctx, id)
		return err
	})
}

// PinnedTo returns the deployment that an invocation is pinned to.
func (r Restate) PinnedTo(ctx context.Context, invocation string) (string, error) {
	var reply struct{ Rows []struct{ Pin string } }
	query, err := json.Marshal(map[string]string{
		"query": "SELECT pinned_deployment_id AS pin FROM sys_invocation_status WHERE id = '" + strings.ReplaceAll(invocation, "'", "''") + "'",
	})
	if err == nil {
		err = FetchJSON(ctx, http.MethodPost, r.Admin()+"/query", string(query), &reply)
	}
	if err != nil || len(reply.Rows) == 0 || reply.Rows[0].Pin == "" {
		return "", cmp.Or(err, fmt.Errorf("%s is not pinned", invocation))
	}
	return reply.Rows[0].Pin, nil
}

// Release lets a held invocation finish, and returns its result.
func (r Restate) Release(ctx context.Context, service, invocation string) (string, error) {
	if _, err := r.Call(ctx, service+"/release", strconv.Quote(invocation)); err != nil {
		return "", err
	}
	return r.Result(ctx, invocation)
}

// Result waits for an invocation to finish.
func (r Restate) Result(ctx context.Context, invocation string) (string, error) {
	var result string
	err := FetchJSON(ctx, http.MethodGet, r.Ingress()+"/restate/invocation/"+invocation+"/attach", "", &result)
	return result, err
}

// Deployments returns the URL of each registered deployment, by id.
func (r Restate) Deployments(ctx context.Context) (map[string]string, error) {
	var reply struct{ Deployments []struct{ ID, URI string } }
	err := FetchJSON(ctx, http.MethodGet, r.Admin()+"/deployments", "", &reply)
	urls := map[string]string{}
	for _, deployment := range reply.Deployments {
		urls[deployment.ID] = deployment.URI
	}
	return urls, err
}

// A kept connection would outlive the pod behind it.
var httpClient = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// Fetch makes an HTTP request with a JSON body, which may be empty.
func Fetch(ctx context.Context, method, url, body string) (status int, reply string, err error) {
	return FetchWith(ctx, method, url, body, http.Header{})
}

// FetchWith is Fetch with further headers.
func FetchWith(ctx context.Context, method, url, body string, header http.Header) (status int, reply string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header = header
	request.Header.Set("Accept", "application/json")
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// FetchJSON is Fetch for a request that must succeed. into may be nil.
func FetchJSON(ctx context.Context, method, url, body string, into any) error {
	status, reply, err := Fetch(ctx, method, url, body)
	if err == nil && status/100 != 2 {
		err = fmt.Errorf("%s %s: %d %s", method, url, status, reply)
	}
	if err != nil || reply == "" || into == nil {
		return err
	}
	return json.Unmarshal([]byte(reply), into)
}
