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

// parseURL parses an http or https URL. Its error does not quote the text, which can hold a password.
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

// fixedOrigin renders the endpoint for an empty target, so no target has any influence on the origin it returns.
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

// AllowsHost reports whether allowedHosts lists a URL's host, with or without its port. A * matches within one DNS
// label, unless it is the whole pattern.
func (s *Server) AllowsHost(u *url.URL) bool {
	// Dots become slashes, because the * of path.Match does not match a slash.
	asPath := func(host string) string { return strings.ReplaceAll(strings.ToLower(host), ".", "/") }
	host := asPath(u.Hostname())
	hostAndPort := host + ":" + urls.Port(u)
	for _, pattern := range s.AllowedHosts {
		patterns := []string{asPath(pattern)}
		if pattern == "*" || matchesAny(patterns, host) || matchesAny(patterns, hostAndPort) {
			return true
		}
	}
	return false
}

// Endpoint returns the URL to call for a target. A target can only influence the host if allowedHosts lists the
// result. Otherwise anyone who may create a target could have the request and its token sent anywhere.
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
	origin := Origin(parsed)
	fixed, _ := s.fixedOrigin(process)
	if origin != fixed || len(server.AllowedHosts) > 0 {
		return nil, fmt.Errorf("the endpoint leads to %s for this object, and remote.allowedHosts does not list that",
			origin)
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
