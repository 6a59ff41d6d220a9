//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// The clusters here are never scheduled, and nor are their canaries, which inherit that. So the
// tests say how each canary's pod ends, and the real Job controller draws the conclusion.

func setCondition(c *Cluster, object *unstructured.Unstructured, conditionType string) {
	c.Helper()
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True"}]}}`, conditionType)
	c.Must(Bed.Client.Status().Patch(c.Context(), c.Read(object), client.RawPatch(types.MergePatchType, patch)))
}

func nextJob(c *Cluster, name string, previous types.UID) *batchv1.Job {
	c.Helper()
	return Await(c.World, name, func(job *batchv1.Job) bool { return job.UID != previous })
}

func endPod(c *Cluster, job *batchv1.Job, phase corev1.PodPhase) (name string) {
	c.Helper()
	exitCodes := map[corev1.PodPhase]int32{corev1.PodFailed: 1}
	c.Eventually(func() error {
		var pods corev1.PodList
		c.Must(Bed.Client.List(c.Context(), &pods, client.InNamespace(c.Name), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)}))
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodPending {
				ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCodes[phase]}}
				containers := []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: ended}}
				name, pod.Status = pod.Name, corev1.PodStatus{Phase: phase, ContainerStatuses: containers}
				return Bed.Client.Status().Update(c.Context(), &pod)
			}
		}
		return errors.New("the Job has no pending pod")
	})
	return name
}

func TestPodsWaitForTheirAWSIdentity(t *testing.T) {
	c := world(t).Cluster()
	Await[corev1.ServiceAccount](c.World, "default", nil)
	// A pod of an earlier Job, which did get credentials.
	c.World.Create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "stale", Labels: map[string]string{
			batchv1.JobNameLabel: build.AWSCanaryName, "job-name": build.AWSCanaryName, batchv1.ControllerUidLabel: "earlier",
		}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"bed": "none"}, Containers: []corev1.Container{{Name: "canary", Image: "alpine"}},
			Volumes: []corev1.Volume{{Name: "eks-pod-identity-token"}},
		},
	})
	c.Create(Unscheduled, `spec: {security: {awsPodIdentityAssociationRoleArn: "arn:one"}, compute: {imagePullSecrets: [{name: pull}]}}`)
	c.Await(InProgress, meta.PodIdentityAssociationNotSynced)
	association := c.Named("eks.services.k8s.aws/v1alpha1", "PodIdentityAssociation", "restate")
	setCondition(c, association, "ACK.ResourceSynced")
	c.Equal("the association", association.Object["spec"],
		map[string]any{"clusterName": "eks", "namespace": c.Name, "serviceAccount": "restate", "roleARN": "arn:one"})

	first := Await(c.World, build.AWSCanaryName, func(job *batchv1.Job) bool { return job.Status.Active == 1 })
	c.Equal("the deadline", *first.Spec.ActiveDeadlineSeconds, int64(300))
	c.Equal("the pull secrets", first.Spec.Template.Spec.ImagePullSecrets[0].Name, "pull")
	failedPod := endPod(c, first, corev1.PodFailed)
	Await(c.World, build.AWSCanaryName, func(job *batchv1.Job) bool { return job.Status.Failed == 1 })
	c.AwaitReconcile()
	c.Await(InProgress, meta.PodIdentityAssociationCanaryPending)
	c.Equal("the Job after one pod without credentials", Get[batchv1.Job](c.World, build.AWSCanaryName).UID, first.UID)

	endPod(c, first, corev1.PodFailed)
	c.AwaitEvent(meta.PodIdentityAssociationCanaryFailed)
	AwaitGone[corev1.Pod](c.World, failedPod)
	second := nextJob(c, build.AWSCanaryName, first.UID)
	failure := first.CreationTimestamp.Time
	c.Equal("whether it backed off", second.CreationTimestamp.Sub(failure) >= 5*time.Second, true)
	c.Equal("whether the nodes were made", Exists[appsv1.StatefulSet](c.World, "restate"), false)

	endPod(c, second, corev1.PodSucceeded)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Change(`spec: {compute: {tolerations: [{operator: Exists}]}}`)
	c.AwaitReconcile()
	c.Equal("the passed Job", Get[batchv1.Job](c.World, build.AWSCanaryName).UID, second.UID)

	c.Change(`spec: {security: {awsPodIdentityAssociationRoleArn: "arn:two"}}`)
	third := nextJob(c, build.AWSCanaryName, second.UID)
	const annotation = "restate.dev/aws-pod-identity-association-role-arn"
	c.Equal("the pods' role before the canary", c.Nodes().Spec.Template.Annotations[annotation], "arn:one")
	endPod(c, third, corev1.PodSucceeded)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return nodes.Spec.Template.Annotations[annotation] == "arn:two" })

	c.Change(`spec: {security: null}`)
	AwaitGone[batchv1.Job](c.World, build.AWSCanaryName)
	c.Equal("whether the association is gone", c.Lacks(association), true)
}

func TestPodsWaitForTheirGoogleIdentity(t *testing.T) {
	const account = `spec: {security: {serviceAccountAnnotations: {iam.gke.io/gcp-service-account: %s}}}`
	c := cluster(t)
	c.Create(Unscheduled, fmt.Sprintf(account, "nonsense"))
	c.Await(Failed, meta.InvalidSpec)

	var job types.UID
	for _, name := range []string{"one", "two"} {
		email := name + "@project.iam.gserviceaccount.com"
		c.Change(account, email)
		member := c.Named("iam.cnrm.cloud.google.com/v1beta1", "IAMPolicyMember", "restate-workload-identity")
		c.Eventually(func() error {
			return Differ("the member", c.Read(member).Object["spec"], map[string]any{
				"member": "serviceAccount:project.svc.id.goog[" + c.Name + "/restate]", "role": "roles/iam.workloadIdentityUser",
				"resourceRef": map[string]any{
					"apiVersion": "iam.cnrm.cloud.google.com/v1beta1", "kind": "IAMServiceAccount", "external": "projects/project/serviceAccounts/" + email,
				},
			})
		})
		c.Await(InProgress, meta.IAMPolicyMemberNotReady)
		setCondition(c, member, "Ready")
		canary := nextJob(c, build.GCPCanaryName, job)
		job = canary.UID
		c.Await(InProgress, meta.WorkloadIdentityCanaryPending)
		endPod(c, canary, corev1.PodSucceeded)
		Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool {
			return nodes.Spec.Template.Annotations[build.GoogleAccountPodAnnotation] == email
		})
	}
	c.Equal("whether the pods may reach the metadata server", Exists[networkingv1.NetworkPolicy](c.World, "allow-restate-egress-to-gcp-metadata"), true)
}

func TestAMissingAPIKeepsThePodsUntilItIsInstalled(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	generation := c.Nodes().Generation
	c.Change(`spec: {security: {awsPodSecurityGroups: [sg-b, sg-a]}}`)
	c.Contains(c.Await(InProgress, meta.APINotInstalled), "SecurityGroupPolicy")
	c.Equal("the StatefulSet's generation", c.Nodes().Generation, generation)

	c.Must(InstallStandInCRD(t.Context(), build.SecurityGroupPolicyKind, "securitygrouppolicies"))
	groups, _, _ := unstructured.NestedStringSlice(c.Read(c.Named("vpcresources.k8s.aws/v1beta1", "SecurityGroupPolicy", "restate")).Object,
		"spec", "securityGroups", "groupIds")
	c.Equal("the groups", groups, []string{"sg-b", "sg-a"})
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool {
		return nodes.Spec.Template.Annotations["restate.dev/aws-security-groups"] == "sg-b,sg-a"
	})
}
