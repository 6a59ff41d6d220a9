//go:build linux

package bed

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pod is a pod that the node runs.
type pod struct {
	*corev1.Pod
	bed     *Bed
	node    *node
	network *os.File
	ip      string

	mu sync.Mutex
	// statuses are those of the init containers, then those of the others.
	statuses   []corev1.ContainerStatus
	phase      corev1.PodPhase
	ready      bool
	readySince metav1.Time
}

// runPod is scheduler and kubelet for one pod. ctx ends when the pod is deleted.
func (b *Bed) runPod(ctx context.Context, object *corev1.Pod) {
	if b.hollow {
		const ready = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
		persist(ctx, func() error {
			return b.Client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(ready)))
		})
		return
	}
	host := b.awaitNode(ctx, object)
	if host == nil {
		return
	}
	lasting := context.WithoutCancel(ctx)
	persist(ctx, func() error {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: object.Name, UID: object.UID}, Target: corev1.ObjectReference{Name: host.name}}
		return b.Client.SubResource("binding").Create(lasting, object, binding)
	})
	defer host.asKubelet(func() {
		persist(lasting, func() error {
			return b.Client.Delete(lasting, object, client.GracePeriodSeconds(0), client.Preconditions{UID: &object.UID})
		})
	})

	network, ip, err := b.newPodNetwork()
	if err != nil {
		report(err)
		return
	}
	defer network.Close()
	b.enforce(ctx, func(e *enforcer) { e.addresses[object.UID] = ip })
	defer b.enforce(ctx, func(e *enforcer) { delete(e.addresses, object.UID) })
	api, err := b.offerAPIServer(network)
	if err != nil {
		report(err)
		return
	}
	defer api.Close()
	p := &pod{Pod: object, bed: b, node: host, network: network, ip: ip.String(), phase: corev1.PodPending, readySince: metav1.Now()}
	for _, c := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		p.statuses = append(p.statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: waiting("PodInitializing", "")})
	}

	p.followFields(ctx)
	phase := corev1.PodFailed
	if p.awaitVolumes(ctx) && p.runContainers(ctx) {
		phase = corev1.PodSucceeded
	}
	p.update(ctx, func() { p.phase = phase })
	<-ctx.Done()
}

// runContainers reports whether all ended well.
func (p *pod) runContainers(ctx context.Context) bool {
	var sidecars sync.WaitGroup
	sidecarContext, stopSidecars := context.WithCancel(context.WithoutCancel(ctx))
	defer sidecars.Wait()
	defer stopSidecars()

	for i, c := range p.Spec.InitContainers {
		policy := corev1.RestartPolicyOnFailure
		if p.Spec.RestartPolicy == corev1.RestartPolicyNever {
			policy = corev1.RestartPolicyNever
		}
		if c.RestartPolicy != nil {
			sidecars.Go(func() { p.supervise(sidecarContext, c, &p.statuses[i], corev1.RestartPolicyAlways) })
		} else if !p.supervise(ctx, c, &p.statuses[i], policy) {
			return false
		}
	}
	var mains sync.WaitGroup
	succeeded := make([]bool, len(p.Spec.Containers))
	for i, c := range p.Spec.Containers {
		mains.Go(func() {
			succeeded[i] = p.supervise(ctx, c, &p.statuses[len(p.Spec.InitContainers)+i], p.Spec.RestartPolicy)
		})
	}
	mains.Wait()
	return !slices.Contains(succeeded, false)
}

// update changes the pod's status, and writes it. On a dead node it waits for the revival.
func (p *pod) update(ctx context.Context, change func()) {
	p.node.kubelet.RLock()
	defer p.node.kubelet.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	initial, mains := p.statuses[:len(p.Spec.InitContainers)], p.statuses[len(p.Spec.InitContainers):]
	if p.phase == corev1.PodPending && slices.ContainsFunc(mains, func(s corev1.ContainerStatus) bool { return s.State.Running != nil }) {
		p.phase = corev1.PodRunning
	}
	if ready := !slices.ContainsFunc(p.statuses, func(s corev1.ContainerStatus) bool { return !s.Ready }) && p.phase == corev1.PodRunning; ready != p.ready {
		p.ready, p.readySince = ready, metav1.Now()
	}
	condition := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: p.readySince}
	if !p.ready {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "ContainersNotReady", "a container is not ready"
	}

	patch, err := json.Marshal(corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: p.UID}, Status: corev1.PodStatus{
		Phase: p.phase, PodIP: p.ip, PodIPs: []corev1.PodIP{{IP: p.ip}}, HostIP: NodeAddress, StartTime: &p.CreationTimestamp,
		Conditions: []corev1.PodCondition{condition}, InitContainerStatuses: initial, ContainerStatuses: mains,
	}})
	report(err)
	ctx = context.WithoutCancel(ctx)
	persist(ctx, func() error {
		return p.bed.Client.Status().Patch(ctx, p.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
	})
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// PodLog returns what a container has printed.
func (b *Bed) PodLog(object *corev1.Pod, container string) string {
	output, _ := os.ReadFile(b.file("pods", string(object.UID), container+".log"))
	return string(output)
}
