// Package node is the client of a Restate server's node port, which serves gRPC and a health check.
package node

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// surveyTimeout is short, because a reconcile waits for it.
	surveyTimeout = 3 * time.Second
	replyLimit    = 32 << 20
)

// Reader queries one node.
type Reader interface {
	// Health works whatever the state of the cluster, even before it is provisioned.
	Health(ctx context.Context) (restate.Health, error)
	// Survey reads the tables that describe the cluster's nodes, partitions and logs. It reads no invocations.
	Survey(ctx context.Context) (*restate.Survey, error)
}

// Client queries one node, and changes the cluster through it.
type Client interface {
	Reader
	// Provision initialises a new cluster. A count of 0 leaves that setting to the node's own configuration. It is
	// not an error if the cluster is already provisioned.
	Provision(ctx context.Context, partitions, copies int32) error
	// Replicate sets the copies of partitions and logs, and keeps the rest of the configuration.
	Replicate(ctx context.Context, copies restate.Replication) error
	// ExtendLog seals a log's last segment, and starts one by the cluster's present configuration.
	ExtendLog(ctx context.Context, log uint64) error
	// Snapshot writes a snapshot of a partition to the snapshot store.
	Snapshot(ctx context.Context, partition uint64) error
	// SnapshotAndTrim snapshots a partition, and trims its log as far as the snapshot reaches.
	SnapshotAndTrim(ctx context.Context, partition uint64) error
	// RemoveMetadataMember takes a node out of the metadata cluster. Only its leader can do that.
	RemoveMetadataMember(ctx context.Context, id restate.NodeID) error
}

// Dial returns the client of the server at a host and port. It connects anew for each call. Without a TLS
// configuration it calls in plain text.
func Dial(hostAndPort string, config *tls.Config) Client {
	return address{hostAndPort: hostAndPort, tls: config}
}

type address struct {
	hostAndPort string
	tls         *tls.Config
}

func (a address) Health(ctx context.Context) (restate.Health, error) {
	var health restate.Health
	target := url.URL{Scheme: "http", Host: a.hostAndPort, Path: "/health"}
	if a.tls != nil {
		target.Scheme = "https"
	}
	// It goes straight to the pod, whatever proxy the environment names.
	healthClient := &http.Client{
		Timeout:       surveyTimeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: a.tls},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return health, err
	}
	response, err := healthClient.Do(request)
	if err != nil {
		return health, &restate.CallError{Call: "GET /health on " + a.hostAndPort, Cause: err}
	}
	defer response.Body.Close()
	// A server that is too old to describe itself answers with no JSON.
	_ = json.NewDecoder(io.LimitReader(response.Body, replyLimit)).Decode(&health)
	return health, nil
}
