package restate

import (
	"strconv"
	"strings"
)

// NodeID is a node's number. Zero means no node.
type NodeID uint32

func (id NodeID) String() string { return "N" + strconv.Itoa(int(id)) }

// ParseNodeID reads N2, or N2:1, which also has the node's generation.
func ParseNodeID(text string) NodeID {
	number, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "N"), ":")
	id, _ := strconv.ParseUint(number, 10, 32)
	return NodeID(id)
}

// Health is a node's reply to a health check. It is empty for servers that are too old to report it.
type Health struct {
	// Incarnation is the node's id and generation, such as N2:1. It is empty until the node has joined a cluster.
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
	// Segments has the segments of all logs, sorted by log and then by index.
	Segments []Segment
}

// Member is a node of the cluster.
type Member struct {
	ID NodeID
	// Host is the first label of its address.
	Name, Host, Incarnation, State, Version string
	// Zone is empty for a node that has no location.
	Zone string
	// Each of these is empty if the node lacks that role.
	Storage, Worker, Metadata string
}

// Replica is a copy of a partition that a node has, or ought to have.
type Replica struct {
	Partition uint64
	Node      NodeID
	// Current is false if the partition is still moving to this node.
	Current bool
	// The fields below are what the node last reported. They are empty if it has reported nothing.
	Incarnation    string
	Applied        uint64
	Active, Leader bool
	// Archived is how far the newest snapshot that the node knows of reaches.
	Archived uint64
}

// Segment is a stretch of a log.
type Segment struct {
	// Base is the position of its first record.
	Log, Index, Base uint64
	Replication      string
	Sequencer        NodeID
	Nodes            []NodeID
	// Last is true for the segment that new records are written to.
	Last bool
}

// Configuration is a cluster's number of partitions, and its replication settings.
type Configuration struct {
	Partitions                           uint64
	PartitionReplication, LogReplication string
}
