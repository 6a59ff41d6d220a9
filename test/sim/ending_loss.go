package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// mostNodes keeps advice that does not help from growing the cluster without end.
const mostNodes = 6

var advisedReplacement = regexp.MustCompile(`run kubectl restate replace-node \S+ (restate-\d+)( --cancel)?`)

// followAdviceOnLoss takes the way out that status gives for a lost disk. It gives the data up only if the model
// agrees that nothing else helps, so a wrong verdict keeps the story from healing.
func (c *clusterRepo) followAdviceOnLoss() {
	stored, set, cluster := c.stored(), c.statefulSet(), c.nodes.Cluster()
	if stored == nil || isGoing(stored) || set == nil || stored.Status.ObservedGeneration != stored.Generation {
		return
	}
	reason := meta.Reason(conditions.GetReason(stored, meta.StalledCondition))
	message := conditions.GetMessage(stored, meta.StalledCondition)
	switch {
	case cluster == nil:
		if reason == meta.DataLost {
			c.startAfresh()
		}
	case cluster.HasLostQuorum():
		if reason == meta.QuorumLost {
			c.startAfresh()
		}
	case cluster.HasLostRecords() && strings.Contains(message, "restore the cluster from a RestateBackup"):
		c.startAfresh()
	case reason == meta.ReplacementRefused:
		c.removeObstacle(message, *set.Spec.Replicas)
	case slices.ContainsFunc(cluster.Members, (*restatemodel.Member).IsWiped):
		c.restartForSnapshotStore()
	}
}

func (c *clusterRepo) removeObstacle(message string, replicas int32) {
	switch advice := advisedReplacement.FindStringSubmatch(message); {
	case strings.Contains(message, "Set spec.cluster.autoProvision"):
		c.commit("spec: " + provisionings[1])
	case strings.Contains(message, "Revert spec.compute.replicas"):
		c.commit(setting("spec.compute.replicas", fmt.Sprint(replicas)))
	case advice != nil && advice[2] == "":
		c.askToReplace(kubemodel.Ordinal(advice[1]))
	case advice != nil:
		c.cancelReplacements()
	case strings.Contains(message, "Raise spec.compute.replicas") && replicas < mostNodes && !recently(c.changedAt):
		c.commit(setting("spec.compute.replicas", fmt.Sprint(replicas+1)))
	}
}

// restartForSnapshotStore deletes one pod that lacks the store, as the refusal of a replacement has advised.
func (c *clusterRepo) restartForSnapshotStore() {
	cluster := c.nodes.Cluster()
	if slices.ContainsFunc(cluster.Members, func(m *restatemodel.Member) bool { return !m.IsWiped() && !m.CaughtUp() }) {
		return
	}
	lacksStore := func(pod *corev1.Pod) bool { return !restatemodel.HasSnapshotStore(pod) }
	outdated := c.outdatedPods()
	if at := slices.IndexFunc(outdated, lacksStore); at >= 0 {
		c.api.Delete(kubemodel.User, outdated[at], "")
	}
}

// startAfresh gives up the volumes. The next commit makes the cluster anew, from a backup if there is one.
func (c *clusterRepo) startAfresh() {
	c.engine.Logf("ENDING the data is given up")
	if from := c.newestBackup(); from != nil {
		c.restoreFrom(from)
		return
	}
	c.deleteWithData()
	c.manifest = c.manifest.merged(setting("spec.restore", "null"))
}
