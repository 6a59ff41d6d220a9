package cluster

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
)

// memory is what one reconcile of a cluster leaves for the next.
type memory struct {
	generation    int64
	progress      string
	progressSince time.Time
	// milestones are the furthest that the nodes have got during the present wait.
	milestones  nodes.Milestones
	canaryRetry decide.CanaryRetry
	// sentAttributes is replaced and never changed, because an observation shares it.
	sentAttributes map[types.UID]string
}

// startGeneration drops what holds for one spec only, if the spec has changed.
func (m *memory) startGeneration(generation int64) {
	if m.generation != generation {
		m.generation, m.milestones, m.sentAttributes = generation, nil, nil
	}
}

// reach notes how far the nodes are, and reports whether that is further than before. The first note is not, or a
// restart of the operator would end a stall.
func (m *memory) reach(reached nodes.Milestones) bool {
	if m.milestones == nil {
		m.milestones = reached
		return false
	}
	return m.milestones.Raise(reached)
}

func (m *memory) noteAttributes(sent decide.NoteAttributes) {
	m.sentAttributes = maps.Collect(maps.All(m.sentAttributes))
	m.sentAttributes[sent.Claim] = sent.Class
}

// steadyFor notes the nodes' progress, and returns how long that has been the same.
func (m *memory) steadyFor(progress string, now time.Time) time.Duration {
	if m.progress != progress {
		m.progress, m.progressSince = progress, now
	}
	return now.Sub(m.progressSince)
}
