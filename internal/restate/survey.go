package restate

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
	"google.golang.org/protobuf/types/known/emptypb"
)

// Survey is what one node knows of its cluster.
type Survey struct {
	Configuration
	Members  []Member
	Replicas []Replica
	// Segments are those of all logs, each log's in order.
	Segments []Segment
}

// Member is a node of the cluster.
type Member struct {
	ID NodeID
	// Host is the first label of its address.
	Name, Host, Incarnation, State, Version string
	// Each of these is empty if the node lacks that role.
	Storage, Worker, Metadata string
}

// Replica is a copy of a partition that a node has, or ought to have.
type Replica struct {
	Partition uint64
	Node      NodeID
	// Current is false for one that the partition is still moving to.
	Current bool
	// The rest is what the node last reported, and is empty if it has not.
	Incarnation    string
	Applied        uint64
	Active, Leader bool
}

// Segment is a stretch of a log.
type Segment struct {
	// Base is the position of its first record.
	Log, Index, Base uint64
	Replication      string
	Sequencer        NodeID
	Nodes            []NodeID
	// Last is true of the one that is written to.
	Last bool
}

// row holds a table's values by column. One that is null is empty.
type row map[string]string

func (r row) number(column string) uint64 {
	number, _ := strconv.ParseUint(r[column], 10, 64)
	return number
}

// Survey reads the cluster's own tables, which hold no invocation.
func (n Node) Survey(ctx context.Context) (*Survey, error) {
	s := &Survey{}
	var members, wanted, reported, segments []row
	var group errgroup.Group
	group.Go(func() (err error) {
		s.Configuration, err = n.configuration(ctx)
		return err
	})
	read := func(into *[]row, table, columns string) {
		group.Go(func() (err error) {
			*into, err = n.table(ctx, table, strings.Fields(columns))
			return err
		})
	}
	read(&members, "nodes", "plain_node_id gen_node_id name address state storage_state worker_state metadata_server_state binary_version")
	read(&wanted, "partition_replica_set", "partition_id plain_node_id membership")
	read(&reported, "partition_state", "partition_id plain_node_id gen_node_id applied_log_lsn replay_status effective_mode")
	read(&segments, "logs", "log_id segment_index base_lsn replication sequencer nodeset")
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, n.failure("Query", errors.New("the reply lists no node"))
	}
	s.addMembers(members)
	s.addReplicas(wanted, reported)
	s.addSegments(segments)
	return s, nil
}

func (s *Survey) addMembers(rows []row) {
	for _, r := range rows {
		member := Member{
			ID: ParseNodeID(r["plain_node_id"]), Name: r["name"], Incarnation: r["gen_node_id"], State: r["state"], Version: r["binary_version"],
			Storage: r["storage_state"], Worker: r["worker_state"], Metadata: r["metadata_server_state"],
		}
		if address, err := url.Parse(r["address"]); err == nil {
			member.Host, _, _ = strings.Cut(address.Hostname(), ".")
		}
		s.Members = append(s.Members, member)
	}
	slices.SortFunc(s.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
}

func (s *Survey) addReplicas(wanted, reported []row) {
	place := func(r row) string { return r["partition_id"] + r["plain_node_id"] }
	states := map[string]row{}
	for _, r := range reported {
		states[place(r)] = r
	}
	for _, r := range wanted {
		state := states[place(r)]
		s.Replicas = append(s.Replicas, Replica{
			Partition: r.number("partition_id"), Node: ParseNodeID(r["plain_node_id"]), Current: r["membership"] != "next",
			Incarnation: state["gen_node_id"], Applied: state.number("applied_log_lsn"),
			// Restate 1.7 writes "Leader".
			Active: state["replay_status"] == "active", Leader: strings.EqualFold(state["effective_mode"], "leader"),
		})
	}
	slices.SortFunc(s.Replicas, func(a, b Replica) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Node, b.Node))
	})
}

func (s *Survey) addSegments(rows []row) {
	for _, r := range rows {
		segment := Segment{
			Log: r.number("log_id"), Index: r.number("segment_index"), Base: r.number("base_lsn"),
			Replication: r["replication"], Sequencer: ParseNodeID(r["sequencer"]),
		}
		for _, node := range strings.FieldsFunc(r["nodeset"], func(c rune) bool { return strings.ContainsRune("[], ", c) }) {
			segment.Nodes = append(segment.Nodes, ParseNodeID(node))
		}
		s.Segments = append(s.Segments, segment)
	}
	slices.SortFunc(s.Segments, func(a, b Segment) int { return cmp.Or(cmp.Compare(a.Log, b.Log), cmp.Compare(a.Index, b.Index)) })
	for i := range s.Segments {
		s.Segments[i].Last = i == len(s.Segments)-1 || s.Segments[i+1].Log != s.Segments[i].Log
	}
}

// table has Restate join each row's columns into one text, which is all that decodeColumn reads.
func (n Node) table(ctx context.Context, name string, columns []string) (rows []row, err error) {
	const separator = "\x1f"
	lines, err := n.query(ctx, fmt.Sprintf("SELECT arrow_cast(concat(CAST(%s AS VARCHAR)), 'Utf8') AS line FROM %s",
		strings.Join(columns, " AS VARCHAR), chr(31), CAST("), name))
	if optional := len(columns) - 1; IsUnsupported(err) && columns[optional] == "binary_version" {
		return n.table(ctx, name, columns[:optional])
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
func (n Node) query(ctx context.Context, sql string) (lines []string, err error) {
	const method = clusterService + "Query"
	err = n.connect(ctx, surveyTimeout, method, func(ctx context.Context, connection *grpc.ClientConn) error {
		stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
		if err == nil {
			err = errors.Join(stream.SendMsg(message{}.nested(1, message(sql)).carrier()), stream.CloseSend())
		}
		var encoded []byte
		for err == nil {
			piece := &emptypb.Empty{}
			err = stream.RecvMsg(piece)
			if encoded = append(encoded, message(piece.ProtoReflect().GetUnknown()).nestedAt(1)...); len(encoded) > replyLimit {
				err = fmt.Errorf("the reply is larger than %d MiB", replyLimit>>20)
			}
		}
		if err == io.EOF { //nolint:errorlint // A wrapped one is from sending, and so no end of the reply.
			lines, err = decodeColumn(encoded)
		}
		return err
	})
	return lines, err
}
