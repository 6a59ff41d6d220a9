package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/node/nodepb"
)

// row holds one row of a table, by column. A null value is empty.
type row map[string]string

func (r row) number(column string) uint64 {
	number, _ := strconv.ParseUint(r[column], 10, 64)
	return number
}

func (a address) Survey(ctx context.Context) (*restate.Survey, error) {
	var configuration *nodepb.ClusterConfiguration
	var members, wanted, reported, segments []row
	var group errgroup.Group
	group.Go(func() (err error) {
		configuration, err = a.configuration(ctx)
		return err
	})
	read := func(into *[]row, table, columns string) {
		group.Go(func() (err error) {
			*into, err = a.table(ctx, table, strings.Fields(columns))
			return err
		})
	}
	read(&members, "nodes",
		"plain_node_id gen_node_id name address location state "+
			"storage_state worker_state metadata_server_state binary_version")
	read(&wanted, "partition_replica_set", "partition_id plain_node_id membership")
	read(&reported, "partition_state",
		"partition_id plain_node_id gen_node_id applied_log_lsn archived_log_lsn replay_status effective_mode")
	read(&segments, "logs", "log_id segment_index base_lsn replication sequencer nodeset")
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, a.failure("Query", errors.New("the reply lists no node"))
	}
	return &restate.Survey{
		Configuration: restate.Configuration{
			Partitions:           uint64(configuration.GetPartitions()),
			PartitionReplication: configuration.GetPartitionReplication().GetProperty(),
			LogReplication:       configuration.GetLogs().GetReplication().GetProperty(),
		},
		Members: membersOf(members), Replicas: replicasOf(wanted, reported), Segments: segmentsOf(segments),
	}, nil
}

func membersOf(rows []row) []restate.Member {
	var members []restate.Member
	for _, r := range rows {
		member := restate.Member{
			ID:          restate.ParseNodeID(r["plain_node_id"]),
			Name:        r["name"],
			Incarnation: r["gen_node_id"],
			State:       r["state"],
			Version:     r["binary_version"],
			Storage:     r["storage_state"],
			Worker:      r["worker_state"],
			Metadata:    r["metadata_server_state"],
		}
		if address, err := url.Parse(r["address"]); err == nil {
			member.Host, _, _ = strings.Cut(address.Hostname(), ".")
		}
		// A location is a region, and then a zone.
		_, member.Zone, _ = strings.Cut(r["location"], ".")
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b restate.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return members
}

func replicasOf(wanted, reported []row) []restate.Replica {
	var replicas []restate.Replica
	place := func(r row) string { return r["partition_id"] + r["plain_node_id"] }
	states := map[string]row{}
	for _, r := range reported {
		states[place(r)] = r
	}
	for _, r := range wanted {
		state := states[place(r)]
		replicas = append(replicas, restate.Replica{
			Partition:   r.number("partition_id"),
			Node:        restate.ParseNodeID(r["plain_node_id"]),
			Current:     r["membership"] != "next",
			Incarnation: state["gen_node_id"],
			Applied:     state.number("applied_log_lsn"),
			Archived:    state.number("archived_log_lsn"),
			Active:      state["replay_status"] == "active",
			// Restate 1.7 writes "Leader".
			Leader: strings.EqualFold(state["effective_mode"], "leader"),
		})
	}
	slices.SortFunc(replicas, func(a, b restate.Replica) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Node, b.Node))
	})
	return replicas
}

func segmentsOf(rows []row) []restate.Segment {
	var segments []restate.Segment
	for _, r := range rows {
		segment := restate.Segment{
			Log: r.number("log_id"), Index: r.number("segment_index"), Base: r.number("base_lsn"),
			Replication: r["replication"], Sequencer: restate.ParseNodeID(r["sequencer"]),
		}
		isSeparator := func(c rune) bool { return strings.ContainsRune("[], ", c) }
		for _, node := range strings.FieldsFunc(r["nodeset"], isSeparator) {
			segment.Nodes = append(segment.Nodes, restate.ParseNodeID(node))
		}
		segments = append(segments, segment)
	}
	slices.SortFunc(segments, func(a, b restate.Segment) int {
		return cmp.Or(cmp.Compare(a.Log, b.Log), cmp.Compare(a.Index, b.Index))
	})
	for i := range segments {
		segments[i].Last = i == len(segments)-1 || segments[i+1].Log != segments[i].Log
	}
	return segments
}

// table reads columns of a table. The query joins each row's values into one text, because decodeColumn can only
// read a single column.
func (a address) table(ctx context.Context, name string, columns []string) (rows []row, err error) {
	const separator = "\x1f"
	lines, err := a.query(ctx, fmt.Sprintf("SELECT arrow_cast(concat(CAST(%s AS VARCHAR)), 'Utf8') AS line FROM %s",
		strings.Join(columns, " AS VARCHAR), chr(31), CAST("), name))
	// Older servers lack the column binary_version, so the query is repeated without it.
	optional := len(columns) - 1
	if errors.Is(err, restate.ErrUnsupported) && columns[optional] == "binary_version" {
		return a.table(ctx, name, columns[:optional])
	}
	for _, line := range lines {
		values := row{}
		for i, value := range strings.SplitN(line, separator, len(columns)) {
			values[columns[i]] = value
		}
		rows = append(rows, values)
	}
	return rows, err
}

// query runs SQL on the node port, which answers with the pieces of one Arrow stream.
func (a address) query(ctx context.Context, sql string) (lines []string, err error) {
	const method = clusterService + "Query"
	err = a.connect(ctx, surveyTimeout, method, func(ctx context.Context, connection *grpc.ClientConn) error {
		stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
		if err != nil {
			return err
		}
		if err := errors.Join(stream.SendMsg(&nodepb.QueryRequest{Query: sql}), stream.CloseSend()); err != nil {
			return err
		}
		encoded, err := receiveAll(stream)
		if err == nil {
			lines, err = decodeColumn(encoded)
		}
		return err
	})
	return lines, err
}

func receiveAll(stream grpc.ClientStream) ([]byte, error) {
	var encoded []byte
	for len(encoded) <= replyLimit {
		piece := &nodepb.QueryResponse{}
		err := stream.RecvMsg(piece)
		if errors.Is(err, io.EOF) {
			return encoded, nil
		}
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, piece.GetEncoded()...)
	}
	return nil, fmt.Errorf("the reply is larger than %d MiB", replyLimit>>20)
}
