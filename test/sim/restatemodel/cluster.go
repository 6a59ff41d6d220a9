package restatemodel

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// These times are about those of a real cluster that is nearly idle.
const (
	aliveAfter    = 4 * time.Second
	caughtUpAfter = 8 * time.Second
	// A dead node keeps its partitions for this long.
	replacedAfter = time.Minute
)

// The states of a node's roles.
const (
	readWrite      = "read-write"
	readOnly       = "read-only"
	dataLoss       = "data-loss"
	active         = "active"
	metadataMember = "member"
	standby        = "standby"
)

// Member is a node of a cluster.
type Member struct {
	ID                        restate.NodeID
	Name, Version, Zone       string
	Storage, Worker, Metadata string
	JoinedAt                  time.Time
	// Running is true while its process runs, and Since is when that last changed.
	Running bool
	Since   time.Time
	// WipedAt is when its volume was emptied or deleted. Restate learns of that only when the node starts.
	WipedAt time.Time

	generation int
}

func (m *Member) incarnation() string { return fmt.Sprintf("%s:%d", m.ID, m.generation) }

func (m *Member) runsFor(duration time.Duration) bool {
	return m.Running && time.Since(m.Since) >= duration
}

// CaughtUp reports whether the cluster can rely on a node.
func (m *Member) CaughtUp() bool { return m.runsFor(caughtUpAfter) }

type replica struct {
	node    *Member
	addedAt time.Time
}

func (r replica) current() bool { return time.Since(r.addedAt) >= caughtUpAfter }

func (r replica) active() bool { return r.current() && r.node.CaughtUp() }

type segment struct {
	index  uint64
	copies restate.Replication
	nodes  []*Member
}

// Cluster is a provisioned cluster: a Server with the nodes that hold its data.
type Cluster struct {
	*Server
	Members []*Member
	// DownAt is when it was last seen not to serve.
	DownAt time.Time

	copies restate.Replication
	// archived, replicas and logs are by partition. archived counts the snapshots in the store.
	archived []uint64
	replicas [][]replica
	logs     [][]segment
	lastID   restate.NodeID
}

func newCluster(server *Server, partitions int32, copies restate.Replication) *Cluster {
	c := &Cluster{
		Server: server, copies: copies, replicas: make([][]replica, partitions), logs: make([][]segment, partitions),
		archived: make([]uint64, partitions),
	}
	server.cluster = c
	return c
}

// Member returns the node of a name, or nil.
func (c *Cluster) Member(name string) *Member {
	if at := slices.IndexFunc(c.Members, func(m *Member) bool { return m.Name == name }); at >= 0 {
		return c.Members[at]
	}
	return nil
}

func (c *Cluster) join(name string) *Member {
	c.lastID++
	member := &Member{
		ID: c.lastID, Name: name, Storage: readWrite, Worker: active, Metadata: metadataMember, JoinedAt: time.Now(),
	}
	c.Members = append(c.Members, member)
	return member
}

func (c *Cluster) membersWhere(holds func(*Member) bool) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !holds(m) })
}

func (c *Cluster) hasQuorum() bool {
	return c.HasQuorumOf(func(m *Member) bool { return m.Running })
}

// HasQuorumOf reports whether most members of the metadata cluster count.
func (c *Cluster) HasQuorumOf(counts func(*Member) bool) bool {
	voters, counted := 0, 0
	for _, member := range c.Members {
		if member.Metadata != metadataMember {
			continue
		}
		voters++
		if counts(member) {
			counted++
		}
	}
	return 2*counted > voters
}

// Serves reports whether there is a quorum, and a leader for each partition.
func (c *Cluster) Serves() bool {
	leaderless := func(replicas []replica) bool { return !slices.ContainsFunc(replicas, replica.active) }
	return c.hasQuorum() && !slices.ContainsFunc(c.replicas, leaderless)
}

// Holds says what the cluster would lose with a node, or gives "".
func (c *Cluster) Holds(m *Member) string {
	if data := c.HoldsData(m); data != "" || m.Metadata != metadataMember {
		return data
	}
	return "a vote in the metadata cluster"
}

// HoldsData is Holds without the vote.
func (c *Cluster) HoldsData(m *Member) string {
	for partition := range c.logs {
		if slices.ContainsFunc(c.logs[partition], func(s segment) bool { return slices.Contains(s.nodes, m) }) {
			return "log records"
		}
		if slices.ContainsFunc(c.replicas[partition], func(r replica) bool { return r.node == m }) {
			return "a partition"
		}
	}
	return ""
}

// IsCatchingUp reports whether a node has started, and its copies of partitions do not serve yet.
func (c *Cluster) IsCatchingUp(m *Member) bool {
	isItsOwn := func(r replica) bool { return r.node == m }
	return m.Running && !m.CaughtUp() && slices.ContainsFunc(slices.Concat(c.replicas...), isItsOwn)
}

// schedule is what Restate does by itself: it places partitions, and lets logs grow onto new nodes.
func (c *Cluster) schedule() {
	if !c.Serves() {
		c.DownAt = time.Now()
	}
	if !c.hasQuorum() || c.HasLostRecords() {
		return
	}
	workers := c.membersWhere(func(m *Member) bool {
		return m.Worker == active && (m.Running || time.Since(m.Since) < replacedAfter)
	})
	writable := c.membersWhere(func(m *Member) bool { return m.Storage == readWrite && m.Running })
	if len(workers) == 0 {
		return
	}
	for partition := range c.replicas {
		c.place(partition, workers)
		if log := c.logs[partition]; len(log) == 0 || len(log[len(log)-1].nodes) < len(writable) {
			_ = c.extend(partition) // It waits for enough nodes.
		}
	}
}

// place adds the copies that a partition lacks, and drops the others once those have caught up.
func (c *Cluster) place(partition int, workers []*Member) {
	wanted := c.choose(partition, workers)
	replicas, complete := c.replicas[partition], true
	for _, node := range wanted {
		at := slices.IndexFunc(replicas, func(r replica) bool { return r.node == node })
		if at < 0 {
			replicas = append(replicas, replica{node: node, addedAt: time.Now()})
		}
		complete = complete && at >= 0 && replicas[at].active()
	}
	if complete {
		replicas = slices.DeleteFunc(replicas, func(r replica) bool { return !slices.Contains(wanted, r.node) })
	}
	c.replicas[partition] = replicas
}

// extend starts a log's next segment on the nodes that can be written to.
func (c *Cluster) extend(log int) error {
	next := segment{copies: c.copies}
	next.nodes = c.membersWhere(func(m *Member) bool { return m.Storage == readWrite && m.Running })
	if len(next.nodes) < int(c.copies.Nodes) || countZones(next.nodes) < c.copies.Zones || c.HasLostRecords() {
		return errors.New("there are too few writable nodes, or the log cannot be sealed")
	}
	if segments := c.logs[log]; len(segments) > 0 {
		next.index = segments[len(segments)-1].index + 1
	}
	c.logs[log] = append(c.logs[log], next)
	return nil
}

func (c *Cluster) survey() *restate.Survey {
	survey := &restate.Survey{}
	survey.Partitions = uint64(len(c.logs))
	survey.PartitionReplication = c.copies.String()
	survey.LogReplication = c.copies.String()
	for _, m := range c.Members {
		member := restate.Member{
			ID: m.ID, Name: m.Name, Host: m.Name, Incarnation: m.incarnation(), State: "dead", Version: m.Version,
			Storage: m.Storage, Worker: m.Worker, Metadata: m.Metadata, Zone: m.Zone,
		}
		if m.runsFor(aliveAfter) {
			member.State = "alive"
		}
		survey.Members = append(survey.Members, member)
	}
	for partition, replicas := range c.replicas {
		leader := slices.IndexFunc(replicas, replica.active)
		for i, r := range replicas {
			survey.Replicas = append(survey.Replicas, restate.Replica{
				Partition: uint64(partition), Node: r.node.ID, Current: r.current(), Incarnation: r.node.incarnation(),
				Active: r.active(), Leader: i == leader && c.hasQuorum(), Archived: c.archived[partition],
			})
		}
	}
	for log, segments := range c.logs {
		for i, s := range segments {
			listed := restate.Segment{
				Log: uint64(log), Index: s.index, Replication: s.copies.String(),
				Sequencer: s.nodes[0].ID, Last: i == len(segments)-1,
			}
			for _, node := range s.nodes {
				listed.Nodes = append(listed.Nodes, node.ID)
			}
			survey.Segments = append(survey.Segments, listed)
		}
	}
	return survey
}
