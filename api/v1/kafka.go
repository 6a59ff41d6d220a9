package v1

// KafkaCluster is a Kafka cluster that the subscriptions of RestateDeployments can name.
type KafkaCluster struct {
	// The name by which subscriptions refer to it.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// The bootstrap brokers, each as host:port.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=259
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$`
	Brokers []string `json:"brokers"`

	// Properties of librdkafka, such as security.protocol. Anyone who can read this object can read them.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="!self.exists(k, k in ['sasl.password', 'ssl.key.pem', 'ssl.key.password', 'ssl.keystore.password', 'sasl.oauthbearer.client.secret'])",message="a password, a key or a client secret belongs in a Secret. Name it under credentials"
	// +kubebuilder:validation:XValidation:rule="!self.exists(k, k in ['bootstrap.servers', 'metadata.broker.list', 'client.software.version'])",message="the operator sets bootstrap.servers, metadata.broker.list and client.software.version. Put the brokers under brokers"
	Properties map[string]string `json:"properties,omitempty"`

	// Properties whose values come from Secrets in the cluster's namespace. A new value reaches Restate without a
	// restart. The operator needs permission to list and watch those Secrets.
	// +listType=map
	// +listMapKey=property
	// +kubebuilder:validation:MaxItems=16
	Credentials []KafkaCredential `json:"credentials,omitempty"`

	// What the nodes may reach for this Kafka cluster. By default that is the brokers' ports: in their namespace if
	// they are named as Services, such as kafka.streams.svc, and otherwise at any address.
	// +listType=atomic
	Egress []EgressRule `json:"egress,omitempty"`
}

// KafkaCredential gives a property of librdkafka the value of one key of a Secret.
type KafkaCredential struct {
	// The property, such as sasl.password or ssl.key.pem.
	// +kubebuilder:validation:Pattern=`^(sasl|ssl)\.[a-z0-9._]+$`
	Property string `json:"property"`

	SecretKey `json:",inline"`
}

// KafkaClusterStatus is a Kafka cluster that the operator keeps in Restate.
type KafkaClusterStatus struct {
	// The Kafka cluster's name.
	Name string `json:"name"`

	// The bootstrap brokers that Restate has for it.
	Brokers string `json:"brokers,omitempty"`

	// True if Restate has the properties of the spec, and the present content of its Secrets.
	UpToDate bool `json:"upToDate"`
}
