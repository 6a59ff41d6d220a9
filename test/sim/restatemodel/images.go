package restatemodel

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Image is a snapshot of one volume. It has no cluster if the volume was empty.
type Image struct {
	// Starts counts the starts of nodes before the cut. If two images agree on it, no node started between them.
	Starts int
	// cluster never changes, and member is the index of the volume's node in it.
	cluster *Cluster
	member  int
}

// Schema returns the deployments that a restore would bring back.
func (i Image) Schema() Schema {
	if i.cluster == nil {
		return nil
	}
	return i.cluster.Schema
}

// Cut takes a snapshot of a claim's volume.
func (n *Nodes) Cut(volume types.UID) Image {
	image := Image{Starts: n.starts}
	if disk, written := n.Disks[volume]; written && slices.Contains(disk.Cluster.Members, disk.Member) {
		image.cluster, image.member = disk.Cluster.copy(), slices.Index(disk.Cluster.Members, disk.Member)
	}
	return image
}

// Fill puts an image on a claim's volume. The first one of a restore brings the cluster back, and its other members
// count as wiped until they have theirs.
func (n *Nodes) Fill(volume types.UID, image Image) {
	if image.cluster == nil {
		return
	}
	cluster := n.Cluster()
	if cluster == nil {
		cluster = image.cluster.copy()
		for _, member := range cluster.Members {
			member.WipedAt = time.Now()
		}
	}
	member := cluster.Member(image.cluster.Members[image.member].Name)
	member.WipedAt = time.Time{}
	n.Disks[volume] = Disk{Cluster: cluster, Member: member}
}

// copy returns a cluster that shares nothing with this one, whose nodes are stopped, and whose snapshot store is empty.
func (c *Cluster) copy() *Cluster {
	server := &Server{Name: c.Name, Engine: c.Engine, World: c.World}
	server.Restore(c.Data)
	copied := newCluster(server, int32(len(c.logs)), c.copies)
	copied.lastID = c.lastID
	for _, member := range c.Members {
		stopped := *member
		stopped.Running, stopped.Since = false, time.Now()
		copied.Members = append(copied.Members, &stopped)
	}
	for partition := range c.logs {
		for _, r := range c.replicas[partition] {
			r.node = copied.Member(r.node.Name)
			copied.replicas[partition] = append(copied.replicas[partition], r)
		}
		for _, s := range c.logs[partition] {
			s.nodes = slices.Clone(s.nodes)
			for i, node := range s.nodes {
				s.nodes[i] = copied.Member(node.Name)
			}
			copied.logs[partition] = append(copied.logs[partition], s)
		}
	}
	return copied
}

// IsArchived reports whether the snapshot store has a snapshot of each partition.
func (c *Cluster) IsArchived() bool { return !slices.Contains(c.archived, 0) }
