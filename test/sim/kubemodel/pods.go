package kubemodel

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// MissingImage is in the name of each image that cannot be pulled.
const MissingImage = "missing"

// MissingClass is a StorageClass whose claims are never bound.
const MissingClass = "missing"

// State is what has become of a container that was started.
type State int

// The values of State.
const (
	Unready State = iota
	Ready
	Crashing
	Succeeded
	Failed
)

// Node stands for the kubelets. It starts and stops pods, and binds and releases volumes.
type Node struct {
	Server *Server
	// Run says how the container of a started pod is doing.
	Run func(pod *corev1.Pod) State

	// startAt and goneAt hold when each pod starts, and when a terminating one has stopped.
	startAt, goneAt map[types.UID]time.Time
}

// NewNode returns a node whose containers behave as run says.
func NewNode(s *Server, run func(*corev1.Pod) State) *Node {
	return &Node{Server: s, Run: run, startAt: map[types.UID]time.Time{}, goneAt: map[types.UID]time.Time{}}
}

// Sync brings the status of pods and claims up to date.
func (n *Node) Sync() {
	pods := List[corev1.Pod](n.Server, "")
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
			if n.isDue(n.goneAt, pod) {
				n.Server.dropFinalizer(pod, podFinalizer)
			}
		case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		case n.isDue(n.startAt, pod) && !n.awaitsClaim(pod):
			n.runPod(pod)
		}
	}
	for _, claim := range List[corev1.PersistentVolumeClaim](n.Server, "") {
		inUse := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Namespace == claim.Namespace && ClaimOf(pod) == claim.Name
		})
		if claim.DeletionTimestamp != nil && !inUse {
			n.Server.dropFinalizer(claim, claimFinalizer)
		}
		n.provision(claim)
	}
}

// provision gives a claim the volume that it asks for, or grows that.
func (n *Node) provision(claim *corev1.PersistentVolumeClaim) {
	status := corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests}
	if ptr.Deref(claim.Spec.StorageClassName, "") == MissingClass || awaitsSnapshot(claim) {
		status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	}
	if !equality.Semantic.DeepEqual(claim.Status, status) {
		Edit(n.Server, claim, func(claim *corev1.PersistentVolumeClaim) { claim.Status = status })
	}
}

func (n *Node) awaitsClaim(pod *corev1.Pod) bool {
	claim := Get[corev1.PersistentVolumeClaim](n.Server, pod.Namespace, ClaimOf(pod))
	return ClaimOf(pod) != "" && (claim == nil || claim.Status.Phase == corev1.ClaimPending)
}

// isDue draws how long a pod takes to start or to stop. One with a volume can take much longer.
func (n *Node) isDue(times map[types.UID]time.Time, pod *corev1.Pod) bool {
	if _, drawn := times[pod.UID]; !drawn {
		longest := 4 * time.Second
		if ClaimOf(pod) != "" && n.Server.Engine.Chance(0.3, "slow volume of "+pod.Name) {
			longest = 40 * time.Second
		}
		times[pod.UID] = time.Now().Add(n.Server.Engine.Between(100*time.Millisecond, longest, pod.Name))
	}
	return n.Server.Reached(times[pod.UID])
}

func (n *Node) runPod(pod *corev1.Pod) {
	phase, waiting, state := corev1.PodPending, "", Unready
	if pod.Status.Phase != corev1.PodRunning {
		waiting = n.Server.WhyNotStarting(pod.Namespace, pod.Spec)
	}
	if waiting == "" && awaitsAnnotation(pod) {
		waiting = "PodInitializing"
	}
	if waiting == "" {
		phase, state = corev1.PodRunning, n.Run(pod)
	}
	switch state {
	case Crashing:
		waiting = "CrashLoopBackOff"
	case Succeeded:
		phase = corev1.PodSucceeded
	case Failed:
		phase = corev1.PodFailed
	}
	if phase == pod.Status.Phase && IsReady(pod) == (state == Ready) && WaitingReason(pod) == waiting {
		return
	}

	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name}
	if waiting != "" {
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: waiting}
	}
	if state == Failed {
		container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Message: "it did not work"}
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: now()}
	if state == Ready {
		ready.Status = corev1.ConditionTrue
	}
	Edit(n.Server, pod, func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{
			Phase: phase, Conditions: []corev1.PodCondition{ready}, ContainerStatuses: []corev1.ContainerStatus{container},
		}
	})
}

// awaitsAnnotation stands for an init container that waits until the downward API shows it an annotation.
func awaitsAnnotation(pod *corev1.Pod) bool {
	return len(pod.Spec.InitContainers) > 0 && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.DownwardAPI != nil && pod.Annotations[strings.Split(volume.DownwardAPI.Items[0].FieldRef.FieldPath, "'")[1]] == ""
	})
}

// WhyNotStarting returns the kubelet's reason why a pod's container cannot be started, or "".
func (s *Server) WhyNotStarting(namespace string, pod corev1.PodSpec) string {
	container := pod.Containers[0]
	if strings.Contains(container.Image, MissingImage) {
		return "ImagePullBackOff"
	}
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil && Get[corev1.ConfigMap](s, namespace, source.ConfigMapRef.Name) == nil {
			return "CreateContainerConfigError"
		}
		if source.SecretRef != nil && Get[corev1.Secret](s, namespace, source.SecretRef.Name) == nil {
			return "CreateContainerConfigError"
		}
	}
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil && Get[corev1.ConfigMap](s, namespace, volume.ConfigMap.Name) == nil {
			return "ContainerCreating"
		}
	}
	return ""
}

// WaitingReason returns why a pod's container does not run, or "".
func WaitingReason(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Waiting != nil {
			return container.State.Waiting.Reason
		}
	}
	return ""
}

// IsReady reports whether a pod gets traffic.
func IsReady(pod *corev1.Pod) bool {
	conditions := pod.Status.Conditions
	return pod.DeletionTimestamp == nil && len(conditions) > 0 && conditions[0].Status == corev1.ConditionTrue
}

// ClaimOf returns the name of a pod's PersistentVolumeClaim, or "". A Job only borrows one, which does not count.
func ClaimOf(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil && pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
			return volume.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}

// newPod returns a pod of a workload.
func newPod(owner client.Object, name string, template corev1.PodTemplateSpec) *corev1.Pod {
	template = *template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = owner.GetNamespace(), name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, scheme.KindOf(owner))}
	return pod
}

// podsOf returns a workload's pods, terminating ones too.
func (s *Server) podsOf(owner client.Object) []*corev1.Pod {
	return slices.DeleteFunc(List[corev1.Pod](s, owner.GetNamespace()), func(pod *corev1.Pod) bool {
		return !metav1.IsControlledBy(pod, owner)
	})
}

// adoptPods makes a workload the controller of the pods that its selector matches and that have none.
func (s *Server) adoptPods(owner client.Object, selector map[string]string) {
	for _, pod := range List[corev1.Pod](s, owner.GetNamespace()) {
		if HasLabels(pod.Labels, selector) {
			s.adopt(owner, pod)
		}
	}
}

func (s *Server) adopt(owner, child client.Object) {
	if len(child.GetOwnerReferences()) > 0 {
		return
	}
	reference := metav1.NewControllerRef(owner, scheme.KindOf(owner))
	Edit(s, child, func(child client.Object) { child.SetOwnerReferences([]metav1.OwnerReference{*reference}) })
}

// HasLabels reports whether labels include all of a selector's.
func HasLabels(labels, selector map[string]string) bool {
	for key, value := range selector {
		if labels[key] != value {
			return false
		}
	}
	return true
}
