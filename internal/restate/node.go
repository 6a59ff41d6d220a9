package restate

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const provisionTimeout = 30 * time.Second

// nodeClient goes straight to a pod, whatever proxy the environment names.
var nodeClient = &http.Client{
	Timeout:       readTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Node is the host and node port of one Restate server.
type Node string

// Joined reports whether the node is a member of a provisioned cluster. Servers too old to say report false.
func (n Node) Joined(ctx context.Context) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(n)+"/health", nil)
	if err != nil {
		return false, err
	}
	response, err := nodeClient.Do(request)
	if err != nil {
		return false, &CallError{Call: "GET /health on " + string(n), Cause: err}
	}
	defer response.Body.Close()
	var health struct {
		NodeID string `json:"node_id"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, replyLimit)).Decode(&health)
	return health.NodeID != "", nil
}

// Provision founds a cluster with the node's own settings. A cluster that exists already is success.
func (n Node) Provision(ctx context.Context) error {
	connection, err := grpc.NewClient("passthrough:///"+string(n),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, provisionTimeout)
	defer cancel()
	err = connection.Invoke(ctx, "/restate.node_ctl_svc.NodeCtlSvc/ProvisionCluster", &emptypb.Empty{}, &emptypb.Empty{})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return &CallError{Call: "ProvisionCluster on " + string(n), Cause: err}
	}
	return nil
}
