package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// observeAdmin reads the Kafka clusters and the concurrency rules that Restate has, if the cluster has any to keep.
func (r reader) observeAdmin(ctx context.Context, seen decide.Observed, dial dialer) decide.Admin {
	keepsKafka, keepsLimits := decide.KeepsKafka(seen), decide.KeepsLimits(seen)
	if !keepsKafka && !keepsLimits || !decide.MayAskAdmin(seen) {
		return decide.Admin{}
	}
	found := decide.Admin{IsAsked: true, Secrets: map[string]*corev1.Secret{}, SecretErrs: map[string]error{}}
	client, err := dial.admin()
	if err == nil {
		found.Server, err = client.Server(ctx)
	}
	found.KafkaErr, found.RulesErr = err, err
	if version := found.Server.Version; err == nil && keepsLimits && !version.Lacks(restate.Limits) {
		found.Rules, found.RulesErr = client.Rules(ctx)
	}
	if !keepsKafka {
		return found
	}

	if version := found.Server.Version; err == nil && !version.Lacks(restate.KafkaClusters) {
		found.KafkaClusters, found.KafkaErr = client.KafkaClusters(ctx)
	}
	for _, kafka := range seen.Cluster.Spec.KafkaClusters {
		for _, credential := range kafka.Credentials {
			name := credential.SecretName
			found.Secrets[name], found.SecretErrs[name] = r.secret(ctx, seen.Cluster.Name, name, "spec.kafkaClusters")
		}
	}
	return found
}
