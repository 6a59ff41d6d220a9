//go:build linux

package harness

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// The one user of a Kafka, which authenticates with SASL PLAIN.
const (
	KafkaUser     = "restate"
	KafkaPassword = "correct-horse"
)

const kafkaPartitions = 3

// Kafka is a broker at a private address, which a pod reaches only if a NetworkPolicy allows that. It creates a topic
// at its first use.
type Kafka struct {
	// Broker is its host and port.
	Broker string
	world  *World
	client *kgo.Client
}

// StartKafka starts Apache Kafka with -long, and otherwise franz-go's kfake. It lasts until the test ends.
func (w *World) StartKafka() *Kafka {
	w.Helper()
	host := fmt.Sprint("10.250.0.", names.Add(1))
	w.Must(Bed.AddOutsideAddress(w.Context(), host))
	k := &Kafka{Broker: host + ":9092", world: w}
	if IsLong() {
		w.startApacheKafka(host)
	} else {
		fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(kafkaPartitions),
			kfake.EnableSASL(), kfake.Superuser("PLAIN", KafkaUser, KafkaPassword),
			kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, k.Broker) }))
		w.Must(err)
		w.Cleanup(fake.Close)
	}

	var err error
	k.client, err = kgo.NewClient(kgo.SeedBrokers(k.Broker), kgo.AllowAutoTopicCreation(),
		kgo.SASL(plain.Auth{User: KafkaUser, Pass: KafkaPassword}.AsMechanism()))
	w.Must(err)
	w.Cleanup(k.client.Close)
	w.Eventually(func() error { return k.client.Ping(w.Context()) })
	return k
}

func (w *World) startApacheKafka(host string) {
	w.Helper()
	folder := w.TempDir()
	config := filepath.Join(folder, "server.properties")
	w.Must(os.WriteFile(config, fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[1]s:9093
controller.listener.names=CONTROLLER
listeners=SASL_PLAINTEXT://%[1]s:9092,CONTROLLER://%[1]s:9093
listener.security.protocol.map=SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=SASL_PLAINTEXT
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%[2]q password=%[3]q user_%[2]s=%[3]q;
log.dirs=%[4]s/data
num.partitions=%[5]d
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
group.initial.rebalance.delay.ms=0
`, host, KafkaUser, KafkaPassword, folder, kafkaPartitions), 0o600))

	java := func(args ...string) *exec.Cmd {
		options := []string{"-Xmx512m", "-XX:-UsePerfData", "-cp", bed.Path(".tools", "kafka", "libs", "*")}
		return exec.Command(bed.Path(".tools", "java", "bin", "java"), append(options, args...)...)
	}
	if output, err := java("kafka.tools.StorageTool", "format", "-t", "q1Sh-9_ISia_zwGINzRvyQ", "-c", config).CombinedOutput(); err != nil {
		w.Fatalf("Formatting Kafka's storage: %v. Run hack/fetch kafka\n%s", err, output)
	}
	broker := java("kafka.Kafka", config)
	w.Must(broker.Start())
	w.Cleanup(func() {
		w.Must(broker.Process.Signal(syscall.SIGKILL))
		_ = broker.Wait() // It reports that signal.
	})
}

// Use returns the patch that gives a RestateCluster this Kafka under the name main. The password is in the Secret kafka.
func (k *Kafka) Use() string {
	return fmt.Sprintf(`spec: {kafkaClusters: [{name: main, brokers: [%q],
  properties: {security.protocol: SASL_PLAINTEXT, sasl.mechanism: PLAIN, sasl.username: %s},
  credentials: [{property: sasl.password, secretName: kafka, key: password}]}]}`, k.Broker, KafkaUser)
}

// Produce writes an empty record for each of the keys from first up to, and without, last.
func (k *Kafka) Produce(topic string, first, last int) {
	k.world.Helper()
	var records []*kgo.Record
	for key := first; key < last; key++ {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, key)})
	}
	k.world.Must(k.client.ProduceSync(k.world.Context(), records...).FirstErr())
}

// LetOperatorRead grants the operator a Secret in the test's namespace.
func (w *World) LetOperatorRead(secret string) {
	w.Helper()
	w.Kubectl("", "create", "role", secret, "--verb=list,watch", "--resource=secrets", "--resource-name="+secret)
	w.Kubectl("", "create", "rolebinding", secret, "--role="+secret, "--serviceaccount=restate-operator:restate-operator")
}

// Subscription is a Kafka subscription as Restate lists it.
type Subscription struct {
	ID, Source, Sink string
	Options          map[string]string
}

// Subscriptions returns those of the service.
func (s *Service) Subscriptions() []Subscription {
	s.Helper()
	var reply struct{ Subscriptions []Subscription }
	s.Admin(http.MethodGet, "/subscriptions", "", &reply)
	return slices.DeleteFunc(reply.Subscriptions, func(listed Subscription) bool {
		return !strings.HasPrefix(listed.Sink, "service://"+s.Handler+"/")
	})
}

// OnlySubscription fails the test unless the service has exactly one.
func (s *Service) OnlySubscription() Subscription {
	s.Helper()
	all := s.Subscriptions()
	if len(all) != 1 {
		s.Fatalf("%s has the subscriptions %+v, and not just one", s.Handler, all)
	}
	return all[0]
}
