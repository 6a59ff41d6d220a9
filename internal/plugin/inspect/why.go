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
	DrainsInBackground = "DrainsInBackground"
	CommitHeldBack     = "CommitHeldBack"
)

// Diagnosis is the answer to "why?". No finding means that all is well.
type Diagnosis struct {
	Object string `json:"object"`
	// Findings come with the deepest cause first.
	Findings []Finding `json:"findings"`
	// Notes are facts that are worth knowing but are not problems. They include what could not be checked.
	Notes []string `json:"notes,omitempty"`
}

// Inspector reads a cluster.
type Inspector struct {
	Client client.Client
	// Core is a client of the core API group. It reads the operator's metrics through the API server's pod proxy.
	Core rest.Interface
	// OperatorNamespace narrows the search for the operator.
	OperatorNamespace string
}

// inquiry holds the state of one diagnosis while it is being made.
type inquiry struct {
	Inspector
	Diagnosis
	object *unstructured.Unstructured
	// controller is the kind whose controller acts on the object, or "" if it is not this operator's.
	controller string
	// isGone is true if the object, or the deployment of a version, does not exist.
	isGone bool
	// remote is the RemoteOperator whose target the object is, if any.
	remote *v1alpha1.RemoteOperator
}

// find adds a finding. next is a format for args, and says what the user should do.
func (q *inquiry) find(cause, message, next string, args ...any) {
	q.Findings = append(q.Findings, Finding{Cause: cause, Message: message, Next: fmt.Sprintf(next, args...)})
}

// namespace returns the namespace in which the operator acts for the object, or "" if there is none.
func (q *inquiry) namespace() string {
	switch q.controller {
	case v1.ClusterKind:
		return q.object.GetName()
	case v1alpha1.BackupKind:
		cluster, _, _ := unstructured.NestedString(q.object.Object, "spec", "cluster")
		return cluster
	}
	return q.object.GetNamespace()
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
	q := &inquiry{
		Inspector: i,
		Diagnosis: Diagnosis{Object: render.KeyOf(object).String(), Findings: []Finding{}},
		object:    object,
	}
	err := i.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
	kind := object.GroupVersionKind()
	switch {
	case apierrors.IsNotFound(err):
		err = q.explainMissing(ctx)
	case err != nil:
	case kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.VersionKind:
		err = q.explainVersion(ctx)
	default:
		err = q.explainExisting(ctx)
	}
	return q.Diagnosis, err
}

// findController sets controller, and remote if the object is the target of a RemoteOperator.
func (q *inquiry) findController(ctx context.Context) error {
	kind := q.object.GroupVersionKind()
	if render.IsOurs(kind) {
		q.controller = kind.Kind
		return nil
	}
	remote, err := q.remoteOperatorOf(ctx, kind.GroupKind())
	if err != nil {
		return err
	}
	if remote != nil {
		q.remote = remote
		q.controller = v1alpha1.RemoteKind
	}
	return nil
}

func (q *inquiry) explainExisting(ctx context.Context) error {
	if err := q.findController(ctx); err != nil {
		return err
	}
	if q.controller != "" {
		// The operator is checked first, because the object's status is out of date while nothing reconciles it.
		err := q.checkOperator(ctx)
		if apierrors.IsForbidden(err) {
			q.Notes = append(q.Notes, fmt.Sprintf("The operator itself could not be checked: %v", err))
		} else if err != nil {
			return err
		}
		q.checkRemoteOperator()
		if meta.Suspended(q.object) {
			q.find(Suspended, "It is suspended, so the operator leaves it alone.",
				"kubectl restate resume %s", q.reference())
		}
	}
	if q.controller != "" && (q.ready().Status != metav1.ConditionTrue || meta.Suspended(q.object)) {
		q.checkArgoCD(ctx)
	}
	if q.object.GetDeletionTimestamp() != nil {
		return q.explainDeletion(ctx)
	}
	seen, found, _ := unstructured.NestedInt64(q.object.Object, "status", "observedGeneration")
	if found && seen != q.object.GetGeneration() {
		message := fmt.Sprintf("Its status describes generation %d, and its spec is at %d.",
			seen, q.object.GetGeneration())
		if seen < 0 {
			message = "No controller has looked at it yet."
		}
		q.find(OlderGeneration, message, "Do not trust its conditions yet. If this lasts, read its controller's log.")
		return nil
	}
	q.checkConditions()
	q.checkServices()
	q.checkOldVersions()
	c, isCluster := render.Stored(q.object).Typed.(*v1.RestateCluster)
	if isCluster {
		q.Notes = append(q.Notes, warningsOf(c)...)
	}
	return nil
}

// ready returns the Ready condition, which is empty if there is none. For a stalled object it returns the reason and
// message of Stalled instead, with the status False.
func (q *inquiry) ready() metav1.Condition {
	getter := conditions.UnstructuredGetter(q.object)
	stalled := conditions.Get(getter, meta.StalledCondition)
	if stalled != nil && stalled.Status == metav1.ConditionTrue {
		stalled.Status = metav1.ConditionFalse
		return *stalled
	}
	return *cmp.Or(conditions.Get(getter, meta.ReadyCondition), &metav1.Condition{})
}

func (q *inquiry) checkConditions() {
	ready := q.ready()
	verdict, err := status.Compute(q.object)
	switch {
	case ready.Reason == string(meta.Disabled):
	case ready.Status == "" && q.object.Object["status"] == nil:
		q.Notes = append(q.Notes, "It has no status. Either its kind has none, or no controller has looked at it.")
	case ready.Status == "" && err == nil && verdict.Status != status.CurrentStatus:
		q.find(string(verdict.Status), verdict.Message, "kubectl describe %s", q.reference())
	case ready.Status == metav1.ConditionTrue && ready.Reason == string(meta.Stopped):
		q.Notes = append(q.Notes, ready.Message+".")
	case ready.Status == "" || ready.Status == metav1.ConditionTrue:
	case ready.Reason == string(meta.AdminCallFailed):
		q.find(RestateUnreachable, ready.Message, "%s", q.nextStep(meta.AdminCallFailed))
	case ready.Reason == string(meta.RightsMissing), strings.Contains(ready.Message, " is forbidden: User "):
		q.find(MissingRight, ready.Message, "Grant that permission. The controller tries again by itself.")
	default:
		q.find(cmp.Or(ready.Reason, "NotReady"), ready.Message, "%s", q.nextStep(meta.Reason(ready.Reason)))
	}
}

// Reconciles reports whether this operator acts on a kind.
func (i Inspector) Reconciles(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	if render.IsOurs(kind) {
		return true, nil
	}
	operator, err := i.remoteOperatorOf(ctx, kind.GroupKind())
	return operator != nil, err
}
