package sim

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// lossEvents take disks from the nodes, and ask for replacements.
func lossEvents() []eventKind {
	onNode := func(weight int, text string, do func(*clusterRepo, int32)) eventKind {
		return onCluster(weight, func(d *dice) (string, func(*clusterRepo)) {
			ordinal := d.Int32N(4)
			return fmt.Sprintf("restate-%d %s", ordinal, text), func(c *clusterRepo) { do(c, ordinal) }
		})
	}
	// Most second losses would end the cluster, and leave the rest of the story with nothing to test.
	ifSurvivable := func(lose func(*clusterRepo, int32)) func(*clusterRepo, int32) {
		return func(c *clusterRepo, ordinal int32) {
			if cluster := c.nodes.Cluster(); cluster != nil && cluster.CanLoseAny() {
				lose(c, ordinal)
			}
		}
	}
	return []eventKind{
		always(onNode(3, "has its disk wiped, if the cluster can survive that", ifSurvivable((*clusterRepo).wipe))),
		always(onNode(2, "loses its claim, if the cluster can survive that", ifSurvivable((*clusterRepo).deleteClaim))),
		always(onNode(2, "is to be replaced", (*clusterRepo).askToReplace)),
		onNode(1, "has its disk wiped", (*clusterRepo).wipe),
		always(onCluster(1, func(*dice) (string, func(*clusterRepo)) {
			return "no node is to be replaced any more", (*clusterRepo).cancelReplacements
		})),
		onCluster(1, func(d *dice) (string, func(*clusterRepo)) {
			text, patch := option{"spec.cluster.nodeReplacement", []string{"Manual", "null"}}.draw(d)
			return "commit " + text, func(c *clusterRepo) { c.commit(patch) }
		}),
	}
}

func (c *clusterRepo) claim(ordinal int32) *corev1.PersistentVolumeClaim {
	return kubemodel.Get[corev1.PersistentVolumeClaim](c.api, clusterName, build.ClaimName(ordinal))
}

func (c *clusterRepo) wipe(ordinal int32) {
	if claim := c.claim(ordinal); claim != nil {
		c.nodes.Wipe(claim.UID)
	}
}

// deleteClaim also deletes the pod, which would keep the claim from going.
func (c *clusterRepo) deleteClaim(ordinal int32) {
	// A retired claim is the only record that its member has yet to be removed, as docs/testing.md says.
	if claim := c.claim(ordinal); claim != nil && claim.Annotations[meta.MembershipAnnotation] != string(nodes.Retired) {
		c.nodes.Wipe(claim.UID)
		c.api.Delete(kubemodel.User, claim, "")
		c.deletePod(ordinal)
	}
}

func (c *clusterRepo) deletePod(ordinal int32) {
	if pod := kubemodel.Get[corev1.Pod](c.api, clusterName, fmt.Sprint("restate-", ordinal)); pod != nil {
		c.api.Delete(kubemodel.User, pod, "")
	}
}

func (c *clusterRepo) askToReplace(ordinal int32) {
	if claim := c.claim(ordinal); claim != nil {
		c.setReplaceRequest(claim, string(claim.UID))
	}
}

func (c *clusterRepo) cancelReplacements() {
	for _, claim := range kubemodel.List[corev1.PersistentVolumeClaim](c.api, clusterName) {
		c.setReplaceRequest(claim, "")
	}
}

func (c *clusterRepo) setReplaceRequest(claim *corev1.PersistentVolumeClaim, value string) {
	// It fails only for a claim that is gone.
	_ = kubemodel.Update(c.api, claim, func(claim *corev1.PersistentVolumeClaim) {
		kube.SetAnnotation(claim, meta.ReplaceAnnotation, value)
	})
}

func isToReplace(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.Annotations[meta.ReplaceAnnotation] == string(claim.UID)
}
