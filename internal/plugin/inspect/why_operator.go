package inspect

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
)

const proxyTimeout = 5 * time.Second

// checkOperator finds the first reason why no operator reconciles the object.
func (q *inquiry) checkOperator(ctx context.Context) error {
	operators, err := FindOperators(ctx, q.Client, q.OperatorNamespace)
	if err != nil {
		return err
	}
	if len(operators) == 0 {
		return q.checkOutsideOperator(ctx)
	}
	at := slices.IndexFunc(operators, func(o Operator) bool { return q.exclusion(o) == "" })
	if at < 0 {
		q.find(NotWatched, q.exclusion(operators[0]), "Change that setting of %s, or move the object.", &operators[0])
		return nil
	}
	o := &operators[at]
	pods, err := o.runningPods(ctx, q.Client)
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		q.find(NoOperator, o.String()+" has no running pod.",
			"kubectl -n %s describe deployment %s", o.Deployment.Namespace, o.Deployment.Name)
		return nil
	}
	checks := []func(context.Context, *Operator, []corev1.Pod) error{q.checkCRDs, q.checkPermissions, q.checkLeader}
	for _, check := range checks {
		err := check(ctx, o, pods)
		if err != nil || len(q.Findings) > 0 {
			return err
		}
	}
	return nil
}

// exclusion says which of an operator's flags keeps it from reconciling the object. It returns "" if none does.
func (q *inquiry) exclusion(o Operator) string {
	kinds := o.list("controllers")
	if len(kinds) > 0 && !slices.Contains(kinds, q.controller) {
		return fmt.Sprintf("The operator's --controllers lacks %s.", q.controller)
	}
	if q.controller == v1alpha1.RemoteKind && !o.enabled("remote-operators") {
		return "The operator runs without --remote-operators."
	}
	watched := o.scope().Watched
	namespace := q.namespace()
	if namespace != "" && len(watched) > 0 && !slices.Contains(watched, namespace) {
		return fmt.Sprintf("The operator's --watch-namespaces has %s, and not %s.",
			strings.Join(watched, ", "), namespace)
	}
	return ""
}

func (q *inquiry) checkCRDs(ctx context.Context, o *Operator, pods []corev1.Pod) error {
	for _, series := range q.metrics(ctx, o, pods[0])["restate_operator_crd_missing"].GetMetric() {
		name := label(series, "crd")
		plural, _, _ := strings.Cut(name, ".")
		isMissing := series.GetGauge().GetValue() > 0
		if isMissing && slices.Contains(preflight.CRDsOf(q.controller), plural) {
			q.find(NoCRD, "The CRD "+name+" is missing or older than the operator, which waits for it.",
				"Apply the CRDs of the operator's release.")
		}
	}
	return nil
}

func (q *inquiry) checkPermissions(ctx context.Context, o *Operator, _ []corev1.Pod) error {
	needed, err := preflight.Permissions(o.scope().Needs(q.controller))
	if err != nil {
		return err
	}
	namespace := o.Deployment.Namespace
	account := cmp.Or(o.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
	var missing []string
	for _, permission := range needed {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + namespace + ":" + account,
			Groups: []string{
				"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace,
			},
			ResourceAttributes: &permission,
		}}
		if err := q.Client.Create(ctx, review); err != nil {
			q.Notes = append(q.Notes, fmt.Sprintf("The operator's permissions could not be checked: %v", err))
			return nil
		}
		if !review.Status.Allowed {
			missing = append(missing, preflight.Describe(permission))
		}
	}
	if len(missing) > 0 {
		message := fmt.Sprintf("The ServiceAccount %s/%s may not %s.", namespace, account, strings.Join(missing, ", "))
		q.find(MissingRight, message, "Apply the RBAC of the operator's release. The operator goes on by itself.")
	}
	return nil
}

// checkLeader checks that one of the pods holds the Lease, if leader election is on, and then checks that pod's cache.
func (q *inquiry) checkLeader(ctx context.Context, o *Operator, pods []corev1.Pod) error {
	scope := o.scope()
	if scope.LeaderElect {
		var lease coordinationv1.Lease
		key := client.ObjectKey{Namespace: scope.Namespace, Name: meta.Operator}
		if err := q.Client.Get(ctx, key, &lease); client.IgnoreNotFound(err) != nil {
			return err
		}
		// The holder's identity is its pod's name, an underscore and a random suffix.
		holder, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != holder })
		if len(pods) == 0 || !isHeld(lease) {
			message := fmt.Sprintf("The operator runs, but none of its pods holds the Lease %s/%s.",
				scope.Namespace, meta.Operator)
			q.find(NoLeader, message, "A pod takes over within seconds. If none does: kubectl -n %s logs deployment/%s",
				o.Deployment.Namespace, o.Deployment.Name)
			return nil
		}
	}
	q.checkCache(q.metrics(ctx, o, pods[0]))
	return nil
}

// checkCache reports a stale cache: one whose resourceVersion is behind the object's, or that has not yet seen
// the operator's own writes.
func (q *inquiry) checkCache(metrics map[string]*dto.MetricFamily) {
	const next = "The operator waits, and acts on nothing outdated. " +
		"If this lasts, check the API server's watches, or restart the operator."
	mapping, err := q.Client.RESTMapper().RESTMapping(q.object.GroupVersionKind().GroupKind())
	stored, parseErr := strconv.ParseFloat(q.object.GetResourceVersion(), 64)
	if err != nil || parseErr != nil {
		return
	}
	name := q.controller
	if q.remote != nil {
		name = mapping.GroupVersionKind.GroupKind().String()
	}
	for _, series := range metrics["informer_store_resource_version"].GetMetric() {
		namespace := label(series, "namespace")
		cachesKind := label(series, "name") == name && label(series, "resource") == mapping.Resource.Resource
		cachesNamespace := namespace == "" || namespace == q.object.GetNamespace()
		isBehind := series.GetGauge().GetValue() < stored
		if cachesKind && cachesNamespace && isBehind {
			q.find(StaleCache, "The operator's cache does not show this object's last change yet.", next)
			return
		}
	}
	for _, series := range metrics["restate_operator_stale_cache_seconds"].GetMetric() {
		waited := series.GetGauge().GetValue()
		if label(series, "kind") == name && waited > 1 {
			message := fmt.Sprintf("The operator has waited %.0f s for its caches to show its own writes.", waited)
			q.find(StaleCache, message, next)
		}
	}
}

// metrics scrapes one of the operator's pods. A failure only adds a note, so that the other checks still run.
func (q *inquiry) metrics(ctx context.Context, o *Operator, pod corev1.Pod) map[string]*dto.MetricFamily {
	address, _ := o.Setting("listen-address")
	_, port, _ := net.SplitHostPort(address)
	body, err := q.Core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name + ":" + cmp.Or(port, "8080")).
		SubResource("proxy").Suffix("metrics").Timeout(proxyTimeout).DoRaw(ctx)
	var families map[string]*dto.MetricFamily
	if err == nil {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err = parser.TextToMetricFamilies(bytes.NewReader(body))
	}
	if err != nil {
		note := fmt.Sprintf("The operator's caches and CRDs could not be checked: %v", err)
		if !slices.Contains(q.Notes, note) {
			q.Notes = append(q.Notes, note)
		}
	}
	return families
}

func label(series *dto.Metric, name string) string {
	for _, pair := range series.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
