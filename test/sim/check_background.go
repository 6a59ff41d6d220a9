package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// backgroundDeletion is what the checks remember of the deletions with deletePolicy: background that
// nothing has taken back.
type backgroundDeletion struct {
	isAskedFor bool
	// mayForce is true if one of them, or a person since, has allowed it to give up invocations.
	mayForce bool
}

// noteBackgroundDeletion follows what the RestateDeployment asks for, and not what the operator makes of it.
func (w *world) noteBackgroundDeletion(change kubemodel.Change) {
	d, isDeployment := change.After.(*v1beta1.RestateDeployment)
	if !isDeployment {
		return
	}
	a := w.versionNamed(d.Name + "-").app
	background := &a.history.background
	switch {
	case isGoing(d) && d.Spec.Restate.DeletePolicy == v1beta1.DeleteBackground:
		background.isAskedFor, background.mayForce = true, background.mayForce || allowsForcing(d)
	case !isGoing(d) && kube.IsReady(d) && len(a.markedRecords()) == 0:
		*background = backgroundDeletion{}
	}
}

func (a *app) records() []*v1alpha1.RestateVersion {
	return kubemodel.List[v1alpha1.RestateVersion](a.api, a.namespace)
}

func (a *app) markedRecords() []*v1alpha1.RestateVersion {
	return slices.DeleteFunc(a.records(), func(record *v1alpha1.RestateVersion) bool { return record.Spec.Deletion == nil })
}

// drainsInBackground reports whether the RestateDeployment is gone, and has marked all that it has left.
func (a *app) drainsInBackground() bool {
	marked := a.markedRecords()
	if a.stored() != nil || len(marked) == 0 || len(marked) < len(a.records()) || a.namespaceIsGoing(a.namespace) {
		return false
	}
	for _, object := range a.api.All(a.namespace) {
		isWorkload := kindOf(object) == "ReplicaSet" || kindOf(object) == "Configuration"
		if isWorkload && a.versionNamed(object.GetName()).record() == nil {
			return false
		}
	}
	return true
}

// setBackgroundPolicy is what the manual tells a person to do, to one record.
func (a *app) setBackgroundPolicy(policy v1beta1.DeletePolicy) {
	marked := a.markedRecords()
	if len(marked) == 0 {
		return
	}
	a.history.background.mayForce = a.history.background.mayForce || policy != v1beta1.DeleteOrphan
	// An admission policy may refuse it.
	_ = kubemodel.Update(a.api, marked[0], func(record *v1alpha1.RestateVersion) { record.Spec.Deletion.DeletePolicy = policy })
}

// checkMayDrain judges an action on a version whose RestateDeployment is gone.
func (a *app) checkMayDrain(action string) {
	if a.stored() == nil && !a.history.background.isAskedFor && !a.ledger.restoring {
		a.failf(KeepsWhatIsNeeded, "%s, although no deletion has left it to drain", action)
	}
}

// endlessBackgroundDrain complains of one that nothing holds.
func (a *app) endlessBackgroundDrain() string {
	if !a.drainsInBackground() || len(a.faults.refusedImages) > 0 || a.apps[0].traffic.IsOpen() || a.apps[1].traffic.IsOpen() {
		return ""
	}
	for _, server := range a.restates() {
		if !a.answers(server) || len(server.Unfinished()) > 0 {
			return ""
		}
	}
	if other := a.apps[0].stored(); a.ledger.sharing.isUsed && (other != nil || a.apps[1].stored() != nil) {
		// It may serve until that one has taken a service over.
		return ""
	}
	var states []string
	for _, record := range a.records() {
		usesCluster := slices.ContainsFunc(record.Spec.Registrations, func(entry v1alpha1.Registration) bool {
			return entry.Endpoint.Cluster != "" || entry.Endpoint.Service != nil
		})
		if record.Spec.Deletion.DrainDelay() > time.Minute || (usesCluster && !a.cluster.isReady()) {
			return ""
		}
		states = append(states, fmt.Sprintf("%s is %s, with %+v", record.Name, record.Status.State, record.Status.Deletion))
	}
	return "the background deletion does not end: " + strings.Join(states, ", ")
}
