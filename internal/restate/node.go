package restate

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// surveyTimeout is short, because a pass waits for it.
const surveyTimeout = 3 * time.Second

// nodeClient goes straight to a pod, whatever proxy the environment names.
var nodeClient = &http.Client{
	Timeout:       surveyTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// NodeClient calls the node port of one Restate server.
type NodeClient interface {
	Health(ctx context.Context) (Health, error)
	Survey(ctx context.Context) (*Survey, error)
	Provision(ctx context.Context, partitions, copies int32) error
	Replicate(ctx context.Context, current Configuration, copies int32) error
	ExtendLog(ctx context.Context, log uint64) error
	SnapshotAndTrim(ctx context.Context, partition uint64) error
	RemoveMetadataMember(ctx context.Context, id NodeID) error
}

// DialNode returns the client of the server at a host and port. It connects anew for each call.
func DialNode(address string) NodeClient { return Node(address) }

// Node is the host and node port of one Restate server.
type Node string

// NodeID is a node's number. Zero is none.
type NodeID uint32

func (id NodeID) String() string { return "N" + strconv.Itoa(int(id)) }

// ParseNodeID reads N2, or N2:1, which also has the node's generation.
func ParseNodeID(text string) NodeID {
	number, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "N"), ":")
	id, _ := strconv.ParseUint(number, 10, 32)
	return NodeID(id)
}

// Health is what a node says of itself. Servers too old to say leave it empty.
type Health struct {
	// Incarnation is its id and generation, such as N2:1, once it has joined a cluster.
	Incarnation string `json:"node_id"`
	Metadata    string `json:"metadata_server_status"`
}

// AwaitsProvisioning reports whether the node has neither data nor a peer that has any.
func (h Health) AwaitsProvisioning() bool {
	return h.Incarnation == "" && h.Metadata == "AwaitingProvisioning"
}

// Health asks a node. It answers whatever the state of its cluster.
func (n Node) Health(ctx context.Context) (health Health, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(n)+"/health", nil)
	if err != nil {
		return health, err
	}
	response, err := nodeClient.Do(request)
	if err != nil {
		return health, &CallError{Call: "GET /health on " + string(n), Cause: err}
	}
	defer response.Body.Close()
	_ = json.NewDecoder(io.LimitReader(response.Body, replyLimit)).Decode(&health)
	return health, nil
}
