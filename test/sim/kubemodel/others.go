package kubemodel

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The kinds of other projects that have a controller here.
var (
	ConfigurationKind = schema.FromAPIVersionAndKind("serving.knative.dev/v1", "Configuration")
	RouteKind         = schema.FromAPIVersionAndKind("serving.knative.dev/v1", "Route")
	revisionKind      = schema.FromAPIVersionAndKind("serving.knative.dev/v1", "Revision")
	associationKind   = schema.FromAPIVersionAndKind("eks.services.k8s.aws/v1alpha1", "PodIdentityAssociation")
	policyMemberKind  = schema.FromAPIVersionAndKind("iam.cnrm.cloud.google.com/v1beta1", "IAMPolicyMember")
)

// KnativeTemplate returns the revision template of a Configuration.
func KnativeTemplate(configuration client.Object) corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	content := field(configuration, "Spec").(map[string]any)["template"].(map[string]any)
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(content, &template))
	return template
}

// SyncKnative makes a Revision for each generation of a Configuration. It starts no pod: Knative would
// start one for each request, so a Revision is ready whenever its pod could start.
func (s *Server) SyncKnative() {
	for _, configuration := range s.OfKind(ConfigurationKind, "") {
		if configuration.GetDeletionTimestamp() != nil {
			continue
		}
		namespace, name := configuration.GetNamespace(), configuration.GetName()
		template := KnativeTemplate(configuration)
		revisionName := fmt.Sprintf("%s-%05d", name, configuration.GetGeneration())
		revision := empty(revisionKind)
		revision.SetNamespace(namespace)
		revision.SetName(revisionName)
		revision.SetLabels(template.Labels)
		revision.SetAnnotations(template.Annotations)
		revision.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(configuration, ConfigurationKind)})
		s.createChild(revision)

		ready := s.WhyNotStarting(namespace, template.Spec) == ""
		s.report(configuration, "Ready", ready, map[string]any{"latestCreatedRevisionName": revisionName})
		s.report(s.Current(revision), "Ready", ready, map[string]any{"actualReplicas": int64(1)})
		s.report(s.Lookup(RouteKind, namespace, name), "Ready", ready, map[string]any{
			"url":     fmt.Sprintf("http://%s.%s.svc.cluster.local", name, namespace),
			"traffic": []any{map[string]any{"revisionName": revisionName}},
		})
	}
}

// SyncCloudIdentities stands for the controllers of AWS and Google, which always succeed.
func (s *Server) SyncCloudIdentities() {
	for _, association := range s.OfKind(associationKind, "") {
		s.report(association, "ACK.ResourceSynced", true, map[string]any{})
	}
	for _, member := range s.OfKind(policyMemberKind, "") {
		s.report(member, "Ready", true, map[string]any{})
	}
}

// report sets the status of an unstructured object, which may be nil, with one condition.
func (s *Server) report(object client.Object, conditionType string, holds bool, status map[string]any) {
	if object == nil {
		return
	}
	condition := map[string]any{"type": conditionType, "status": "False"}
	if holds {
		condition["status"] = "True"
	}
	status["observedGeneration"], status["conditions"] = object.GetGeneration(), []any{condition}
	if !reflect.DeepEqual(field(object, "Status"), status) {
		Edit(s, object.(*unstructured.Unstructured), func(object *unstructured.Unstructured) {
			object.Object["status"] = status
		})
	}
}

// Peer is where a connection comes from.
type Peer struct {
	Namespace string
	Labels    map[string]string
}

// Admits reports whether the ingress rules of the NetworkPolicies let a peer connect to a pod's port.
func (s *Server) Admits(pod *corev1.Pod, port int32, from Peer) bool {
	isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] == from.Namespace &&
			HasLabels(from.Labels, peer.PodSelector.MatchLabels)
	}
	isolated := false
	for _, policy := range List[networkingv1.NetworkPolicy](s, pod.Namespace) {
		selects := HasLabels(pod.Labels, policy.Spec.PodSelector.MatchLabels)
		if !selects || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			if rule.Ports[0].Port.IntVal == port && (len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer)) {
				return true
			}
		}
	}
	return !isolated
}
