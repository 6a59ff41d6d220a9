package decide

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// conflictRecheck is needed because someone else's object is not watched.
const conflictRecheck = time.Minute

var guid = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// AzureObjects are what an Azure identity needs beside the cluster's own children.
type AzureObjects struct {
	// Named are the objects that have the names of the identity's children, whoever owns them.
	Named []kube.Object
	// Exported is the ConfigMap into which Azure Service Operator writes the identity's ids, or nil.
	Exported *corev1.ConfigMap
}

func (o Observed) wantsAzureIdentity() bool {
	return o.Cluster.Spec.Security.AzureWorkloadIdentity && o.Settings.Azure.Enabled()
}

// ensureAzureIdentity holds the ServiceAccount and the pods back until Azure has made the identity, and given its id.
func ensureAzureIdentity(seen Observed) step {
	builder := seen.Builder()
	children := builder.AzureChildren()
	if !seen.wantsAzureIdentity() {
		var removal action.List
		for _, child := range slices.Backward(children) {
			removal = append(removal, deleteIfOwned(seen, child)...)
		}
		return do(append(removal, deleteIfOwned(seen, builder.AzureCanary())...)...)
	}

	all := blocked(checkAzureCanBeManaged(seen))
	for _, child := range children {
		all = all.then(func() step { return ensureOptional(seen, child, true) })
	}
	return all.then(func() step {
		if seen.clientIDInUse() != "" {
			// The pods have their identity. While Azure is slow or away, commits to the cluster must still take effect.
			// The condition AzureIdentityReady says what is wrong meanwhile.
			return step{}
		}
		return blocked(seen.awaitAzure(builder))
	})
}

func checkAzureCanBeManaged(seen Observed) result.Result {
	for _, kind := range build.AzureKinds {
		if problem := result.AsProblem(seen.Unavailable[kind]); problem != nil && problem.Reason == meta.APINotInstalled {
			return result.Wait(meta.AzureIdentityCRDNotFound,
				"The API %s is not installed. Install Azure Service Operator, with %s/* in its crdPattern",
				kind.GroupKind(), kind.Group).RequeueAfter(problem.Recheck)
		}
	}
	ours := seen.Builder().ServiceAccount()
	for _, live := range seen.Azure.Named {
		if !kube.Ours(live, ours) {
			return result.Stall(meta.AzureIdentityConflict,
				"%s belongs to someone else, and is left alone. Delete it, or remove spec.security.azureWorkloadIdentity",
				kube.Describe(live)).RequeueAfter(conflictRecheck)
		}
	}
	return result.Result{}
}

// awaitAzure blocks until all three children are ready, and the identity has exported its client id.
func (o Observed) awaitAzure(builder build.Builder) result.Result {
	children := builder.AzureChildren()
	for _, child := range children {
		live := o.live(child)
		switch ready := conditionOf(live, meta.ReadyCondition); {
		case live != nil && live.GetDeletionTimestamp() != nil:
			return result.Wait(meta.AzureIdentityNotReady, "%s is being deleted, and is then made again", kube.Describe(child))
		case ready.severity == "Error":
			return result.Stall(meta.AzureIdentityNotReady,
				"Azure refuses %s: %s. Correct the operator's --azure-wi flags, or the rights of Azure Service Operator",
				kube.Describe(child), ready.message)
		case !ready.holds:
			return result.Wait(meta.AzureIdentityNotReady,
				"%s is not ready: %s. If that lasts, read the log of Azure Service Operator, and check its permissions",
				kube.Describe(child), cmp.Or(ready.message, ready.reason, "it has no status yet"))
		}
	}

	// Anyone can make a ConfigMap of that name, and must not choose the pods' identity by it.
	exported, identity := cmp.Or(o.Azure.Exported, &corev1.ConfigMap{}), o.live(children[0])
	isIdentity := func(owner metav1.OwnerReference) bool { return owner.UID == identity.GetUID() }
	isItsOwn := slices.ContainsFunc(exported.OwnerReferences, isIdentity)
	if !isItsOwn || !guid.MatchString(exported.Data[build.AzureClientIDKey]) {
		return result.Wait(meta.AzureIdentityNotReady,
			"%s has not written its client id to ConfigMap %s. If that lasts, delete any ConfigMap of that name",
			kube.Describe(identity), build.AzureConfigMap)
	}
	return result.Result{}
}

// reportAzure sets the condition AzureIdentityReady, or removes it from a cluster without such an identity.
func reportAzure(draft *v1.RestateCluster, seen Observed) {
	if !seen.wantsAzureIdentity() {
		conditions.Delete(draft, meta.AzureIdentityReadyCondition)
		return
	}
	waiting := seen.awaitAzure(seen.Builder())
	kube.SetCondition(draft, kube.Condition{
		Type: meta.AzureIdentityReadyCondition, Holds: !waiting.Blocks(),
		Reason:  cmp.Or(waiting.Reason, meta.Reconciled),
		Message: cmp.Or(waiting.Message, "Azure has the identity, its credential and its role"),
	}, seen.Now)
}

// exportedClientID returns the id of an identity that is ready for use, or "".
func (o Observed) exportedClientID(builder build.Builder) string {
	if o.awaitAzure(builder).Blocks() {
		return ""
	}
	return o.Azure.Exported.Data[build.AzureClientIDKey]
}

// clientIDInUse returns the id on which the pod template and the ServiceAccount agree, or "".
func (o Observed) clientIDInUse() string {
	account := childNamed[*corev1.ServiceAccount](o, v1.ChildName)
	if account == nil || o.StatefulSet == nil {
		return ""
	}
	if id := build.AzureClientIDOfAccount(account); id == build.AzureClientIDOfPods(o.StatefulSet) {
		return id
	}
	return ""
}

// runAzureCanary follows the write of the ServiceAccount, from which the canary's pod gets its client id.
func runAzureCanary(seen Observed) step {
	if !seen.wantsAzureIdentity() {
		return step{}
	}
	return runCanary(seen, canary{
		job:     seen.Builder().AzureCanary(),
		pending: meta.AzureWorkloadIdentityCanaryPending, failed: meta.AzureWorkloadIdentityCanaryFailed,
	})
}
