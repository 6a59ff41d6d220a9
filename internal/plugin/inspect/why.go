package inspect

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/runtime/conditions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// Finding is a cause, and what to do about it.
type Finding struct {
	// Cause is one word, for scripts.
	Cause   string `json:"cause"`
	Message string `json:"message"`
	Next    string `json:"next,omitempty"`
}

// The causes that are not the reason of a condition.
const (
	NoCRD              = "NoCRD"
	NotFound           = "NotFound"
	NoOperator         = "NoOperator"
	NoLeader           = "NoLeader"
	NotWatched         = "NotWatched"
	MissingRight       = "MissingRight"
	OlderGeneration    = "OlderGeneration"
	Suspended          = "Suspended"
	RestateUnreachable = "RestateUnreachable"
	StaleCache         = "StaleCache"
	UnclaimedVersion   = "UnclaimedVersion"
	OldVersion         = "OldVersion"
	FinalizerWaits     = "FinalizerWaits"
)

// Diagnosis is the answer to "why?". No finding means that all is well.
type Diagnosis struct {
	Object string `json:"object"`
	// Findings come with the deepest cause first.
	Findings []Finding `json:"findings"`
	// Notes are worth knowing, but no fault. They include what could not be checked.
	Notes []string `json:"notes,omitempty"`
}

// Inspector reads a cluster.
type Inspector struct {
	Client client.Client
	// Core reaches the operator's own routes, through the API server's proxy.
	Core rest.Interface
	// OperatorNamespace narrows the search for the operator.
	OperatorNamespace string
}

// inquiry is one diagnosis in the making.
type inquiry struct {
	Inspector
	Diagnosis
	object *unstructured.Unstructured
	// controller is the kind whose controller acts on the object, or "" if it is not this operator's.
	controller string
	// remote is the RemoteOperator whose target the object is, if any.
	remote *v1alpha1.RemoteOperator
}

func (q *inquiry) find(cause, message, next string, args ...any) {
	q.Findings = append(q.Findings, Finding{Cause: cause, Message: message, Next: fmt.Sprintf(next, args...)})
}

// reference names the object as kubectl takes it.
func (q *inquiry) reference() string { return reference(render.KeyOf(q.object)) }

func reference(key render.Key) string {
	name := strings.ToLower(key.Kind) + "/" + key.Name
	if key.Namespace != "" {
		return name + " -n " + key.Namespace
	}
	return name
}

// Why diagnoses an object, of which only the kind, namespace and name need be set.
func (i Inspector) Why(ctx context.Context, object *unstructured.Unstructured) (Diagnosis, error) {
	q := &inquiry{Inspector: i, object: object, Diagnosis: Diagnosis{Object: render.KeyOf(object).String(), Findings: []Finding{}}}
	err := i.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
	switch kind := object.GroupVersionKind(); {
	case apierrors.IsNotFound(err):
		err = q.absence(ctx)
	case err != nil:
	case kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.VersionKind:
		err = q.version(ctx)
	default:
		if render.IsOurs(kind) {
			q.controller = kind.Kind
		} else if q.remote, err = i.remoteOperatorOf(ctx, kind.GroupKind()); err != nil {
			return q.Diagnosis, err
		} else if q.remote != nil {
			q.controller = v1alpha1.RemoteKind
		}
		err = q.present(ctx)
	}
	return q.Diagnosis, err
}

func (q *inquiry) present(ctx context.Context) error {
	if q.controller != "" {
		// Status cannot be believed while no operator looks after it.
		if err := q.operator(ctx); apierrors.IsForbidden(err) {
			q.Notes = append(q.Notes, fmt.Sprintf("The operator itself could not be checked: %v", err))
		} else if err != nil {
			return err
		}
		q.remoteOperator()
		if meta.Suspended(q.object) {
			q.find(Suspended, "It is suspended, so the operator leaves it alone.", "kubectl restate resume %s", q.reference())
		}
	}
	if q.object.GetDeletionTimestamp() != nil {
		return q.deletion(ctx)
	}
	if seen, found, _ := unstructured.NestedInt64(q.object.Object, "status", "observedGeneration"); found && seen != q.object.GetGeneration() {
		message := fmt.Sprintf("Its status describes generation %d, and its spec is at %d.", seen, q.object.GetGeneration())
		if seen < 0 {
			message = "No controller has looked at it yet."
		}
		q.find(OlderGeneration, message, "Do not trust its conditions yet. If this lasts, read its controller's log.")
		return nil
	}
	q.conditions()
	q.heldVersions()
	if c, isCluster := render.Stored(q.object).Typed.(*v1.RestateCluster); isCluster {
		q.Notes = append(q.Notes, warningsOf(c)...)
	}
	return nil
}

func (q *inquiry) ready() metav1.Condition {
	getter := conditions.UnstructuredGetter(q.object)
	if stalled := conditions.Get(getter, meta.StalledCondition); stalled != nil && stalled.Status == metav1.ConditionTrue {
		stalled.Status = metav1.ConditionFalse
		return *stalled
	}
	return *cmp.Or(conditions.Get(getter, meta.ReadyCondition), &metav1.Condition{})
}

func (q *inquiry) conditions() {
	ready := q.ready()
	verdict, err := status.Compute(q.object)
	switch {
	case ready.Reason == string(meta.Disabled):
	case ready.Status == "" && q.object.Object["status"] == nil:
		q.Notes = append(q.Notes, "It has no status. Either its kind has none, or no controller has looked at it.")
	case ready.Status == "" && err == nil && verdict.Status != status.CurrentStatus:
		q.find(string(verdict.Status), verdict.Message, "kubectl describe %s", q.reference())
	case ready.Status == "" || ready.Status == metav1.ConditionTrue:
	case ready.Reason == string(meta.AdminCallFailed):
		q.find(RestateUnreachable, ready.Message,
			"Check that Restate runs, and that a NetworkPolicy admits the operator to its admin port. No version is removed meanwhile.")
	case ready.Reason == string(meta.RightsMissing), strings.Contains(ready.Message, " is forbidden: User "):
		q.find(MissingRight, ready.Message, "Grant that right. The controller tries again by itself.")
	case err == nil && verdict.Status == status.FailedStatus:
		q.find(ready.Reason, ready.Message, "%s", cmp.Or(nextSteps[meta.Reason(ready.Reason)], "It will not go on by itself. Change what the message names."))
	default:
		q.find(cmp.Or(ready.Reason, "NotReady"), ready.Message, "%s", cmp.Or(nextSteps[meta.Reason(ready.Reason)], "It goes on by itself once that has changed."))
	}
}

// nextSteps are for the reasons whose message does not say what to do.
var nextSteps = map[meta.Reason]string{
	meta.ClusterNotFound:               "Create that RestateCluster, or correct spec.restate.register.cluster.",
	meta.ClusterNotReady:               "Ask kubectl restate why about that cluster.",
	meta.CloudEnvironmentNotFound:      "Create that RestateCloudEnvironment, or correct spec.restate.register.cloud.",
	meta.ProgressDeadlineExceeded:      "Fix the pods with a new commit, or revert it. The old version serves meanwhile.",
	meta.ReplicaSetPodNotReady:         "Wait, or look at the pods with kubectl describe and kubectl logs.",
	meta.StatefulSetPodNotReady:        "Wait, or look at the pods with kubectl describe and kubectl logs.",
	meta.PersistentVolumeClaimNotBound: "Check the claim's events, and that its StorageClass exists.",
	meta.AwaitingApproval:              "kubectl restate approve, or commit the version's name. The old version serves meanwhile.",
	meta.GateRunning:                   "Wait, or follow the gate's Job with kubectl logs.",
	meta.GateFailed:                    "Read the Job's log. Commit a fix, or run kubectl restate retry if the fault was the gate's.",
	meta.Analyzing:                     "Wait. It is ready once the window has passed.",
	meta.RolledBack:                    "Commit a fix, or revert. spec.restate.moveInvocations rescues what is stuck on the bad version.",
	meta.AdminCallRejected:             "Restate answers, but refuses. Its log says more.",
}

// Reconciles reports whether this operator acts on a kind.
func (i Inspector) Reconciles(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	if render.IsOurs(kind) {
		return true, nil
	}
	operator, err := i.remoteOperatorOf(ctx, kind.GroupKind())
	return operator != nil, err
}
