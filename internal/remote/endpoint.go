package remote

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// parseURL does not echo the text, which can hold a password.
func parseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" {
		return nil, errors.New("it is no http or https URL")
	}
	return parsed, nil
}

// Origin is a URL's scheme, host and port.
func Origin(u *url.URL) string {
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), urls.Port(u))
}

// fixedOrigin is where the endpoint leads with no text from any target.
func (s *Spec) fixedOrigin(process Process) (string, error) {
	rendered, err := s.Scope(nil, process, time.Now()).Render(s.Reconcile.Remote.Endpoint)
	if err != nil {
		return "", err
	}
	parsed, err := parseURL(rendered)
	if err != nil {
		return "", err
	}
	return Origin(parsed), nil
}

// AllowsHost reports whether allowedHosts has a URL's host, with or without its port. A * stays within one DNS label, unless it stands alone.
func (s *Server) AllowsHost(u *url.URL) bool {
	host := strings.ToLower(u.Hostname())
	for _, pattern := range s.AllowedHosts {
		labels := []string{strings.ReplaceAll(strings.ToLower(pattern), ".", "/")}
		if spelled := strings.ReplaceAll(host, ".", "/"); pattern == "*" || matchesAny(labels, spelled) || matchesAny(labels, spelled+":"+urls.Port(u)) {
			return true
		}
	}
	return false
}

// Endpoint returns the URL to call for a target. Text in the target cannot change its host, except among allowedHosts.
func (s *Spec) Endpoint(scope Scope, process Process) (*url.URL, error) {
	server := s.Reconcile.Remote
	rendered, err := scope.Render(server.Endpoint)
	if err != nil {
		return nil, err
	}
	parsed, err := parseURL(rendered)
	if err != nil {
		return nil, fmt.Errorf("the rendered endpoint: %w", err)
	}
	if server.AllowsHost(parsed) {
		return parsed, nil
	}
	if fixed, _ := s.fixedOrigin(process); Origin(parsed) != fixed || len(server.AllowedHosts) > 0 {
		return nil, fmt.Errorf("the endpoint leads to %s for this object, and remote.allowedHosts does not list that", Origin(parsed))
	}
	return parsed, nil
}

// KeyOf names a target in a request, and is its key in a virtual object.
func KeyOf(target types.NamespacedName) string { return strings.TrimPrefix(target.String(), "/") }

// Address returns the ingress URL of the handler, for one target.
func (h Handler) Address(target types.NamespacedName, clusterDNS string) (*url.URL, error) {
	ingress := h.URL
	if h.Cluster != "" {
		ingress = fmt.Sprintf("http://%s.%s.svc.%s:%d", v1.ChildName, h.Cluster, clusterDNS, v1.IngressPort)
	}
	base, err := parseURL(ingress)
	if err != nil {
		return nil, err
	}
	return base.JoinPath(url.PathEscape(h.Object), url.PathEscape(KeyOf(target)), url.PathEscape(h.Handler)), nil
}
