package v1beta1

import "slices"

// Service is one of the Restate services that a RestateDeployment offers. A setting that is absent is left to the
// service's code. None of these fields is part of a version's name, so changing one restarts no pod.
type Service struct {
	// The service's name in Restate, as its code gives it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][A-Za-z0-9._-]*$`
	Name string `json:"name"`

	// Whether Restate's ingress accepts calls to the service. Other services and Kafka can always call it.
	// Each registration makes the service public for a moment, unless its code declares it private too.
	Public *bool `json:"public,omitempty"`

	// How long the results of idempotent calls are kept.
	IdempotencyRetention ServiceDuration `json:"idempotencyRetention,omitempty"`

	// How long the results of workflows are kept. Only a workflow has this setting.
	WorkflowCompletionRetention ServiceDuration `json:"workflowCompletionRetention,omitempty"`

	// How long the journals of finished invocations are kept.
	JournalRetention ServiceDuration `json:"journalRetention,omitempty"`

	// How long an idle attempt runs before it is asked to suspend.
	InactivityTimeout ServiceDuration `json:"inactivityTimeout,omitempty"`

	// How long after the inactivity timeout an attempt that has not suspended is aborted.
	AbortTimeout ServiceDuration `json:"abortTimeout,omitempty"`

	// The Kafka topics whose records invoke the service.
	// +listType=map
	// +listMapKey=cluster
	// +listMapKey=topic
	// +listMapKey=handler
	// +kubebuilder:validation:MaxItems=32
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
}

// ServiceDuration is a length of time in days, hours, minutes, seconds and milliseconds, such as 7d or 1h30m.
// +kubebuilder:validation:MinLength=2
// +kubebuilder:validation:Pattern=`^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$`
type ServiceDuration string

// Subscription makes each record of a Kafka topic invoke a handler.
type Subscription struct {
	// The name of a Kafka cluster that Restate knows, as from a RestateCluster's spec.kafkaClusters.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][A-Za-z0-9._-]*$`
	Cluster string `json:"cluster"`

	// The topic's name.
	// +kubebuilder:validation:MaxLength=249
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_-][A-Za-z0-9._-]*$`
	Topic string `json:"topic"`

	// The handler that each record invokes.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_]+$`
	Handler string `json:"handler"`

	// The consumer group, under which Kafka keeps the offsets. Without it a subscription keeps the group that it has,
	// and a new one gets restate.SERVICE.TOPIC. Another group does not go on from the old one's offsets.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[!-~]+$`
	Group string `json:"group,omitempty"`

	// Consumer properties of librdkafka, such as auto.offset.reset. Only those that tune the consumer are allowed,
	// because the others could send the Kafka cluster's credentials elsewhere, or run a program in Restate's pods.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['auto.offset.reset', 'auto.commit.interval.ms', 'client.id', 'client.rack', 'fetch.max.bytes', 'fetch.min.bytes', 'fetch.wait.max.ms', 'heartbeat.interval.ms', 'isolation.level', 'max.partition.fetch.bytes', 'max.poll.interval.ms', 'partition.assignment.strategy', 'queued.max.messages.kbytes', 'queued.min.messages', 'session.timeout.ms', 'statistics.interval.ms'])",message="the options are auto.offset.reset, auto.commit.interval.ms, client.id, client.rack, fetch.max.bytes, fetch.min.bytes, fetch.wait.max.ms, heartbeat.interval.ms, isolation.level, max.partition.fetch.bytes, max.poll.interval.ms, partition.assignment.strategy, queued.max.messages.kbytes, queued.min.messages, session.timeout.ms and statistics.interval.ms. Set the group in the field group, and any other property on the Kafka cluster"
	Options map[string]string `json:"options,omitempty"`
}

// ListedService returns the entry of spec.services that has a name.
func (s *RestateDeploymentSpec) ListedService(name string) (Service, bool) {
	at := slices.IndexFunc(s.Services, func(service Service) bool { return service.Name == name })
	if at < 0 {
		return Service{}, false
	}
	return s.Services[at], true
}

// ServiceStatus is what Restate has in force for one service.
type ServiceStatus struct {
	// The service's name.
	Name string `json:"name"`

	// The version that gets the service's new invocations. It is absent if no version of this object does.
	Version string `json:"version,omitempty"`

	// Who gets the new invocations in place of this object, which has served the service before. That is a
	// RestateDeployment as NAMESPACE/NAME, or the id of a Restate deployment that belongs to none.
	TakenBy string `json:"takenBy,omitempty"`

	// The settings that are in force, under their names in spec.services. They include those of the service's code.
	Settings map[string]string `json:"settings,omitempty"`

	// The subscriptions of spec.services that Restate has. Restate does not say whether they receive records.
	// +listType=atomic
	Subscriptions []SubscriptionStatus `json:"subscriptions,omitempty"`

	// What is amiss with the service, without making the RestateDeployment unready.
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty"`
}

// SubscriptionStatus is a Kafka subscription as Restate has it.
type SubscriptionStatus struct {
	// Restate's id of the subscription.
	ID string `json:"id"`

	// The name of the Kafka cluster.
	Cluster string `json:"cluster"`

	// The topic's name.
	Topic string `json:"topic"`

	// The handler that each record invokes.
	Handler string `json:"handler"`

	// The consumer group.
	Group string `json:"group"`
}
