package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// longestTimeout leaves a reconcile enough time to apply the reply.
	longestTimeout    = 2 * time.Minute
	defaultReplyLimit = 4 << 20
	// DefaultDeadline is how long a deletion may wait for the server before it is overdue.
	DefaultDeadline = time.Hour
)

// Parse calls the check method of each part of the spec. A check also fills in the defaults of its part.

func (g Gate) check() error { return oneOf("failPolicy", g.FailPolicy, "", "open", failClosed) }

func (m *Managed) check() error { return m.resolve() }

func (w *Watch) check() error {
	return errors.Join(w.resolve(), w.only("create", "update", "delete"))
}

func (o Occasions) only(allowed ...string) (err error) {
	for _, occasion := range slices.Concat(o.On, o.True) {
		err = errors.Join(err, oneOf("on", occasion, allowed...))
	}
	return err
}

func (e Event) check() error {
	return errors.Join(
		oneOf("type", e.Type, "Normal", "Warning"),
		required("reason", e.Reason.source),
		required("message", e.Message.source),
		e.only("success", "failure", "always"),
	)
}

func (f StatusField) check() error {
	return errors.Join(required("path", f.Path), oneOf("type", f.Type, valueTypes...))
}

func (f *Finalize) check() error {
	f.Deadline.Duration = cmp.Or(f.Deadline.Duration, DefaultDeadline)
	return oneOf("onDeadline", f.OnDeadline, "", "Hold", ReleaseWhenLate)
}

func (n SecretName) check() error {
	if len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		return fmt.Errorf("%q cannot name a Secret. A template is not rendered here", n.Name)
	}
	return nil
}

func (k SecretKey) check() error { return errors.Join(k.SecretName.check(), required("key", k.Key)) }

func (r Runtime) check() (err error) {
	for _, finalizer := range r.Finalizers {
		if len(validation.IsQualifiedName(finalizer)) > 0 {
			err = errors.Join(err, fmt.Errorf("%q cannot name a finalizer", finalizer))
		}
	}
	return errors.Join(err, checkPatterns(slices.Concat(r.AllowedNamespaces, r.RestrictedNamespaces)))
}

func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		if err != nil || pattern == "" {
			return fmt.Errorf("%q is no valid pattern", pattern)
		}
	}
	return nil
}

func (r Reconcile) check() error {
	switch {
	case r.Workers < 1 || r.Workers > 50:
		return errors.New("workers must be from 1 to 50")
	case r.Queue.FailureThreshold < 1:
		return errors.New("queue.failureThreshold must be at least 1")
	case r.Remote != nil && r.Default != nil && *r.Default:
		return errors.New("remote needs default: false")
	case r.Remote != nil && r.Remote.Restate != nil && r.Queue.RetryBackoff != nil:
		return errors.New("queue.retryBackoff does not apply to a Restate handler, which Restate itself retries")
	case r.Requeue.After.IsSet() && r.Requeue.After.isLiteral():
		_, err := parseDuration(r.Requeue.After.source)
		return err
	}
	return nil
}

func (h Handler) check() error {
	var where error
	switch {
	case (h.Cluster == "") == (h.URL == ""):
		where = errors.New("set exactly one of cluster and url")
	case h.Cluster == "":
		_, where = parseURL(h.URL)
	case len(validation.IsDNS1123Label(h.Cluster)) > 0:
		where = fmt.Errorf("%q cannot name a RestateCluster", h.Cluster)
	}
	return errors.Join(where, required("object", h.Object), required("handler", h.Handler))
}

func (s *Server) check() error {
	s.Timeout.Duration = cmp.Or(s.Timeout.Duration, 30*time.Second)
	s.MaxReplyBytes = cmp.Or(s.MaxReplyBytes, defaultReplyLimit)
	s.Auth.Header = cmp.Or(s.Auth.Header, "Authorization")
	switch {
	case s.Type == "grpc" || s.Protocol == "grpc":
		return errors.New("grpc is not supported. Use http")
	case s.Endpoint.IsSet() == (s.Restate != nil):
		return errors.New("set exactly one of endpoint and restate")
	case s.Timeout.Duration > longestTimeout:
		return fmt.Errorf("timeout can be %v at most. For slower work, use a Restate handler or requeue",
			longestTimeout)
	case s.MaxReplyBytes < 0:
		return errors.New("maxReplyBytes must be positive")
	case !httpguts.ValidHeaderFieldName(s.Auth.Header):
		return fmt.Errorf("auth.header %q cannot name a header", s.Auth.Header)
	}
	return errors.Join(
		oneOf("type", s.Type, "", "http"),
		oneOf("protocol", s.Protocol, "", "http"),
		oneOf("adopt", s.Adopt, "", "Never", AdoptUnowned, AdoptAny),
		checkPatterns(slices.Concat(s.AllowedHosts, s.WriteNamespaces)),
	)
}

// checkServer runs after the other checks, because it needs the compiled templates and the resolved kinds.
func (s *Spec) checkServer() error {
	server := s.Reconcile.Remote
	if server == nil {
		return nil
	}
	for _, kind := range slices.Sorted(maps.Keys(server.Payload.Children.Resources)) {
		hasKind := func(m Managed) bool { return strings.ToLower(m.Kind) == kind }
		if !slices.ContainsFunc(server.ManagedResources, hasKind) {
			return fmt.Errorf("payload.children.resources has %s, "+
				"which is not the lowercase kind of any of the managedResources", kind)
		}
	}
	if server.sendsSecretValues() {
		s.Warnings = append(s.Warnings, "The server gets the values of its Secrets in each request. "+
			"Set payload.children.redactSecrets unless it needs them")
	}
	if server.Endpoint.IsSet() && len(server.AllowedHosts) == 0 {
		if _, err := s.fixedOrigin(Process{Namespace: "operator", InCluster: true}); err != nil {
			return fmt.Errorf("endpoint: %w. If its host depends on the target, list the hosts in allowedHosts", err)
		}
	}
	return nil
}

func (s *Server) sendsSecretValues() bool {
	isSecret := func(m Managed) bool { return m.Group == "" && m.Kind == "Secret" }
	_, sent := s.Payload.exclusionsOf("secret")
	return sent && !s.Payload.Children.RedactSecrets && slices.ContainsFunc(s.ManagedResources, isSecret)
}
