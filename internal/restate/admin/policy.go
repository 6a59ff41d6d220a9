package admin

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

const connectTimeout = 10 * time.Second

// awsMetadata is the one well-known metadata address that is not link-local.
var awsMetadata = netip.MustParseAddr("fd00:ec2::254")

// Policy limits where admin calls go, because anyone who can create a RestateDeployment can choose their URL.
type Policy struct {
	// Allowed are patterns for admin URLs. An empty list allows all URLs.
	Allowed        []*url.URL
	AllowLinkLocal bool
}

// ParsePattern reads scheme://host[:port][/path]. A * in the host stands for any text within one
// DNS label, and the path is a prefix.
func ParsePattern(pattern string) (*url.URL, error) {
	parsed, err := url.Parse(pattern)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not of the form http[s]://host[:port][/path]", pattern)
	}
	return parsed, nil
}

// Check refuses an admin URL that the policy forbids.
func (p Policy) Check(admin *url.URL) error {
	if err := p.checkAddress(admin.Hostname()); err != nil {
		return err
	}
	matchesAdmin := func(pattern *url.URL) bool { return matches(pattern, admin) }
	if len(p.Allowed) > 0 && !slices.ContainsFunc(p.Allowed, matchesAdmin) {
		return fmt.Errorf("%s is %w by the operator's --allowed-admin-urls", urls.Display(admin), restate.ErrNotAllowed)
	}
	return nil
}

func (p Policy) checkAddress(host string) error {
	address, err := netip.ParseAddr(host)
	isAddress := err == nil
	address = address.Unmap().WithZone("")
	isRestricted := address.IsLinkLocalUnicast() || address == awsMetadata
	if isAddress && isRestricted && !p.AllowLinkLocal {
		return fmt.Errorf("the address %s is %w without the operator's --allow-link-local-admin-urls",
			address, restate.ErrNotAllowed)
	}
	return nil
}

// checkDial runs after name resolution and before anything is sent, so a DNS name cannot get around it.
func (p Policy) checkDial(_, address string, _ syscall.RawConn) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	return p.checkAddress(host)
}

func (p Policy) checkRedirect(next *http.Request, via []*http.Request) error {
	const limit = 5
	first := via[0]
	sameOrigin := next.URL.Scheme == first.URL.Scheme && next.URL.Host == first.URL.Host
	if len(via) > limit || next.Method != first.Method || !sameOrigin {
		return http.ErrUseLastResponse
	}
	return p.Check(next.URL)
}

// Transport dials no address that the policy forbids.
func (p Policy) Transport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: connectTimeout, Control: p.checkDial}).DialContext
	transport.MaxIdleConnsPerHost = 8
	// A silently dead HTTP/2 connection would otherwise be reused until the kernel gives up on it.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: connectTimeout}
	return transport
}

func matches(pattern, admin *url.URL) bool {
	// Dots become slashes, because the * of path.Match does not match a slash.
	labels := func(u *url.URL) string { return strings.ReplaceAll(strings.ToLower(u.Hostname()), ".", "/") }
	folder := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	sameHost, _ := path.Match(labels(pattern), labels(admin))
	sameOrigin := sameHost && pattern.Scheme == admin.Scheme && urls.Port(pattern) == urls.Port(admin)
	return sameOrigin && strings.HasPrefix(folder(admin), folder(pattern))
}
