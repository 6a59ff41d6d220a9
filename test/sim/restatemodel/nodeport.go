package restatemodel

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// nodeTimeout stands for those of the real client.
const nodeTimeout = 3 * time.Second

// TrimCall is the name, in an engine.Call, of the request that snapshots a partition and trims its log.
const TrimCall = "SnapshotAndTrim"

var errNoQuorum = errors.New("the metadata cluster has no quorum")

// nodePort is the operator's client of one node.
type nodePort struct {
	nodes *Nodes
	link  *engine.Link
	from  kubemodel.Peer
	pod   string
}

// Dialer returns the function with which an operator at some peer reaches the nodes.
func (n *Nodes) Dialer(link *engine.Link, from kubemodel.Peer) func(string, *tls.Config) node.Client {
	return func(address string, _ *tls.Config) node.Client {
		pod, _, _ := strings.Cut(address, ".")
		return nodePort{nodes: n, link: link, from: from, pod: pod}
	}
}

func (n nodePort) call(ctx context.Context, name string, writes bool, serve func(*process) error) error {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	return n.link.Call(ctx, engine.Call{Server: n.pod, Name: name, Write: writes}, func() error {
		p := n.nodes.processes[n.pod]
		switch {
		case p == nil:
			return engine.ErrRefused
		case n.nodes.PortBlocked.IsOpen() || !n.nodes.API.Admits(p.pod, v1.NodePort, n.from):
			return engine.ErrHangs
		case writes:
			n.link.Engine.Logf("    %s: %s", n.pod, name)
		}
		return serve(p)
	})
}

// change is a call that needs a quorum.
func (n nodePort) change(ctx context.Context, name string, serve func(*Cluster) error) error {
	return n.call(ctx, name, true, func(p *process) error {
		if p.Cluster == nil || !p.Cluster.hasQuorum() {
			return errNoQuorum
		}
		return serve(p.Cluster)
	})
}

func (n nodePort) Health(ctx context.Context) (restate.Health, error) {
	health := restate.Health{Metadata: "AwaitingProvisioning"}
	err := n.call(ctx, "Health", false, func(p *process) error {
		if p.Member != nil {
			health = restate.Health{Incarnation: p.Member.incarnation(), Metadata: "Standby"}
		}
		if p.Member != nil && p.Member.Metadata == metadataMember && !p.hasOldID {
			health.Metadata = "Member"
		}
		return nil
	})
	if err != nil {
		return restate.Health{}, err
	}
	return health, nil
}

func (n nodePort) Survey(ctx context.Context) (*restate.Survey, error) {
	var survey *restate.Survey
	err := n.call(ctx, "Survey", false, func(p *process) error {
		if p.Cluster == nil || n.nodes.SurveysFail.IsOpen() {
			return errors.New("too many queries")
		}
		survey = p.Cluster.survey()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return survey, nil
}

func (n nodePort) Provision(ctx context.Context, partitions, copies int32) error {
	return n.call(ctx, "Provision", true, func(p *process) error {
		if p.Cluster == nil {
			n.nodes.OnProvision()
			n.nodes.found(p, partitions, copies)
		}
		return nil
	})
}

func (n nodePort) Replicate(ctx context.Context, copies restate.Replication) error {
	return n.change(ctx, "Replicate", func(c *Cluster) error {
		c.copies = copies
		return nil
	})
}

func (n nodePort) ExtendLog(ctx context.Context, log uint64) error {
	return n.change(ctx, "ExtendLog", func(c *Cluster) error { return c.extend(int(log)) })
}

func (n nodePort) Snapshot(ctx context.Context, partition uint64) error {
	return n.change(ctx, "Snapshot", func(c *Cluster) error {
		if !HasSnapshotStore(n.nodes.processes[n.pod].pod) {
			return errors.New("there is no snapshot store")
		}
		c.archived[partition]++
		return nil
	})
}

func (n nodePort) SnapshotAndTrim(ctx context.Context, partition uint64) error {
	return n.change(ctx, TrimCall, func(c *Cluster) error {
		if !HasSnapshotStore(n.nodes.processes[n.pod].pod) {
			return errors.New("there is no snapshot store")
		}
		c.archived[partition]++
		if !c.canTrim(partition) {
			return errors.New("trim loglet operation failed")
		}
		segments := c.logs[partition]
		c.logs[partition] = segments[len(segments)-1:]
		return nil
	})
}

func (n nodePort) RemoveMetadataMember(ctx context.Context, id restate.NodeID) error {
	return n.change(ctx, "RemoveMetadataMember", func(c *Cluster) error {
		for _, member := range c.Members {
			if member.ID == id {
				member.Metadata = standby
			}
		}
		return nil
	})
}
