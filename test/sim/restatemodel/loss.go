package restatemodel

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The kubelet waits this long before it starts a container again, and twice as long each further time.
const (
	firstBackOff   = 10 * time.Second
	longestBackOff = 5 * time.Minute
)

// crashLoop is the back-off of a pod whose node exits because it has lost its data.
type crashLoop struct {
	backOff time.Duration
	startAt time.Time
}

// Wipe empties the volume of a claim, and kills the node that runs on it.
func (n *Nodes) Wipe(volume types.UID) {
	disk, written := n.Disks[volume]
	if !written {
		return
	}
	delete(n.Disks, volume)
	delete(n.hasOldID, volume)
	disk.Member.WipedAt = time.Now()
	if p := n.processes[disk.Member.Name]; p != nil && p.volume == volume {
		n.stop(disk.Member.Name)
	}
}

// startWithoutData is what a member does on an empty volume: it tells the others, and exits.
func (n *Nodes) startWithoutData(p *process, member *Member) {
	member.generation++
	n.hasOldID[p.volume] = true
	member.Storage, member.Metadata = dataLoss, metadataMember
	backOff := min(max(2*n.crashLoops[p.pod.UID].backOff, firstBackOff), longestBackOff)
	n.crashLoops[p.pod.UID] = crashLoop{backOff: backOff, startAt: time.Now().Add(backOff)}
	n.API.Engine.Logf("    node %s starts without its data as %s, and exits", member.Name, member.incarnation())
	n.API.SyncIn(backOff)
}

// provisioning is the storage state in which a member may start on an empty volume.
const provisioning = "provisioning"

// revive starts a member on an empty volume, under its old id.
func (n *Nodes) revive(p *process, disk Disk) {
	delete(n.hasOldID, p.volume)
	disk.Member.Storage, disk.Member.Metadata, disk.Member.WipedAt = readWrite, metadataMember, time.Time{}
	n.start(p, disk)
}

// canTrim reports whether as many nodes of each of a log's segments run as it keeps copies.
func (c *Cluster) canTrim(log uint64) bool {
	return !slices.ContainsFunc(c.logs[log], func(s segment) bool {
		running := slices.DeleteFunc(slices.Clone(s.nodes), func(m *Member) bool { return !m.Running })
		return len(running) < int(s.copies.Nodes)
	})
}

// IsWiped reports whether the volume that a member had is gone or empty.
func (m *Member) IsWiped() bool { return !m.WipedAt.IsZero() }

// HasReportedLoss reports whether a member has told the others that its data is gone.
func (m *Member) HasReportedLoss() bool { return m.Storage == dataLoss }

// IsDraining reports whether a member has been told to give up some of its work.
func (m *Member) IsDraining() bool { return m.Storage == readOnly || m.Worker != active }

// HasLostQuorum reports whether too few voters have their volumes for there ever to be a quorum again.
func (c *Cluster) HasLostQuorum() bool {
	return !c.HasQuorumOf(func(m *Member) bool { return !m.IsWiped() })
}

// HasLostRecords reports whether all copies of some record may be gone, and no partition has applied it.
func (c *Cluster) HasLostRecords() bool {
	if !slices.ContainsFunc(c.Members, (*Member).IsWiped) {
		return false
	}
	for partition, segments := range c.logs {
		isApplied := slices.ContainsFunc(c.replicas[partition], func(r replica) bool { return r.current() && !r.node.IsWiped() })
		for i, s := range segments {
			wiped := slices.DeleteFunc(slices.Clone(s.nodes), func(m *Member) bool { return !m.IsWiped() })
			if len(wiped) >= int(s.copies.Nodes) && (i == len(segments)-1 || !isApplied) {
				return true
			}
		}
	}
	return false
}

// CanLoseAny reports whether the cluster would keep its quorum and its records without any one volume.
func (c *Cluster) CanLoseAny() bool {
	isSingle := func(s segment) bool { return s.copies.Nodes < 2 }
	return len(c.membersWhere(func(m *Member) bool { return m.Metadata == metadataMember })) > 2 &&
		!slices.ContainsFunc(c.Members, (*Member).IsWiped) && !slices.ContainsFunc(slices.Concat(c.logs...), isSingle)
}
