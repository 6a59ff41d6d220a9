package restate

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/restate-gitops/restate-operator/internal/text"
)

const (
	clusterService = "/restate.cluster_ctrl.ClusterCtrlSvc/"
	// snapshotTimeout leaves a pass the time to report.
	snapshotTimeout = 2 * time.Minute
)

// message is an encoded protobuf message. The few that are needed have too few fields to generate code for.
type message []byte

func (m message) number(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) nested(field protowire.Number, value message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// value returns a field's encoded value, or nil.
func (m message) value(field protowire.Number, kind protowire.Type) []byte {
	for len(m) > 0 {
		number, found, length := protowire.ConsumeField(m)
		if length < 0 {
			break
		}
		if number == field && found == kind {
			_, _, tag := protowire.ConsumeTag(m)
			return m[tag:length]
		}
		m = m[length:]
	}
	return nil
}

func (m message) numberAt(field protowire.Number) uint64 {
	value, _ := protowire.ConsumeVarint(m.value(field, protowire.VarintType))
	return value
}

func (m message) nestedAt(field protowire.Number) message {
	value, _ := protowire.ConsumeBytes(m.value(field, protowire.BytesType))
	return value
}

// carrier lets gRPC's codec pass a message through, as the unknown fields of an empty one.
func (m message) carrier() *emptypb.Empty {
	carrier := &emptypb.Empty{}
	carrier.ProtoReflect().SetUnknown([]byte(m))
	return carrier
}

// connect gives one call a connection of its own, and a time limit.
func (n Node) connect(ctx context.Context, timeout time.Duration, method string, call func(context.Context, *grpc.ClientConn) error) error {
	connection, err := grpc.NewClient("passthrough:///"+string(n), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(replyLimit)))
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := call(ctx, connection); err != nil {
		return n.failure(method, err)
	}
	return nil
}

func (n Node) invoke(ctx context.Context, timeout time.Duration, method string, request message) (message, error) {
	reply := &emptypb.Empty{}
	err := n.connect(ctx, timeout, method, func(ctx context.Context, connection *grpc.ClientConn) error {
		return connection.Invoke(ctx, method, request.carrier(), reply)
	})
	return message(reply.ProtoReflect().GetUnknown()), err
}

func (n Node) failure(method string, err error) error {
	refusal := status.Convert(err)
	return &CallError{Call: path.Base(method) + " on " + string(n), Cause: status.Error(refusal.Code(), text.Cut(refusal.Message(), echoLimit))}
}

// Replication spells a number of copies as Restate does.
func Replication(copies int32) string { return fmt.Sprintf("{node: %d}", copies) }

func replication(copies int32) message { return message{}.nested(1, message(Replication(copies))) }

// Provision founds a cluster. A count of 0 leaves it to the node's own settings. A cluster that exists already is success.
func (n Node) Provision(ctx context.Context, partitions, copies int32) error {
	var request message
	if partitions > 0 {
		request = request.number(2, uint64(partitions))
	}
	if copies > 0 {
		request = request.nested(3, replication(copies)).nested(5, replication(copies))
	}
	_, err := n.invoke(ctx, writeTimeout, "/restate.node_ctl_svc.NodeCtlSvc/ProvisionCluster", request)
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

// Configuration is what a cluster is set to.
type Configuration struct {
	Partitions                           uint64
	PartitionReplication, LogReplication string
	nodesetSize                          uint64
}

func (n Node) configuration(ctx context.Context) (Configuration, error) {
	reply, err := n.invoke(ctx, surveyTimeout, clusterService+"GetClusterConfiguration", nil)
	all := reply.nestedAt(1)
	logs := all.nestedAt(3)
	return Configuration{
		Partitions: all.numberAt(1), PartitionReplication: string(all.nestedAt(2).nestedAt(1)),
		LogReplication: string(logs.nestedAt(2).nestedAt(1)), nodesetSize: logs.numberAt(3),
	}, err
}

// Replicate sets the copies of partitions and logs, and keeps the rest of the configuration.
func (n Node) Replicate(ctx context.Context, current Configuration, copies int32) error {
	logs := message{}.nested(1, message("replicated")).nested(2, replication(copies)).number(3, current.nodesetSize)
	all := message{}.number(1, current.Partitions).nested(2, replication(copies)).nested(3, logs)
	_, err := n.invoke(ctx, writeTimeout, clusterService+"SetClusterConfiguration", message{}.nested(1, all))
	return err
}

// ExtendLog seals a log's last segment, and starts one by the cluster's present configuration.
func (n Node) ExtendLog(ctx context.Context, log uint64) error {
	_, err := n.invoke(ctx, writeTimeout, clusterService+"SealAndExtendChain", message{}.number(1, log))
	return err
}

// SnapshotAndTrim snapshots a partition, and trims its log as far as the snapshot reaches.
func (n Node) SnapshotAndTrim(ctx context.Context, partition uint64) error {
	snapshot, err := n.invoke(ctx, snapshotTimeout, clusterService+"CreatePartitionSnapshot", message{}.number(1, partition))
	if err != nil {
		return err
	}
	_, err = n.invoke(ctx, writeTimeout, clusterService+"TrimLog", message{}.number(1, snapshot.numberAt(2)).number(2, snapshot.numberAt(3)))
	return err
}

// RemoveMetadataMember takes a node out of the metadata cluster.
func (n Node) RemoveMetadataMember(ctx context.Context, id NodeID) error {
	_, err := n.invoke(ctx, writeTimeout, "/restate.metadata_server_svc.MetadataServerSvc/RemoveNode", message{}.number(1, uint64(id)))
	return err
}

// IsUnsupported reports whether a server is too old, or too new, for a call.
func IsUnsupported(err error) bool {
	return status.Code(err) == codes.Unimplemented || (err != nil && unknownName.MatchString(err.Error()))
}

var unknownName = regexp.MustCompile(`No field named|table '[\w.]+' not found`)
