package v1

// Limit is one of Restate's concurrency rules. It binds only the calls that carry a scope.
type Limit struct {
	// The calls that it binds, as SCOPE, SCOPE/KEY or SCOPE/KEY/KEY. A part that is * gives each value a budget of
	// its own. The most specific rule wins.
	// +kubebuilder:validation:Pattern=`^(\*|[A-Za-z0-9_.-]{1,36})(/(\*|[A-Za-z0-9_.-]{1,36})){0,2}$`
	Pattern string `json:"pattern"`

	// How many such invocations may run at once.
	// +kubebuilder:validation:Minimum=1
	Concurrency int32 `json:"concurrency"`
}

// LimitStatus is a concurrency rule that the spec declares, or has declared and Restate still has.
type LimitStatus struct {
	// The rule's pattern.
	Pattern string `json:"pattern"`

	// The concurrency that Restate has for it. It is absent if Restate has none.
	Concurrency int64 `json:"concurrency,omitempty"`

	// True if Restate has the rule, and holds calls to it.
	Enforced bool `json:"enforced"`
}
