package node

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/node/nodepb"
)

const (
	clusterService  = "/restate.cluster_ctrl.ClusterCtrlSvc/"
	nodeService     = "/restate.node_ctl_svc.NodeCtlSvc/"
	metadataService = "/restate.metadata_server_svc.MetadataServerSvc/"

	writeTimeout = 30 * time.Second
	// snapshotTimeout is shorter than a reconcile's own timeout, so that there is time left to report a failure.
	snapshotTimeout = 2 * time.Minute
)

// connect gives one call a connection of its own, and a time limit.
func (a address) connect(
	ctx context.Context, timeout time.Duration, method string, call func(context.Context, *grpc.ClientConn) error,
) error {
	transport := insecure.NewCredentials()
	if a.tls != nil {
		transport = credentials.NewTLS(a.tls)
	}
	connection, err := grpc.NewClient("passthrough:///"+a.hostAndPort,
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(replyLimit)))
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := call(ctx, connection); err != nil {
		return a.failure(method, err)
	}
	return nil
}

func (a address) invoke(ctx context.Context, timeout time.Duration, method string, request, reply proto.Message) error {
	return a.connect(ctx, timeout, method, func(ctx context.Context, connection *grpc.ClientConn) error {
		return connection.Invoke(ctx, method, request, reply)
	})
}

// write makes a call, and discards its reply.
func (a address) write(ctx context.Context, method string, request proto.Message) error {
	return a.invoke(ctx, writeTimeout, method, request, &emptypb.Empty{})
}

// unknownName is how a server says that it lacks a table or a column.
var unknownName = regexp.MustCompile(`No field named|table '[\w.]+' not found`)

func (a address) failure(method string, err error) error {
	refusal := status.Convert(err)
	cause := status.Error(refusal.Code(), text.Cut(refusal.Message(), restate.EchoLimit))
	if refusal.Code() == codes.Unimplemented || unknownName.MatchString(refusal.Message()) {
		cause = fmt.Errorf("%w: %w", restate.ErrUnsupported, cause)
	}
	return &restate.CallError{Call: path.Base(method) + " on " + a.hostAndPort, Cause: cause}
}

func replication(copies restate.Replication) *nodepb.Replication {
	return &nodepb.Replication{Property: copies.String()}
}

func (a address) Provision(ctx context.Context, partitions, copies int32) error {
	//nolint:gosec // The CRD allows 1 to 65535.
	request := &nodepb.ProvisionClusterRequest{Partitions: uint32(partitions)}
	if copies > 0 {
		property := replication(restate.Replication{Nodes: copies})
		request.PartitionReplication, request.LogReplication = property, property
	}
	err := a.write(ctx, nodeService+"ProvisionCluster", request)
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

func (a address) configuration(ctx context.Context) (*nodepb.ClusterConfiguration, error) {
	reply := &nodepb.ConfigurationMessage{}
	err := a.invoke(ctx, surveyTimeout, clusterService+"GetClusterConfiguration", &emptypb.Empty{}, reply)
	return reply.GetConfiguration(), err
}

// Replicate sends back the configuration as the server gave it, so that it keeps the fields that are unknown here.
func (a address) Replicate(ctx context.Context, copies restate.Replication) error {
	configuration, err := a.configuration(ctx)
	if err != nil {
		return err
	}
	if configuration.GetLogs() == nil {
		return a.failure("GetClusterConfiguration", errors.New("the reply says nothing of the logs"))
	}
	configuration.PartitionReplication = replication(copies)
	configuration.Logs.Replication = replication(copies)
	// An old cluster can still keep its logs with the local provider, which makes no copies.
	configuration.Logs.Provider = "replicated"
	request := &nodepb.ConfigurationMessage{Configuration: configuration}
	return a.write(ctx, clusterService+"SetClusterConfiguration", request)
}

func (a address) ExtendLog(ctx context.Context, log uint64) error {
	return a.write(ctx, clusterService+"SealAndExtendChain", &nodepb.SealAndExtendChainRequest{Log: log})
}

func (a address) snapshot(ctx context.Context, partition uint64) (*nodepb.CreatePartitionSnapshotResponse, error) {
	request := &nodepb.CreatePartitionSnapshotRequest{Partition: partition}
	reply := &nodepb.CreatePartitionSnapshotResponse{}
	return reply, a.invoke(ctx, snapshotTimeout, clusterService+"CreatePartitionSnapshot", request, reply)
}

func (a address) Snapshot(ctx context.Context, partition uint64) error {
	_, err := a.snapshot(ctx, partition)
	return err
}

func (a address) SnapshotAndTrim(ctx context.Context, partition uint64) error {
	snapshot, err := a.snapshot(ctx, partition)
	if err != nil {
		return err
	}
	trim := &nodepb.TrimLogRequest{Log: snapshot.GetLog(), TrimPoint: snapshot.GetAppliedPosition()}
	return a.write(ctx, clusterService+"TrimLog", trim)
}

func (a address) RemoveMetadataMember(ctx context.Context, id restate.NodeID) error {
	return a.write(ctx, metadataService+"RemoveNode", &nodepb.RemoveNodeRequest{Node: uint32(id)})
}
