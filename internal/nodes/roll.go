package nodes

import (
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

const (
	// Settle is how long the cluster must stay whole before a node goes. Nodes report every 1.5 s.
	Settle = 3 * time.Second
	// stuckAfter is how long a node may get nowhere before the new template is taken for its repair.
	// Fetching a large snapshot shows no progress.
	stuckAfter = 10 * time.Minute
	// outageAfter replaces it while no partition serves, since there is then nothing to protect.
	outageAfter = 30 * time.Second
)

// Roll returns the pod to restart now, if any, and what status says. steady is how long Progress has stayed the same.
func (c Cluster) Roll(steady time.Duration) (restart string, report outcome.Outcome) {
	outdated := slices.DeleteFunc(slices.Clone(c.Pods), func(p Pod) bool { return !p.Outdated })
	slices.Reverse(outdated)
	progress := func(format string, args ...any) outcome.Outcome {
		return outcome.Wait(meta.NodesRolling, "%d of %d nodes are up to date. "+format, append([]any{len(c.Pods) - len(outdated), len(c.Pods)}, args...)...)
	}
	awaited := c.Awaited("")
	switch {
	case awaited == "" && len(outdated) == 0:
		return "", outcome.Outcome{}
	case awaited == "" && steady >= Settle:
		return outdated[0].Name, progress("Restarting %s", outdated[0].Name)
	case awaited == "":
		return "", progress("%s is next", outdated[0].Name)
	}
	// A template that does not start must not spread.
	if at := slices.IndexFunc(c.Pods, func(p Pod) bool { return !p.Outdated && p.Broken != "" }); at >= 0 {
		failed := progress("The roll stops at %s, which %s. Correct the spec, or revert it", c.Pods[at].Name, c.Trouble(c.Pods[at]))
		failed.Class, failed.Reason = outcome.Stalled, meta.RollStopped
		return "", failed
	}
	if p := c.needsRepair(outdated, steady); p != nil {
		return p.Name, progress("Restarting %s, which %s", p.Name, c.Trouble(*p))
	}
	return "", progress("Waiting for %s", awaited)
}

// needsRepair finds an outdated node that is itself what the roll waits for, and will not get better by waiting.
func (c Cluster) needsRepair(outdated []Pod, steady time.Duration) *Pod {
	patience := stuckAfter
	if c.Partitions().Available == 0 {
		patience = outageAfter
	}
	for _, p := range outdated {
		// It serves nothing, so restarting it costs nothing.
		if p.Broken != "" || !p.Running {
			return &p
		}
	}
	troubled := slices.ContainsFunc(c.Pods, func(p Pod) bool { return c.Trouble(p) != "" })
	for _, p := range outdated {
		if steady >= patience && (c.Trouble(p) != "" || !troubled) {
			return &p
		}
	}
	return nil
}
