package build

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// BrokersProperty lists a Kafka cluster's bootstrap brokers.
	BrokersProperty = "bootstrap.servers"
	// kafkaMarkPrefix comes before a digest that tells credentials apart, since Restate masks them.
	kafkaMarkPrefix = meta.Operator + "-"
)

// IsOurKafkaCluster reports whether the operator has written a Kafka cluster that Restate has.
func IsOurKafkaCluster(cluster restate.KafkaCluster) bool {
	return strings.HasPrefix(cluster.Properties[restate.KafkaMark], kafkaMarkPrefix)
}

// KafkaCluster returns what to send to Restate, and the credentials in that. secrets has each that the spec names.
func KafkaCluster(
	spec v1.KafkaCluster, secrets map[string]*corev1.Secret,
) (_ restate.KafkaCluster, credentials []string, _ error) {
	properties := maps.Collect(maps.All(spec.Properties))
	properties[BrokersProperty] = strings.Join(spec.Brokers, ",")
	mark := sha256.New()
	// Restate masks some properties that are no secret too, such as the user's name.
	fmt.Fprint(mark, spec.Properties)
	for _, credential := range spec.Credentials {
		secret := secrets[credential.SecretName]
		// An editor or echo ends a file with a line break, and no password does.
		value := strings.TrimRight(string(secret.Data[credential.Key]), "\r\n")
		if value == "" || !utf8.ValidString(value) {
			return restate.KafkaCluster{}, nil, result.Invalid(meta.SecretKeyNotFound,
				"Secret %s/%s has no text under the key %q, which Kafka cluster %s needs for %s. "+
					"Add it, or correct spec.kafkaClusters",
				secret.Namespace, secret.Name, credential.Key, spec.Name, credential.Property)
		}
		properties[credential.Property], credentials = value, append(credentials, value)
		// Only those who may read the Secret know its UID, so nobody else can test a guess against the mark.
		keyed := hmac.New(sha256.New, []byte(secret.UID))
		keyed.Write([]byte(credential.Property + "=" + value))
		mark.Write(keyed.Sum(nil))
	}
	properties[restate.KafkaMark] = fmt.Sprintf("%s%.8x", kafkaMarkPrefix, mark.Sum(nil))
	return restate.KafkaCluster{Name: spec.Name, Properties: properties}, credentials, nil
}

// kafkaEgress lets the nodes reach the brokers. A NetworkPolicy cannot name a host, and the bootstrap brokers tell of
// others, so the default is wider than the listed ones.
func (b Builder) kafkaEgress() (rules []egressRule) {
	for _, cluster := range b.Cluster.Spec.KafkaClusters {
		for _, rule := range cluster.Egress {
			rules = append(rules, egressRule(rule))
		}
		if len(cluster.Egress) == 0 {
			rules = append(rules, brokerEgress(cluster.Brokers)...)
		}
	}
	return rules
}

func brokerEgress(brokers []string) (rules []egressRule) {
	type destination struct{ namespace, port string }
	var seen []destination
	for _, broker := range brokers {
		host, port, _ := net.SplitHostPort(broker) // The CRD admits only host:port.
		to, labels := destination{port: port}, strings.Split(host, ".")
		if at := slices.Index(labels, "svc"); at >= 2 {
			to.namespace = labels[at-1]
		}
		if slices.Contains(seen, to) {
			continue
		}
		seen = append(seen, to)
		number, _ := strconv.ParseInt(port, 10, 32)
		rule := egressRule{Ports: pods.TCP(int32(number))}
		if to.namespace != "" {
			rule.To = []peer{podsIn(to.namespace, nil)}
		}
		rules = append(rules, rule)
	}
	return rules
}
