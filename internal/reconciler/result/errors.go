package result

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// KubeError is the ErrorName of any failed request to the API server.
const KubeError = "KubeError"

// admissionRecheck is how soon a refused child is tried again. A webhook or a policy may change its mind.
const admissionRecheck = time.Minute

// Problem is an error whose cause is in the spec, or in something that the spec names.
type Problem struct {
	Reason  meta.Reason
	Message string
	// Permanent is true if waiting cannot cure it.
	Permanent bool
	// Recheck, if positive, is when to look again, for a cause that no watch covers.
	Recheck time.Duration
}

// Invalid returns a problem that a person must correct.
func Invalid(reason meta.Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Permanent: true}
}

// Missing returns the problem of something that does not exist yet. A GitOps tool applies objects in any order.
func Missing(reason meta.Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// RecheckAfter sets when to look again.
func (p *Problem) RecheckAfter(delay time.Duration) *Problem {
	p.Recheck = delay
	return p
}

func (p *Problem) Error() string { return p.Message }

// AsProblem returns the problem that an error is or wraps, or nil.
func AsProblem(err error) *Problem {
	problem, _ := errors.AsType[*Problem](err)
	return problem
}

// Problem converts a blocking result to an error, and any other to nil. The kubectl plugin needs that,
// because it has no status to report a result in.
func (r Result) Problem() error {
	if !r.Blocks() {
		return nil
	}
	return &Problem{Reason: r.Reason, Message: r.Message, Permanent: r.Class == Stalled}
}

// Of returns the result of a step that has ended with an error. No error gives Proceed.
func Of(err error) Result {
	if err == nil {
		return Result{}
	}
	if problem := AsProblem(err); problem != nil {
		r := Result{Class: Waiting, Reason: problem.Reason, Message: problem.Message, After: problem.Recheck}
		if problem.Permanent {
			r.Class = Stalled
		}
		return r.WithErrorMetric()
	}

	r := Retry(meta.FailedReconcile, "%v", err)
	r.ErrorName = KubeError
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err),
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		r.LostRace = true
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		r.Class, r.Reason, r.After = Stalled, meta.ChildRejected, admissionRecheck
		r.Message += ". Change the spec so that it is admitted, or change the policy that refuses it"
	case apierrors.IsRequestEntityTooLargeError(err), strings.Contains(err.Error(), "request is too large"):
		r.Class, r.Reason = Stalled, meta.ChildRejected
		r.Message += ". Make the spec smaller, for instance by moving large values into a ConfigMap"
	case apierrors.IsForbidden(err):
		r.Message += ". Give the operator that permission, or change the quota or the policy that refuses it"
	default:
		r.Message += ". The operator tries again. If this lasts, check the API server and its admission webhooks"
	}
	return r
}

// Outdated returns the error of a reconcile that finds its cache behind the API server.
func Outdated(name string) error {
	return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("the cache is behind"))
}
