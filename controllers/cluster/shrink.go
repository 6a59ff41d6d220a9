package cluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// The values of a volume's MembershipAnnotation. The rest of a removal's state is in Restate.
const (
	member = "member"
	// draining can still be undone.
	draining = "draining"
	// retired holds nothing that the cluster needs, and must never start again.
	retired = "retired"
)

func membership(claim *corev1.PersistentVolumeClaim) string {
	if claim == nil {
		return ""
	}
	return claim.Annotations[meta.MembershipAnnotation]
}

func (p *pass) claim(ordinal int32) *corev1.PersistentVolumeClaim {
	return watch.Get[corev1.PersistentVolumeClaim](p.Cache, p.Key.Name, build.ClaimName(ordinal))
}

func (p *pass) wantedNodes() int32 {
	if p.live == nil {
		return ptr.Deref(p.Object.Spec.Compute.Replicas, 1)
	}
	return ptr.Deref(p.Object.Spec.Compute.Replicas, p.build.LiveNodes)
}

func (p *pass) drains() bool { return p.Object.Spec.Cluster.ScaleDown != v1.ScaleDownImmediate }

// allowedNodes is the spec's count as far as it is safe now: no node stops before it has drained, and no retired volume starts.
func (p *pass) allowedNodes() int32 {
	allowed := p.wantedNodes()
	if allowed == 0 {
		return 0
	}
	if p.drains() && !p.holdsNothing(p.build.LiveNodes-1) {
		allowed = max(allowed, p.build.LiveNodes)
	} else if p.drains() {
		allowed = max(allowed, p.build.LiveNodes-1)
	}
	all := watch.Children[corev1.PersistentVolumeClaim](p.Cache, p.Object)
	for _, claim := range all {
		// A stopped cluster starts with all its members, and shrinks from there.
		if state := membership(claim); p.drains() && p.build.LiveNodes == 0 && claim.DeletionTimestamp == nil && (state == member || state == draining) {
			allowed = max(allowed, build.OrdinalOf(claim)+1)
		}
	}
	for _, claim := range all {
		if membership(claim) == retired {
			allowed = min(allowed, build.OrdinalOf(claim))
		}
	}
	return allowed
}

// holdsNothing is true of a node that has never joined, such as one that could not be scheduled.
func (p *pass) holdsNothing(ordinal int32) bool {
	if ordinal < 0 || int(ordinal) >= len(p.seen.Pods) || membership(p.claim(ordinal)) != "" {
		return false
	}
	pod := p.seen.Pods[ordinal]
	if p.seen.Survey != nil {
		return p.seen.Member(pod.Name) == nil && (pod.Health == nil || pod.Health.Incarnation == "")
	}
	return !pod.Running && !p.Object.Status.Provisioned && !slices.ContainsFunc(p.claims(), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[meta.VersionAnnotation] != "" || claim.CreationTimestamp.Before(&p.Object.CreationTimestamp)
	}) && p.live.Status.ReadyReplicas == 0
}

// markMembers notes which volumes the cluster needs.
func (p *pass) markMembers(ctx context.Context) (outcome.Outcome, error) {
	for _, claim := range p.claims() {
		ordinal, state := build.OrdinalOf(claim), membership(claim)
		switch {
		case p.seen.Survey == nil:
		case state == "" && ordinal < p.build.LiveNodes && p.seen.Member(nodes.Name(ordinal)) != nil:
			state = member
		case state == member && ordinal >= max(p.build.LiveNodes, p.wantedNodes()):
			// It was stopped without draining.
			state = ""
		}
		if err := p.markVolume(ctx, claim, meta.MembershipAnnotation, state); err != nil {
			return proceed(err)
		}
	}
	return proceed(nil)
}

// shrink takes the last node out, one step per pass, or gives one its work back if the spec wants it again.
func (p *pass) shrink(ctx context.Context) (outcome.Outcome, error) {
	last := p.build.LiveNodes - 1
	for _, claim := range p.claims() {
		if membership(claim) == retired && len(p.seen.Pods) > 0 {
			return p.forget(ctx, claim)
		}
	}
	switch {
	case len(p.seen.Pods) == 0 || p.wantedNodes() == 0 || *p.live.Spec.Replicas < p.build.LiveNodes:
	case last >= p.wantedNodes():
		return p.drain(ctx, last)
	default:
		for _, claim := range p.claims() {
			if membership(claim) == draining && build.OrdinalOf(claim) <= last {
				return p.undrain(ctx, claim)
			}
		}
	}
	return proceed(p.Writer.Remove(ctx, p.build.Control(nil)))
}

func (p *pass) drain(ctx context.Context, ordinal int32) (outcome.Outcome, error) {
	name, claim, survey := nodes.Name(ordinal), p.claim(ordinal), p.seen.Survey
	copies := p.Object.Spec.Cluster.Replication
	if survey != nil {
		copies = max(copies, nodes.Copies(survey.PartitionReplication), nodes.Copies(survey.LogReplication))
	}
	node := p.seen.Member(name)
	switch refusal, awaited := nodes.CheckShrink(p.wantedNodes(), copies, p.build.HasSnapshots()), p.seen.Awaited(name); {
	case refusal.Objects():
		return refusal, nil
	case p.unreachable():
		return nodes.Refuse("The operator cannot ask the nodes on port 5122, and so cannot drain %s", name), nil
	case survey != nil && (node == nil || claim == nil):
		return nodes.Refuse("%s is no member of the cluster of the other nodes, and may have data of its own", name), nil
	case awaited != "":
		return p.reportStep(name, nodes.Step{Name: "Wait", Doing: "waiting for " + awaited}), nil
	}
	if err := p.Confirm(ctx); err != nil {
		return proceed(err)
	}
	if err := p.markVolume(ctx, claim, meta.MembershipAnnotation, draining); err != nil {
		return proceed(err)
	}

	step := p.seen.Drain(node)
	var failure error
	switch step.Name {
	case nodes.MovePartitions:
	case nodes.ExtendLogs:
		failure = p.asked.ExtendLog(ctx, step.Log)
	case nodes.LeaveMetadata:
		failure = p.leaveMetadata(ctx, node.ID)
	case nodes.TrimLogs:
		failure = p.asked.SnapshotAndTrim(ctx, step.Log)
	case nodes.Stop:
		// A volume is deleted on this, so a second survey must agree.
		if p.drainedSince(name) >= nodes.Settle {
			return p.reportStep(name, step), p.markVolume(ctx, claim, meta.MembershipAnnotation, retired)
		}
	default:
		return p.control(ctx, name, step)
	}
	report := p.reportStep(name, step)
	if failure != nil {
		return outcome.Fail(meta.ShrinkFailed, "%s. %v", report.Message, failure), nil
	}
	return report, nil
}

// drainedSince returns how long each pass has found nothing left on a node.
func (p *pass) drainedSince(name string) time.Duration {
	if stored := p.Stored.Status.Shrink; stored == nil || *stored != (v1.ShrinkStatus{Node: name, Step: nodes.Stop}) {
		p.steadiness.Delete(p.Key)
		return 0
	}
	return p.steady
}

// leaveMetadata asks each node, since only the metadata leader can do it.
func (p *pass) leaveMetadata(ctx context.Context, id restate.NodeID) (err error) {
	for _, pod := range p.seen.Pods {
		if pod.Health == nil {
			continue
		}
		if err = p.node(pod.Name).RemoveMetadataMember(ctx, id); err == nil {
			break
		}
	}
	return err
}

// forget removes what is left of a drained node. Its volume would join as a new node, and fail.
func (p *pass) forget(ctx context.Context, claim *corev1.PersistentVolumeClaim) (outcome.Outcome, error) {
	name := nodes.Name(build.OrdinalOf(claim))
	if p.pod(name) != nil || p.seen.Survey == nil {
		return p.reportStep(name, nodes.Step{Name: nodes.Stop, Doing: "stopping its pod"}), nil
	}
	step := p.seen.Forget(name)
	if step.Command != nil {
		return p.control(ctx, name, step)
	}
	p.Note(meta.NodeRemoved, "Removed %s from the cluster, and deleted its volume", name)
	return p.reportStep(name, step), p.Writer.Delete(ctx, claim, metav1.DeletePropagationBackground)
}

func (p *pass) undrain(ctx context.Context, claim *corev1.PersistentVolumeClaim) (outcome.Outcome, error) {
	name := nodes.Name(build.OrdinalOf(claim))
	node := p.seen.Member(name)
	if node == nil {
		return p.reportStep(name, nodes.Step{Name: "Wait", Doing: "waiting for a survey"}), nil
	}
	// A Job that still runs could drain it after all, and one that has just ended may not show in the survey.
	if step, needed := nodes.Undrain(node); needed || p.controlJob() != nil {
		return p.control(ctx, name, step)
	}
	return proceed(p.markVolume(ctx, claim, meta.MembershipAnnotation, member))
}

func (p *pass) reportStep(name string, step nodes.Step) outcome.Outcome {
	p.Object.Status.Shrink = &v1.ShrinkStatus{Node: name, Step: step.Name}
	return outcome.Wait(meta.Shrinking, "Node %s: %s", name, step.Doing)
}
