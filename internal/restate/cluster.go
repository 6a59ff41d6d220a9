package restate

import (
	"fmt"
	"strconv"
	"strings"
)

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

// Replication spells a number of copies as Restate does.
func Replication(copies int32) string { return fmt.Sprintf("{node: %d}", copies) }

// Configuration is what a cluster is set to.
type Configuration struct {
	Partitions                           uint64
	PartitionReplication, LogReplication string
}
