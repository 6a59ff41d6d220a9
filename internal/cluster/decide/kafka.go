package decide

import (
	"errors"
	"maps"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// decideKafka makes Restate's Kafka clusters match the spec. One that was made by hand is taken over if the spec has
// its name, and is left alone otherwise.
func decideKafka(seen Observed) (step, []v1.KafkaClusterStatus) {
	spec, stored := seen.Cluster.Spec.KafkaClusters, seen.Cluster.Status.KafkaClusters
	impossible := kafkaField.checkPossible(seen, seen.Admin.KafkaErr)
	switch {
	case !KeepsKafka(seen), impossible.Blocks() && len(spec) == 0:
		return step{}, nil
	case impossible.Blocks():
		return blocked(impossible), stored
	case !seen.Admin.IsAsked || seen.Admin.KafkaErr != nil:
		return blocked(kafkaField.explain(seen.Admin.KafkaErr)), stored
	}

	var writes action.List
	var statuses []v1.KafkaClusterStatus
	var lacking result.Result
	for _, declared := range spec {
		live := findKafkaCluster(seen.Admin.KafkaClusters, declared.Name)
		set, err := setKafkaCluster(seen, declared)
		status := v1.KafkaClusterStatus{Name: declared.Name, Brokers: live.Properties[build.BrokersProperty]}
		switch {
		case err != nil:
			// Restate keeps the credentials that it has.
			lacking = result.First(lacking, result.Of(err))
			lacking.Reason = kafkaField.reason
		case maps.EqualFunc(set.Cluster.Properties, live.Properties, isShownAs):
			status.UpToDate = true
		default:
			writes = append(writes, set, action.Normal(meta.KafkaConfigured, "Gave Restate the Kafka cluster %s", declared.Name))
		}
		statuses = append(statuses, status)
	}
	for _, live := range seen.Admin.KafkaClusters {
		isDeclared := slices.ContainsFunc(spec, func(declared v1.KafkaCluster) bool { return declared.Name == live.Name })
		if build.IsOurKafkaCluster(live) && !isDeclared {
			writes = append(writes, action.Confirm{}, RemoveKafkaCluster{Name: live.Name},
				action.Normal(meta.KafkaConfigured, "Removed the Kafka cluster %s from Restate", live.Name))
			statuses = append(statuses, v1.KafkaClusterStatus{Name: live.Name, Brokers: live.Properties[build.BrokersProperty]})
		}
	}
	next := kafkaField.write(len(stored) > 0, writes)
	next.result = result.First(next.result, lacking)
	return next, statuses
}

// splitAfterEvents gives each write, which its event follows, a list of its own.
func splitAfterEvents(writes action.List) (lists []action.List) {
	start := 0
	for i, write := range writes {
		if _, isEvent := write.(action.Event); isEvent {
			lists, start = append(lists, writes[start:i+1]), i+1
		}
	}
	return lists
}

func isShownAs(wanted, shown string) bool { return shown == wanted || shown == restate.Masked }

func findKafkaCluster(all []restate.KafkaCluster, name string) restate.KafkaCluster {
	if at := slices.IndexFunc(all, func(cluster restate.KafkaCluster) bool { return cluster.Name == name }); at >= 0 {
		return all[at]
	}
	return restate.KafkaCluster{}
}

func setKafkaCluster(seen Observed, declared v1.KafkaCluster) (set SetKafkaCluster, err error) {
	for _, credential := range declared.Credentials {
		if err := seen.Admin.SecretErrs[credential.SecretName]; err != nil {
			return set, err
		}
	}
	set.Cluster, set.Credentials, err = build.KafkaCluster(declared, seen.Admin.Secrets)
	return set, err
}

// explainKafka says why a write of a Kafka cluster has failed.
func explainKafka(err error) result.Result {
	if inUse, isInUse := errors.AsType[*KafkaInUseError](err); isInUse {
		// The commit that drops the subscription may be applied later.
		return result.Wait(kafkaField.reason,
			"The Kafka cluster %s has left spec.kafkaClusters, and stays in Restate while a subscription names it. "+
				"Its egress is closed, so that subscription may get no records. Drop it, or put the Kafka cluster back. "+
				"kubectl restate status -A shows who subscribes", inUse.Name)
	}
	return kafkaField.explain(err)
}
