//go:build linux

package takeover

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func rustCluster(t *testing.T, patches ...string) *Cluster {
	t.Helper()
	c := Bare(t).Cluster()
	c.Create(append([]string{Unscheduled, `
metadata:
  finalizers: [clusters.restate.dev]
  labels: {kustomize.toolkit.fluxcd.io/name: infra, team: a}
  annotations: {argocd.argoproj.io/tracking-id: infra}
spec:
  compute: {tolerations: [{key: dedicated, operator: Exists}]}
  security: {trustedCaCerts: [{secretName: ca-one, key: cert.pem}, {secretName: ca-two, key: root.pem}]}`}, patches...)...)
	reportAsRust(c)
	for _, child := range c.Objects(strings.NewReplacer("<name>", c.Name, "<uid>", string(c.Get().UID)).Replace(c.ReadFile("testdata/cluster.yaml"))) {
		applyAs(c.World, meta.Operator, child)
	}
	return c
}

func TestAClusterKeepsItsPodTemplateUntilItChangesAnyway(t *testing.T) {
	c := rustCluster(t)
	before := c.Nodes()
	changes, err := Bed.Client.Watch(t.Context(), &corev1.NamespaceList{}, client.MatchingFields{"metadata.name": c.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: Get[corev1.Namespace](c.World, c.Name).ResourceVersion}})
	c.Must(err)
	defer changes.Stop()
	expectQuietPlan(c.World, c.Objects(c.Kubectl("", "get", "restatecluster/"+c.Name, "-o", "yaml")))
	c.StartOperator(bed.OperatorOptions{})
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Equal("the pod template", c.Nodes().Spec.Template, before.Spec.Template)
	expectNoToolKeys(c.World, c.Nodes())
	// The very first write does all of it.
	namespace := (<-changes.ResultChan()).Object.(*corev1.Namespace)
	c.Equal("the namespace's owners", len(namespace.OwnerReferences), 0)
	c.Equal("its labels", namespace.Labels, map[string]string{corev1.LabelMetadataName: c.Name, meta.NameLabel: "restate", meta.ClusterLabel: c.Name, "team": "a"})
	c.Equal("its annotations", namespace.Annotations, build.KeepAnnotations)

	// None of these is a reason to restart.
	Operator.Stop(syscall.SIGTERM)
	c.StartOperator(bed.OperatorOptions{})
	c.Change(`{metadata: {annotations: {argocd.argoproj.io/tracking-id: other}}, spec: {compute: {replicas: 2}, storage: {storageRequestBytes: 2000000000}}}`)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return nodes.UID != before.UID })
	c.AwaitReconcile()
	c.Equal("the pod template", c.Nodes().Spec.Template, before.Spec.Template)

	c.Change(`spec: {compute: {tolerations: null}}`)
	template := Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return len(nodes.Spec.Template.Spec.Tolerations) == 0 }).Spec.Template
	expectNoToolKeys(c.World, &corev1.Pod{ObjectMeta: template.ObjectMeta})
	c.Contains(template.Spec.InitContainers[0].Command[2], "&& echo &&")
}

// changeAsRust changes the StatefulSet of rustCluster, as a later release of the Rust operator would have written it.
func changeAsRust(c *Cluster, replacements ...string) {
	c.Helper()
	replacements = append(replacements, "<name>", c.Name, "<uid>", string(c.Get().UID))
	applyAs(c.World, meta.Operator, c.Objects(strings.NewReplacer(replacements...).Replace(c.ReadFile("testdata/cluster.yaml")))[1])
}

func TestAClusterKeepsTheRustOperatorsHardeningUntilItChangesAnyway(t *testing.T) {
	c := rustCluster(t)
	changeAsRust(c, "{runAsUser: 1000,", "{runAsNonRoot: true, runAsUser: 1000,",
		"allowPrivilegeEscalation: false}", "allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}")
	before := c.Nodes().Spec.Template
	expectQuietPlan(c.World, c.Objects(c.Kubectl("", "get", "restatecluster/"+c.Name, "-o", "yaml")))
	c.StartOperator(bed.OperatorOptions{})
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.AwaitReconcile()
	c.Equal("the pod template", c.Nodes().Spec.Template, before)

	// Asking for the same restarts nothing, and the field can then turn it off.
	c.Change(`spec: {security: {restrictedPods: true}}`)
	c.AwaitReconcile()
	c.Equal("the pod template with restrictedPods", c.Nodes().Spec.Template, before)
	c.Change(`spec: {security: {restrictedPods: false}}`)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool {
		return nodes.Spec.Template.Spec.SecurityContext.RunAsNonRoot == nil
	})
}

func TestAClusterKeepsItsAzureIdentityAndItsPods(t *testing.T) {
	c := rustCluster(t, `spec: {security: {azureWorkloadIdentity: true}}`)
	changeAsRust(c,
		"      labels: *labels\n      annotations:\n", `      labels: {<<: *labels, azure.workload.identity/use: "true"}
      annotations:
        restate.dev/azure-workload-identity-client-id: `+AzureClientID+"\n")
	metadata := fmt.Sprintf(`metadata: {namespace: %[1]s, labels: {app.kubernetes.io/name: restate, app.kubernetes.io/instance: %[1]s},
  ownerReferences: [{apiVersion: restate.dev/v1, kind: RestateCluster, name: %[1]s, uid: %[2]s, controller: true}]}`, c.Name, c.Get().UID)
	for i, spec := range []string{
		`{azureName: NAME-restate, location: westeurope, owner: {armId: /subscriptions/s/resourceGroups/identities}, operatorSpec: {configMaps: {
  clientId: {name: restate-azure-identity, key: clientId}, principalId: {name: restate-azure-identity, key: principalId}}}}`,
		`{owner: {name: restate}, audiences: ["api://AzureADTokenExchange"], issuer: "https://issuer.example/", subject: "system:serviceaccount:NAME:restate"}`,
		`{condition: in other words}`,
	} {
		applyAs(c.World, meta.Operator, c.Merge(c.YAML(c.AzureChildren()[i]), metadata, "spec: "+strings.ReplaceAll(spec, "NAME", c.Name)))
	}
	applyAs(c.World, meta.Operator, c.Merge(metadata,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: restate, annotations: {azure.workload.identity/client-id: `+AzureClientID+`}}}`))
	applyAs(c.World, meta.Operator, c.Merge(metadata, `{apiVersion: batch/v1, kind: Job,
  metadata: {name: restate-azure-wi-canary, labels: {app.kubernetes.io/name: restate-azure-wi-canary}},
  spec: {template: {spec: {restartPolicy: Never, serviceAccountName: restate, containers: [{name: canary, image: alpine, command: ["true"]}]}}}}`))
	c.ActAsAzure()
	canary := Await(c.World, build.AzureCanaryName, func(job *batchv1.Job) bool { return job.Status.CompletionTime != nil })
	before := c.Nodes().Spec.Template
	c.Plugin(0, c.Kubectl("", "get", "restatecluster/"+c.Name, "-o", "yaml"),
		append([]string{"plan", "--live", "-", "--prune=false", "--fail-on=restart"}, AzureFlags...)...)

	// Our text of the role's condition is a change in Azure, which nobody confirms here.
	c.StartOperator(bed.OperatorOptions{Args: AzureFlags})
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Equal("the pod template", c.Nodes().Spec.Template, before)
	c.Equal("the canary", Get[batchv1.Job](c.World, build.AzureCanaryName).UID, canary.UID)
	var generations []int64
	for _, child := range c.AzureChildren() {
		generations = append(generations, c.Read(child).GetGeneration())
	}
	c.Equal("the generations of the identity, its credential and its role", generations, []int64{1, 1, 2})
	c.Equal("the condition", conditions.GetReason(c.Get(), meta.AzureIdentityReadyCondition), string(meta.AzureIdentityNotReady))
}

func TestAStalledClusterIsProtectedAndASuspendedOneSaysThatItIsNot(t *testing.T) {
	stalled := rustCluster(t, `spec: {security: {azureWorkloadIdentity: true}}`)
	suspended := rustCluster(t, `metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	nodes := stalled.Nodes()
	stalled.StartOperator(bed.OperatorOptions{})

	stalled.Await(Failed, meta.FeatureNotEnabled)
	stalled.Equal("the StatefulSet's metadata", stalled.Nodes().Annotations, nodes.Annotations)
	stalled.Prune()
	stalled.Equal("whether the namespace is there", Exists[corev1.Namespace](stalled.World, stalled.Name), true)

	Await(suspended.World, suspended.Name, func(r *v1.RestateCluster) bool {
		return conditions.GetReason(r, meta.DataProtectedCondition) == string(meta.NotYetProtected)
	})
	suspended.Equal("the namespace's owners", len(Get[corev1.Namespace](suspended.World, suspended.Name).OwnerReferences), 1)
	// The finalizer gets there first in a deletion that is not in the foreground.
	suspended.Delete(suspended.Ref(), metav1.DeletePropagationBackground)
	suspended.AwaitGone()
	suspended.Equal("whether the namespace is there", Exists[corev1.Namespace](suspended.World, suspended.Name), true)
}

func TestAnotherOperatorIsReportedAndNotFought(t *testing.T) {
	c := rustCluster(t)
	c.StartOperator(bed.OperatorOptions{})
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	reportAsRust(c)
	c.Await(Failed, meta.AnotherOperator)
	c.AwaitEvent(meta.AnotherOperator)

	requests := c.Requests()
	for range 3 {
		reconciles := c.Metric("restate_operator_reconciliations_total")
		reportAsRust(c)
		c.Patch(c.Nodes(), `{"metadata":{"labels":{"team":"%v"}}}`, reconciles)
		c.AwaitMetric(reconciles+1, "restate_operator_reconciliations_total")
	}
	c.Equal("writes", requests(func(r bed.Request) bool { return r.IsWrite() && strings.Contains(r.RequestURI, c.Name) }), []string{})

	c.AwaitReconcile()
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Equal("the label", c.Nodes().Labels["team"], "a")
}

func TestObjectsThatOnlyTheOlderSchemaAllowsHarmNoOtherAndCanBeDeleted(t *testing.T) {
	w := New(t)
	// The CRDs as they are without their validation, for as long as it takes to store two objects.
	for _, plural := range []string{"restateclusters", "restatedeployments"} {
		lax := w.Objects(w.ReadFile(bed.Path("crd", plural+".yaml")))[0]
		lax.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["schema"] = map[string]any{
			"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true},
		}
		applyAs(w, "test", lax)
	}
	unreadable, dotted := w.Cluster(), w.Service("a.b")
	for _, object := range []client.Object{
		dotted.Manifest(`spec: {selector: {matchLabels: {missing: label}}}`),
		w.Merge(`{apiVersion: restate.dev/v1, kind: RestateCluster, metadata: {name: ` + w.Name + `},
  spec: {compute: {image: a, resources: {limits: {memory: 1 GB}}}, storage: {storageRequestBytes: 1}}}`),
	} {
		w.Eventually(func() error { return Bed.Client.Create(t.Context(), object) })
	}
	w.Kubectl("", "apply", "--server-side", "--force-conflicts", "--field-manager=test", "-f", bed.Path("crd"))
	w.Eventually(func() error {
		return Differ("whether validation is back", apierrors.IsInvalid(Bed.Client.Create(t.Context(), w.Service("c.d").Manifest(), client.DryRunAll)), true)
	})

	w.StartOperator(bed.OperatorOptions{})
	w.Contains(dotted.Await(Failed, meta.InvalidSpec), "another name")
	dotted.Change(`spec: {replicas: 2}`)
	dotted.Delete(dotted.Ref(), metav1.DeletePropagationBackground)
	dotted.AwaitGone()
	w.AwaitEvent(meta.InvalidSpec, "cannot be read")
	unreadable.Change(`spec: {compute: {resources: null, nodeSelector: {bed: none}}}`)
	unreadable.Await(InProgress, meta.StatefulSetPodNotReady)
}
