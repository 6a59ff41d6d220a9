package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

// actor carries out one plan.
type actor struct {
	request *request
	dial    dialer
	memory  *memory
}

func (a actor) carryOut(ctx context.Context, plan decide.Plan) decide.Failures {
	if err := a.request.Act(ctx, plan.Protection, a.do); err != nil {
		return decide.Failures{Protection: err}
	}
	return decide.Failures{
		Actions:   a.request.Act(ctx, plan.Actions, a.do),
		Growth:    a.request.Act(ctx, plan.Growth, a.do),
		Locations: a.request.Act(ctx, plan.Locations, a.do),
		Schedule:  a.request.Act(ctx, plan.Schedule, a.do),
		Kafka:     a.keepKafkaClusters(ctx, plan.Kafka),
		Limits:    a.request.Act(ctx, plan.Limits, a.callAdmin),
	}
}

func (a actor) do(ctx context.Context, next action.Action) error {
	switch next := next.(type) {
	case decide.CallNodes:
		return a.callNodes(ctx, next)
	case decide.PostponeCanary:
		a.memory.canaryRetry = next.Retry
		return nil
	case decide.NoteAttributes:
		a.memory.noteAttributes(next)
		return nil
	}
	return fmt.Errorf("a RestateCluster has no action %T", next)
}

func (a actor) callAdmin(ctx context.Context, next action.Action) error {
	client, err := a.dial.admin()
	if err != nil {
		return err
	}
	writer := admin.Writer{Client: client}
	switch next := next.(type) {
	case decide.SetKafkaCluster:
		return writer.SetKafkaCluster(ctx, next.Cluster, next.Credentials)
	case decide.RemoveKafkaCluster:
		err := writer.RemoveKafkaCluster(ctx, next.Name)
		if restate.IsConflict(err) {
			return &decide.KafkaInUseError{Name: next.Name, Err: err}
		}
		return err
	case decide.SetRules:
		return writer.SetRules(ctx, next.Rules)
	case decide.RemoveRules:
		return writer.RemoveRules(ctx, next.Rules)
	}
	return fmt.Errorf("%T is no call to the admin API", next)
}

func (a actor) callNodes(ctx context.Context, call decide.CallNodes) error {
	var err error
	for _, pod := range call.Pods {
		if err = callNode(ctx, a.dial.node(pod), call); err == nil {
			return nil
		}
	}
	return &decide.NodeError{Err: err}
}

func callNode(ctx context.Context, client node.Client, call decide.CallNodes) error {
	switch call.Kind {
	case nodes.Provision:
		return client.Provision(ctx, call.Partitions, call.Copies.Nodes)
	case nodes.SetReplication:
		return client.Replicate(ctx, call.Copies)
	case nodes.LeaveMetadata:
		return client.RemoveMetadataMember(ctx, call.ID)
	case nodes.ExtendLogs:
		return forEachLog(ctx, call.Logs, client.ExtendLog)
	case nodes.Snapshot:
		return forEachLog(ctx, call.Logs, client.Snapshot)
	case nodes.TrimLogs:
		return forEachLog(ctx, call.Logs, client.SnapshotAndTrim)
	default:
		return fmt.Errorf("%s is no call to a node", call.Kind)
	}
}

func forEachLog(ctx context.Context, logs []uint64, call func(context.Context, uint64) error) error {
	for _, log := range logs {
		if err := call(ctx, log); err != nil {
			return err
		}
	}
	return nil
}

// keepKafkaClusters tries each list of calls, and returns the first failure.
func (a actor) keepKafkaClusters(ctx context.Context, lists []action.List) (first error) {
	for _, calls := range lists {
		first = cmp.Or(first, a.request.Act(ctx, calls, a.callAdmin))
	}
	return first
}
