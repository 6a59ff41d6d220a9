//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// node is what stands behind a Node object. The default node has no zone.
type node struct {
	name, zone string
	// kubelet is locked while the node is dead. Whatever a kubelet does holds it for reading, and so waits.
	kubelet sync.RWMutex
	// unreachable is guarded by the scheduler's mutex.
	unreachable bool
}

// asKubelet runs an action once the node is alive, and keeps the node alive meanwhile.
func (n *node) asKubelet(action func()) {
	n.kubelet.RLock()
	defer n.kubelet.RUnlock()
	action()
}

// AddZones adds a Node named bed-ZONE for each zone, in the region "bed". A zone that exists is left as it is.
func (b *Bed) AddZones(ctx context.Context, zones ...string) error {
	b.scheduler.mu.Lock()
	defer b.scheduler.mu.Unlock()
	for _, zone := range zones {
		if b.scheduler.nodeIn(zone) != nil {
			continue
		}
		added := &node{name: defaultNodeName + "-" + zone, zone: zone}
		labels := map[string]string{corev1.LabelTopologyRegion: "bed", corev1.LabelTopologyZone: zone}
		if err := b.createNode(ctx, added.name, labels); err != nil {
			return err
		}
		// Admission taints a new Node as not ready, and the bed has no controller that would undo that.
		if err := b.setNodeHealth(ctx, added, true); err != nil {
			return err
		}
		b.scheduler.nodes = append(b.scheduler.nodes, added)
	}
	return nil
}

// KillZone kills the containers in a zone, and its kubelet. Until revive is called, nothing starts there, and a
// deleted pod stays Terminating unless it is deleted by force. Calling revive again does nothing.
func (b *Bed) KillZone(ctx context.Context, zone string) (revive func(), err error) {
	dead, err := b.scheduler.markUnreachable(zone)
	if err != nil {
		return nil, err
	}
	dead.kubelet.Lock()
	revive = sync.OnceFunc(func() {
		// A test's context has ended by the time that its cleanup runs.
		lasting := context.WithoutCancel(ctx)
		persist(lasting, func() error { return b.setNodeHealth(lasting, dead, true) })
		dead.kubelet.Unlock()
		b.scheduler.markReachable(dead)
	})
	b.running.killOn(dead)
	if err := errors.Join(b.setNodeHealth(ctx, dead, false), b.markPodsNotReady(ctx, dead)); err != nil {
		revive()
		return nil, err
	}
	return revive, nil
}

// setNodeHealth writes the condition and the taints that the node lifecycle controller would.
func (b *Bed) setNodeHealth(ctx context.Context, n *node, reachable bool) error {
	var before corev1.Node
	if err := b.Client.Get(ctx, client.ObjectKey{Name: n.name}, &before); err != nil {
		return err
	}
	after, now := before.DeepCopy(), metav1.Now()
	after.Spec.Taints = slices.DeleteFunc(after.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	})
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastTransitionTime: now}
	if !reachable {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
		for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
			after.Spec.Taints = append(after.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect, TimeAdded: &now})
		}
	}
	after.Status.Conditions = []corev1.NodeCondition{ready}
	return errors.Join(
		b.Client.Status().Patch(ctx, after.DeepCopy(), client.MergeFrom(&before)),
		b.Client.Patch(ctx, after, client.MergeFrom(&before)),
	)
}

// markPodsNotReady changes only the Ready condition. With no kubelet to say otherwise, the containers seem to run.
func (b *Bed) markPodsNotReady(ctx context.Context, n *node) error {
	var pods corev1.PodList
	err := b.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": n.name})
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"False","lastTransitionTime":%q}]}}`,
		metav1.Now().ToUnstructured())
	for _, object := range pods.Items {
		if IsReady(&object) {
			err = errors.Join(err, client.IgnoreNotFound(b.Client.Status().Patch(ctx, &object, client.RawPatch(types.StrategicMergePatchType, patch))))
		}
	}
	return err
}
