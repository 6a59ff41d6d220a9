package urls

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Both values become part of the host that gets the token, so nothing else may be in them.
var (
	environmentID = regexp.MustCompile(`^[-_A-Za-z0-9]+$`)
	region        = regexp.MustCompile(`^[-a-z0-9]+(\.[-a-z0-9]+)*$`)
)

// Cloud is a checked RestateCloudEnvironment.
type Cloud struct {
	*v1beta1.RestateCloudEnvironment
	// id is the environment's id without "env_", and proxy is the scheme, host and port of its tunnel proxy.
	id, proxy string
}

// NewCloud checks an environment.
func NewCloud(environment *v1beta1.RestateCloudEnvironment) (*Cloud, error) {
	spec := environment.Spec
	cloud := &Cloud{RestateCloudEnvironment: environment, id: strings.TrimPrefix(spec.EnvironmentID, "env_")}
	if !environmentID.MatchString(cloud.id) {
		return nil, cloud.invalid("environmentId must be env_ and then letters, digits, _ and -")
	}
	if !region.MatchString(spec.Region) {
		return nil, cloud.invalid("region must be lower-case DNS labels, such as us or abc.byoc")
	}
	base := cmp.Or(spec.ProxyBaseURL, "https://tunnel."+spec.Region+".restate.cloud")
	// The WHATWG parser would drop an explicit port 443, which the default below would then turn into 9080.
	proxy, err := url.Parse(base)
	if err != nil || (proxy.Scheme != "http" && proxy.Scheme != "https") || proxy.Hostname() == "" {
		return nil, cloud.invalid("proxyBaseUrl must be an http or https URL")
	}
	port := cmp.Or(proxy.Port(), strconv.Itoa(v1beta1.ServicePort))
	cloud.proxy = proxy.Scheme + "://" + net.JoinHostPort(proxy.Hostname(), port)
	return cloud, nil
}

// Admin returns the environment's admin URL.
func (c *Cloud) Admin() (*url.URL, error) {
	admin := fmt.Sprintf("https://%s.env.%s.restate.cloud:%d/", c.id, c.Spec.Region, v1.AdminPort)
	return parse(admin, "the environment's admin URL")
}

// InProcessTunnel returns what pods need to open their own tunnel.
func (c *Cloud) InProcessTunnel() (*hash.Tunnel, error) {
	if !strings.HasPrefix(c.Spec.SigningPublicKey, "publickeyv1_") {
		return nil, c.invalid("signingPublicKey must start with publickeyv1_")
	}
	return &hash.Tunnel{
		EnvironmentID: "env_" + c.id, Region: c.Spec.Region,
		SigningPublicKey: c.Spec.SigningPublicKey, ProxyBaseURL: c.Spec.ProxyBaseURL,
	}, nil
}

// ThroughTunnel returns the URL at which the environment reaches an in-cluster URL.
func (c *Cloud) ThroughTunnel(inCluster string) (string, error) {
	target, err := url.Parse(inCluster)
	if err != nil {
		return "", err
	}
	path := strings.TrimPrefix(inCluster, target.Scheme+"://"+target.Host)
	return c.under(path, c.TunnelName(), target.Scheme, target.Hostname(), Port(target))
}

// InProcess returns the URL at which the environment reaches pods that open the named tunnel.
func (c *Cloud) InProcess(tunnel, servicePath string) (string, error) {
	return c.under(servicePath, tunnel, "http", "in-process", strconv.Itoa(v1beta1.ServicePort))
}

func (c *Cloud) under(path string, segments ...string) (string, error) {
	base, err := whatwg.Parse(c.proxy + "/" + c.id + "/" + strings.Join(segments, "/") + "/")
	if err != nil {
		return "", c.invalid("proxyBaseUrl must be an http or https URL")
	}
	resolved, err := base.Parse(strings.TrimLeft(path, "/"))
	if err != nil || !strings.HasPrefix(resolved.Href(false), base.Href(false)) {
		return "", Invalid("spec.restate.servicePath %q leads out of the tunnel. Use a plain path", path)
	}
	return resolved.Href(false), nil
}

// Token takes the environment's token from its Secret, which is nil if it does not exist.
func (c *Cloud) Token(secret *corev1.Secret, namespace string) (string, error) {
	reference := c.Spec.Authentication.Secret
	name := fmt.Sprintf("Secret %s/%s of RestateCloudEnvironment %s", namespace, reference.Name, c.Name)
	if secret == nil {
		return "", result.Missing(meta.SecretNotFound,
			"%s does not exist. Create it, or correct spec.authentication.secret", name)
	}
	value, found := secret.Data[reference.Key]
	if !found {
		return "", result.Invalid(meta.SecretKeyNotFound,
			"%s has no key %q. Add it, or correct spec.authentication.secret.key", name, reference.Key)
	}
	token := strings.Trim(string(value), " \t\n\f\r")
	if token == "" || !utf8.ValidString(token) || !httpguts.ValidHeaderFieldValue(token) {
		return "", result.Invalid(meta.InvalidBearerToken, "%s must hold one line of text under %q", name, reference.Key)
	}
	return token, nil
}

func (c *Cloud) invalid(problem string) error {
	return Invalid("RestateCloudEnvironment %s: spec.%s", c.Name, problem)
}
