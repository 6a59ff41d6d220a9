package restate

// Server is what a node's admin API says of that node.
type Server struct {
	Version Version
	// IngressHost is the node's own address, unless its configuration names another.
	IngressHost string
	// EnforcesLimits is false for a server that stores concurrency rules, and holds no call to them.
	EnforcesLimits bool
}

// Masked is what Restate shows in place of a credential.
const Masked = "***"

// KafkaMark is the property in which the operator marks its Kafka clusters and subscriptions. librdkafka refuses a
// property that it does not know, and only reports this one to the brokers.
const KafkaMark = "client.software.version"

// KafkaCluster is a Kafka cluster that subscriptions can name.
type KafkaCluster struct {
	Name string `json:"name"`
	// Properties are librdkafka's. Those that are sent to Restate hold credentials.
	Properties map[string]string `json:"properties"`
}

// Rule is a concurrency rule.
type Rule struct {
	Pattern     string
	Concurrency int64
	Description string
	Disabled    bool
	// Version is 0 for a rule that Restate does not have yet.
	Version int64
}
