package sim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// settlingTime is enough for a roll and a shrink of all nodes, with a node that is stuck for ten minutes.
const settlingTime = 45 * time.Minute

// end is how every story ends: the faults stop, good commits heal everything, the operator falls
// silent, and deleting the objects leaves nothing behind.
func (w *world) end() {
	for _, phase := range []func(){w.calmDown, w.heal, w.rest, w.deleteEverything} {
		if !w.failed() {
			phase()
		}
	}
}

// calmDown stops the faults, and leaves the commits as they are, so that each standing promise falls due.
func (w *world) calmDown() {
	// Otherwise a restore could take no time at all.
	if left := time.Until(w.restoredAt); left > 0 {
		w.wait(left)
	}
	w.engine.Logf("ENDING the faults stop")
	w.stopFaults()
	w.wait(grace + 3*time.Minute)
}

// await repeats an action, as a GitOps tool does, until nothing is left to complain of.
func (w *world) await(promise Promise, action func(), complaint func() string) {
	deadline := time.Now().Add(settlingTime)
	for !w.failed() {
		action()
		w.wait(20 * time.Second)
		text := complaint()
		if text == "" {
			return
		}
		if time.Now().After(deadline) {
			w.failf(promise, "%v after the last event, %s", settlingTime, text)
		}
	}
}

func (w *world) heal() {
	w.engine.Logf("ENDING good commits")
	w.ledger.lastEvent = time.Now()
	w.faults.refusedImages = nil
	w.cluster.heal()
	followAdvice := func() {
		w.cluster.followAdvice()
		w.deleteRefusedBackups()
	}
	w.await(Heals, followAdvice, func() string {
		if stored := w.cluster.stored(); stored == nil || !w.cluster.isReady() {
			return "the cluster is not Ready. " + w.cluster.verdict()
		}
		return w.unfinishedBackup()
	})

	w.ledger.lastEvent = time.Now()
	for _, a := range w.apps {
		a.heal()
	}
	keepGoing := func() {
		for _, a := range w.apps {
			a.commit()
			a.wakeInvocations()
		}
		w.killLostInvocations()
	}
	w.await(Heals, keepGoing, func() string { return cmp.Or(w.apps[0].notReady(), w.apps[1].notReady()) })
	w.await(WorkFinishes, keepGoing, w.unfinishedWork)
	w.await(Heals, keepGoing, func() string { return cmp.Or(w.apps[0].notDrained(), w.apps[1].notDrained()) })
	w.await(SubscribesOnce, keepGoing, w.leftSubscription)
}

func (c *clusterRepo) verdict() string {
	if stored := c.stored(); stored != nil {
		return verdictOf(stored)
	}
	return "It does not exist"
}

// heal keeps the cluster's size if that can work, so that a shrink has to run to its end.
func (c *clusterRepo) heal() {
	patches := []string{
		fmt.Sprintf("metadata: {annotations: {%s: null}}", meta.ReconcileAnnotation),
		setting("spec.compute", fmt.Sprintf("{image: %q, env: null}", goodRestate)),
		setting("spec.cluster.scaleDown", "null"),
		setting("spec.security", "{restartOnTrustedCaChange: null}"),
		setting("spec.storage.deletionPolicy", "Retain"),
	}
	if c.wanted().Spec.Cluster.Snapshots == nil {
		patches = append(patches, setting("spec.cluster.snapshots", snapshots))
	}
	c.commit(patches...)
	c.putOffSchedule()
	// The CRD refuses this once a volume is bound, and then no mistake has been made with the class.
	c.commit(setting("spec.storage.storageClassName", "null"))
	if strings.Contains(string(c.manifest), brokenConfig) {
		c.commit(setting("spec.config", `"auto-provision = false"`))
	}
	stored := c.stored()
	if stored == nil {
		return
	}
	replicas := max(*stored.Spec.Compute.Replicas, stored.Spec.Cluster.Replication, 1)
	cluster := c.nodes.Cluster()
	if cluster != nil && !c.immediateAt.IsZero() {
		// Nodes that were stopped without draining must come back.
		for _, member := range cluster.Members {
			replicas = max(replicas, kubemodel.Ordinal(member.Name)+1)
		}
	}
	c.commit(setting("spec.compute.replicas", fmt.Sprint(replicas)))
	if cluster == nil && !stored.Spec.Cluster.Provisions() {
		c.commit(setting("spec.config", "null"))
	}
}

var advisedName = regexp.MustCompile(`Set spec.clusterName to ("\w+")`)

// followAdvice gives the cluster its name back. It also overrides the refusal to go back from a much later Restate,
// which the model can survive.
func (c *clusterRepo) followAdvice() {
	c.commit()
	c.followAdviceOnLoss()
	c.followAdviceOnRestore()
	if strings.Contains(c.verdict(), "Restate 1.10.0 has written the data") {
		c.commit(setting("spec.cluster.skipVersionCheck", "true"))
	}
	if advice := advisedName.FindStringSubmatch(c.verdict()); advice != nil {
		c.commit(setting("spec.clusterName", advice[1]))
	}
}

func (a *app) heal() {
	a.traffic.Close()
	a.commit(
		fmt.Sprintf("metadata: {annotations: {%s: null}}", meta.ReconcileAnnotation),
		withImage("app:healed"),
		setting("spec", "{replicas: 1, selector: {matchExpressions: null}, rollout: {gates: null}}"),
		setting("spec.restate", "{allowBreakingChanges: true, drainDelaySeconds: 5, tunnelMode: null}"),
		setting("spec.restate", "{deletePolicy: drain, drain: null}"),
	)
	if a.history.changesInPlace {
		a.commit(setting("spec.knative.tag", "healed"))
	}
	a.healSharing()
	a.changeConfig("healed")
}

func (a *app) notReady() string {
	d := a.stored()
	switch {
	case d == nil:
		return a.name + " does not exist"
	case !kube.IsReady(d) || isGoing(d):
		return fmt.Sprintf("%s is not Ready. %s", a.name, verdictOf(d))
	}
	return ""
}

// killLostInvocations is what a person does about those that cannot finish through no fault of the operator.
func (w *world) killLostInvocations() {
	for _, server := range w.restates() {
		for _, i := range server.Unfinished() {
			if w.isLost(server, i) {
				i.Kill()
			}
		}
	}
}

func (w *world) isLost(server *restatemodel.Server, i *restatemodel.Invocation) bool {
	deployment := server.Schema.ByID(i.Pin)
	if i.Pin == "" {
		deployment = server.Schema.Latest(i.Service)
	}
	if deployment == nil || w.ledger.writtenOff[i.ID] || w.ledger.writtenOff[deployment.ID] {
		return true
	}
	v := w.versionAt(deployment.URL)
	return v.image() == throwsImage || v.hindered() || (v.app.history.changesInPlace && i.Mismatches > 0)
}

func (w *world) unfinishedWork() string {
	for _, server := range w.restates() {
		for _, i := range server.Unfinished() {
			return fmt.Sprintf("%s in %s is %s on %q, with %d journal mismatches", i.ID, server.Name, i.Status, i.Pin, i.Mismatches)
		}
	}
	return ""
}

// notDrained complains of an old version that has neither retired nor a service of its own.
func (a *app) notDrained() string {
	d := a.stored()
	lasting := []meta.Reason{meta.HeldByHistory, meta.HeldByBackup, meta.HeldByDroppedRoutes}
	if slices.ContainsFunc(d.Status.Versions, func(v v1beta1.VersionStatus) bool { return v.HeldBy == meta.HeldByDroppedRoutes }) {
		// In a former Restate, another version may be what keeps the calls from that one.
		lasting = append(lasting, meta.HeldByOlderVersions)
	}
	for _, listed := range d.Status.Versions {
		isCurrent := listed.DeploymentID == d.Status.DeploymentID
		if !isCurrent && !slices.Contains(lasting, listed.HeldBy) {
			return fmt.Sprintf("%s is %s, held by %q. %s", listed.Name, listed.State, listed.HeldBy, listed.Message)
		}
	}
	return a.notReady()
}

// rest checks that nothing is left to do. A write after a restart would show that an event was missed.
func (w *world) rest() {
	w.wait(90 * time.Second)
	w.engine.Logf("ENDING silence")
	w.ledger.silent = true
	w.wait(2 * time.Minute)

	// A new process cannot know whether Restate was restored while none ran, so it scans once.
	w.ledger.scansAllowed = true
	w.crash(w.operator, restartDelay)
	w.wait(time.Minute)
	w.ledger.scansAllowed = false
	w.wait(time.Minute)
	w.ledger.silent = false
}

func (w *world) deleteEverything() {
	w.engine.Logf("ENDING deletion")
	w.ledger.lastEvent = time.Now()
	for _, a := range w.apps {
		if w.engine.Chance(0.5, "background deletion of "+a.name) {
			a.commit(setting("spec.restate.deletePolicy", "background"))
		}
		if d := a.stored(); d != nil {
			w.api.Delete(kubemodel.User, d, "")
		}
	}
	// The deletion itself writes off each version that it removes.
	givenUp := maps.Clone(w.ledger.writtenOff)
	w.await(NoLeaks, func() {}, func() string { return w.leftovers(givenUp) })
	w.cluster.delete()
	w.deleteBackups()
	w.await(NoLeaks, func() {}, func() string {
		for _, object := range w.api.All(clusterName) {
			if kind := kindOf(object); kind != "PersistentVolumeClaim" && kind != "VolumeSnapshot" {
				return nameOf(object) + " is still there"
			}
		}
		return ""
	})
}

func (w *world) leftovers(givenUp map[string]bool) string {
	for _, a := range w.apps {
		if d := a.stored(); d != nil {
			return fmt.Sprintf("%s is still there. %s", a.name, verdictOf(d))
		}
		for _, object := range w.api.All(a.namespace) {
			if _, isRecord := object.(*v1alpha1.RestateVersion); isRecord || object.GetName() != configName {
				return nameOf(object) + " is still there"
			}
		}
	}
	for _, server := range w.restates() {
		for _, deployment := range server.Schema {
			if !givenUp[deployment.ID] {
				return fmt.Sprintf("%s is still registered with %s", deployment.URL, server.Name)
			}
		}
	}
	return w.leftSubscription()
}
