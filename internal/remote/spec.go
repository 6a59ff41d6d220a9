// Package remote is the protocol of remote reconcilers, as functions that need no cluster: a
// RemoteOperator's spec, its templates and rules, the request, and the objects that a reply gives.
package remote

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// Spec is a RemoteOperator's spec, checked and compiled. The field names are Orkestra's.
type Spec struct {
	Name      string                           `json:"-"`
	ManagedBy string                           `json:"-"`
	Target    Resource                         `json:"-"`
	Account   v1alpha1.ServiceAccountReference `json:"-"`
	// Warnings are advice about the spec.
	Warnings []string `json:"-"`

	Box       `json:"operatorBox"`
	Admission Admission `json:"admission"`
	Notes     struct {
		Functions []Note `json:"functions"`
	} `json:"notes"`
}

// Box is the operatorBox of a Katalog entry.
type Box struct {
	Observe struct {
		Watch []Watch `json:"watch"`
	} `json:"observe"`
	PreReconcile struct {
		EnqueueGate   Gate `json:"enqueueGate"`
		ReconcileGate Gate `json:"reconcileGate"`
	} `json:"preReconcile"`
	Runtime   Runtime   `json:"runtime"`
	Reconcile Reconcile `json:"reconcile"`
	Emit      struct {
		Status struct {
			Fields []StatusField `json:"fields"`
		} `json:"status"`
		Events map[string]Event `json:"events"`
	} `json:"emit"`
}

// Note is one of spec.notes.functions: a template function without arguments, defined by the user.
type Note struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Expression  Template `json:"expression"`
}

// Resource names a kind in any of Orkestra's ways. After Parse, Group, Version, Kind and Plural are set.
type Resource struct {
	APIVersion string `json:"apiVersion"`
	Group      string `json:"group"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	// IsVersionGuessed is true if the spec gives no version for a kind that is not built in.
	IsVersionGuessed bool `json:"-"`
}

// GroupVersionKind returns the resource's kind.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// Watch is a further kind whose changes start a cycle.
type Watch struct {
	Resource
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Occasions
}

// Occasions is a list under the key "on", which YAML 1.1 reads as true unless it is quoted.
type Occasions struct {
	On   []string `json:"on"`
	True []string `json:"true"`
}

// Gate skips a cycle unless its conditions hold.
type Gate struct {
	Guard
	// FailPolicy says whether a gate that cannot be evaluated is open, which is the default, or closed.
	FailPolicy string `json:"failPolicy"`
}

// Runtime says which targets are reconciled, and when they are deleted.
type Runtime struct {
	Cleanup struct {
		Guard
		DeleteAfter Duration `json:"deleteAfter"`
	} `json:"cleanup"`
	Finalizers           []string `json:"finalizers"`
	AllowedNamespaces    []string `json:"allowedNamespaces"`
	RestrictedNamespaces []string `json:"restrictedNamespaces"`
}

// Reconcile says which server is called, and how often.
type Reconcile struct {
	Default       *bool    `json:"default"`
	Remote        *Server  `json:"remote"`
	Workers       int      `json:"workers"`
	Resync        Duration `json:"resync"`
	ForceConflict bool     `json:"forceConflict"`
	Queue         struct {
		FailureThreshold int           `json:"failureThreshold"`
		RetryBackoff     *RetryBackoff `json:"retryBackoff"`
	} `json:"queue"`
	Requeue struct {
		Guard
		After Template `json:"after"`
	} `json:"requeue"`
}

// Server says how to call the remote reconciler, and what its replies may change.
type Server struct {
	Endpoint Template `json:"endpoint"`
	Restate  *Handler `json:"restate"`
	Type     string   `json:"type"`
	Protocol string   `json:"protocol"`
	Timeout  Duration `json:"timeout"`
	Args     Args     `json:"args"`
	Auth     struct {
		SecretRef *SecretKey `json:"secretRef"`
		Env       string     `json:"env"`
		Header    string     `json:"header"`
	} `json:"auth"`
	Payload          Payload   `json:"payload"`
	ManagedResources []Managed `json:"managedResources"`

	// Orkestra has none of the fields below.
	TLS struct {
		CASecretRef *SecretKey `json:"caSecretRef"`
		// CertSecretRef names a Secret of the type kubernetes.io/tls.
		CertSecretRef *SecretName `json:"certSecretRef"`
	} `json:"tls"`
	AllowedHosts       []string  `json:"allowedHosts"`
	MaxReplyBytes      int64     `json:"maxReplyBytes"`
	WriteNamespaces    []string  `json:"writeNamespaces"`
	WriteClusterScoped bool      `json:"writeClusterScoped"`
	Adopt              string    `json:"adopt"`
	Prune              bool      `json:"prune"`
	Finalize           *Finalize `json:"finalize"`
	Strict             bool      `json:"strict"`
	DistinctSelectors  bool      `json:"distinctSelectors"`
	StatusOnError      bool      `json:"statusOnError"`
}

// The values of Server.Adopt, Finalize.OnDeadline and Gate.FailPolicy that are not their default.
const (
	AdoptUnowned    = "Unowned"
	AdoptAny        = "Any"
	ReleaseWhenLate = "Release"
	failClosed      = "closed"
)

// Handler is a handler of a Restate virtual object.
type Handler struct {
	Cluster string `json:"cluster"`
	URL     string `json:"url"`
	Object  string `json:"object"`
	Handler string `json:"handler"`
}

// SecretName names a Secret. Its namespace defaults to the operator's.
type SecretName struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// SecretKey names one value in a Secret.
type SecretKey struct {
	SecretName
	Key string `json:"key"`
}

// Payload says what to leave out of a request.
type Payload struct {
	Object   Exclusions `json:"object"`
	Children struct {
		Exclusions
		Enabled *bool `json:"enabled"`
		// Resources are by lowercase kind.
		Resources     map[string]Exclusions `json:"resources"`
		RedactSecrets bool                  `json:"redactSecrets"`
	} `json:"children"`
}

// Exclusions are the dot paths to leave out. A kind with a nil list inherits the list for all children, and one with
// an empty list is sent whole.
type Exclusions struct {
	Exclude []string `json:"exclude"`
}

// Managed is a kind that the server may return.
type Managed struct {
	Resource
	// Keep exempts the kind from pruning.
	Keep bool `json:"keep"`
}

// Finalize holds a target's deletion until the server has answered ok.
type Finalize struct {
	Deadline   Duration `json:"deadline"`
	OnDeadline string   `json:"onDeadline"`
	// If Retain holds, a target is deleted without a call to the server, and its children are orphaned.
	Retain Guard `json:"retain"`
}

// StatusField is one of emit.status.fields.
type StatusField struct {
	Guard
	Path         string   `json:"path"`
	Value        Template `json:"value"`
	Type         string   `json:"type"`
	ClearOnFalse bool     `json:"clearOnFalse"`
}

// Event is one of emit.events.
type Event struct {
	Guard
	Occasions
	Type    string   `json:"type"`
	Reason  Template `json:"reason"`
	Message Template `json:"message"`
}
