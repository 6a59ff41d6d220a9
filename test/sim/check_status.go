package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// verdictOf puts an object's status in words, for the report of a failure.
func verdictOf(object reconciler.Object) string {
	ready := conditions.Get(object, meta.ReadyCondition)
	if ready == nil {
		return "It has no status"
	}
	return fmt.Sprintf("Its status says %s: %s", ready.Reason, ready.Message)
}

// readyVersion returns the version that status calls Ready for the present spec, or false.
func (w *world) readyVersion(d *v1beta1.RestateDeployment) (version, bool) {
	if !kube.IsReady(d) || isGoing(d) {
		return version{}, false
	}
	message := conditions.GetMessage(d, meta.ReadyCondition)
	return w.versionNamed(message[strings.LastIndex(message, " ")+1:]), true
}

// checkStatusChange judges each write that makes a RestateDeployment Ready, and notes each rejection.
func (w *world) checkStatusChange(change kubemodel.Change) {
	d, isDeployment := change.After.(*v1beta1.RestateDeployment)
	if !isDeployment || change.Actor != kubemodel.Operator {
		return
	}
	if rollout := d.Status.Rollout; rollout != nil && rollout.Phase == v1beta1.RolloutRolledBack {
		w.versionNamed(rollout.Version).noteRejected()
	}
	v, ready := w.readyVersion(d)
	if before, _ := w.readyVersion(change.Before.(*v1beta1.RestateDeployment)); !ready || before == v {
		return
	}
	if image := v.image(); image != "" && image != imageOf(d) {
		w.failf(ReadyIsTrue, "%s is Ready with %s, and the commit has %s", v, image, imageOf(d))
	}
	v.app.checkTrialPassed(v)
	if h := &v.app.history; v.image() != "" {
		h.served, h.servedBy, h.trusted[v.name] = v, v.app.home(d), true
	}
}

// routedDeployments returns the deployments of a version that get new invocations.
func (v version) routedDeployments(server *restatemodel.Server) restatemodel.Schema {
	return slices.DeleteFunc(slices.Clone(server.Schema), func(deployment restatemodel.Deployment) bool {
		return v.app.versionAt(deployment.URL) != v || len(server.Schema.Serves(deployment.ID)) == 0
	})
}

func (a *app) readyWithoutServing() string {
	d := a.active()
	if d == nil {
		return ""
	}
	v, ready := a.readyVersion(d)
	if home := a.home(d); ready && (home == nil || len(v.routedDeployments(home)) == 0) {
		return fmt.Sprintf("%s is Ready, and its Restate does not route to it", v)
	}
	return ""
}

// servingWithoutReady complains of a commit that serves, and is blamed for an older version's trouble.
func (a *app) servingWithoutReady() string {
	d := a.active()
	if d == nil || isGoing(d) || !a.canRegister(d) || !a.hasConfig() {
		return ""
	}
	latest := a.home(d).Schema.Latest(a.service)
	if latest == nil {
		return ""
	}
	v := a.versionAt(latest.URL)
	if v.app != a || v.image() != imageOf(d) || v.hindered() {
		return ""
	}
	reason := meta.Reason(conditions.GetReason(d, meta.ReadyCondition))
	if slices.Contains([]meta.Reason{meta.ChildRejected, meta.ChildConflict, meta.FailedReconcile}, reason) {
		return fmt.Sprintf("%s serves. %s", v, verdictOf(d))
	}
	return ""
}

func (a *app) staleStatus() string {
	if d := a.active(); d != nil {
		return staleStatus(d)
	}
	return ""
}

func staleStatus(object reconciler.Object) string {
	if observed := object.CommonStatus().ObservedGeneration; observed != object.GetGeneration() {
		return fmt.Sprintf("%s is at generation %d, and its status at %d", object.GetName(), object.GetGeneration(), observed)
	}
	return ""
}
