package nodes

import (
	"fmt"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// seed gives a restored cluster's empty snapshot store a snapshot of each partition. The logs may have been trimmed
// before the backup, and a node that lacks a partition could then get it nowhere.
func seed(s State) Action {
	if !s.IsRestoring || !s.HasSnapshots || s.Survey == nil {
		return Action{}
	}
	for _, leader := range s.Survey.Replicas {
		knowsSnapshot := func(r restate.Replica) bool { return r.Partition == leader.Partition && r.Archived > 0 }
		if leader.Leader && leader.Active && !slices.ContainsFunc(s.Survey.Replicas, knowsSnapshot) {
			report := result.Wait(meta.Restoring, "Writing a snapshot of partition %d to the new destination", leader.Partition)
			report.Step = fmt.Sprint("seed ", leader.Partition)
			return Action{Kind: Snapshot, Logs: []uint64{leader.Partition}, Report: report}
		}
	}
	return Action{}
}
