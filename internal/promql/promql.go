// Package promql asks a server that has Prometheus's HTTP API for the value of an instant query.
//
// Whoever can write a RestateDeployment chooses that server. So this package bounds the reply, and repeats nothing of
// one that is not Prometheus's. Prometheus's own client does neither.
package promql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// timeout is short because a reconcile waits for the answer.
	timeout    = 5 * time.Second
	replyLimit = 1 << 20
)

// ErrNoData is the answer of a query that has no series, or only ones that are not a number.
var ErrNoData = errors.New("the query has no data")

// Range is the lowest and the highest value among the series of an answer.
type Range struct{ Low, High float64 }

type reply struct {
	Status, ErrorType, Error string
	Data                     struct {
		ResultType string
		Result     json.RawMessage
	}
}

// Ask runs a query at the present time.
func Ask(ctx context.Context, client *http.Client, server *url.URL, query string) (Range, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	form := strings.NewReader(url.Values{"query": {query}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.JoinPath("api/v1/query").String(), form)
	if err != nil {
		return Range{}, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := client.Do(request)
	if err != nil {
		return Range{}, withoutURL(err)
	}
	defer response.Body.Close()

	var answer reply
	err = json.NewDecoder(io.LimitReader(response.Body, replyLimit)).Decode(&answer)
	switch {
	case err == nil && answer.Status == "error" && answer.ErrorType != "":
		return Range{}, fmt.Errorf("the server refuses the query: %s", text.Cut(answer.Error, restate.EchoLimit))
	case response.StatusCode == http.StatusNotFound:
		return Range{}, errors.New("the server has no /api/v1/query under that url, which must leave that path out")
	case err != nil || answer.Status != "success":
		return Range{}, fmt.Errorf("the reply has the status %d, and is not Prometheus's or is larger than %d MiB",
			response.StatusCode, replyLimit>>20)
	}
	return answer.values()
}

// withoutURL leaves out the URL, which can hold a credential, and the local port, which would change status each time.
func withoutURL(err error) error {
	if failed, hasURL := errors.AsType[*url.Error](err); hasURL {
		err = failed.Err
	}
	if failed, hasPort := errors.AsType[*net.OpError](err); hasPort {
		err = failed.Err
	}
	return err
}

func (r reply) values() (Range, error) {
	var scalar model.Scalar
	var vector model.Vector
	var values []float64
	switch {
	case r.Data.ResultType == "scalar" && json.Unmarshal(r.Data.Result, &scalar) == nil:
		values = append(values, float64(scalar.Value))
	case r.Data.ResultType == "vector" && json.Unmarshal(r.Data.Result, &vector) == nil &&
		!slices.ContainsFunc(vector, func(sample *model.Sample) bool { return sample == nil || sample.Histogram != nil }):
		for _, sample := range vector {
			values = append(values, float64(sample.Value))
		}
	default:
		return Range{}, errors.New("the query must give a number for each series, and not a range, a histogram or a string")
	}
	if values = slices.DeleteFunc(values, math.IsNaN); len(values) == 0 {
		return Range{}, ErrNoData
	}
	return Range{Low: slices.Min(values), High: slices.Max(values)}, nil
}
