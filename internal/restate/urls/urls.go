// Package urls builds the URLs of admin APIs, and the URLs at which Restate calls versions.
//
// Restate identifies a deployment by its URL, so these are normalised the WHATWG way, as Restate's
// own tools and the Rust operator do.
package urls

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/lru"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Admin returns the admin URL of any endpoint but a cloud environment.
func Admin(register v1beta1.Endpoint, clusterDNS string) (*url.URL, error) {
	service := register.Service
	if register.Cluster != "" {
		service = &v1beta1.ServiceReference{Name: v1.ChildName, Namespace: register.Cluster}
	}
	if service == nil {
		return parse(register.URL, "spec.restate.register.url")
	}
	for _, label := range []string{service.Name, service.Namespace} {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return nil, Invalid(
				"spec.restate.register holds %q, which is no valid name of a Service or a namespace", label)
		}
	}
	return inCluster(service.Name, service.Namespace, clusterDNS, cmp.Or(service.Port, v1.AdminPort), service.Path)
}

// Version returns the URL of a version's Service.
func Version(name, namespace, clusterDNS, servicePath string) (string, error) {
	parsed, err := inCluster(name, namespace, clusterDNS, v1beta1.ServicePort, servicePath)
	if err != nil {
		return "", err
	}
	return href(parsed), nil
}

// Route returns the URL of a Knative Route.
func Route(statusURL string) (string, error) {
	parsed, err := parse(strings.TrimSuffix(statusURL, "/")+"/", "the Route's URL")
	if err != nil {
		return "", err
	}
	return href(parsed), nil
}

// Describe names an endpoint for people, without credentials.
func Describe(register v1beta1.Endpoint) string {
	switch {
	case register.Cluster != "":
		return "RestateCluster " + register.Cluster
	case register.Cloud != "":
		return "RestateCloudEnvironment " + register.Cloud
	case register.Service != nil:
		return "Service " + register.Service.Namespace + "/" + register.Service.Name
	}
	if parsed, err := parse(register.URL, ""); err == nil {
		return Display(parsed)
	}
	return "an invalid URL"
}

// Invalid is the error for a Restate configuration that cannot work.
func Invalid(format string, args ...any) error {
	return result.Invalid(meta.InvalidRestateConfig, format, args...)
}

// inCluster returns the URL of a Service. It escapes ? and #, so that the path cannot start a query or a fragment.
func inCluster(service, namespace, clusterDNS string, port int32, path string) (*url.URL, error) {
	base := fmt.Sprintf("http://%s.%s.svc.%s:%d/", service, namespace, clusterDNS, port)
	escaped := strings.NewReplacer("?", "%3F", "#", "%23").Replace(strings.TrimPrefix(path, "/"))
	return parse(base+escaped, "the Service's URL")
}

// recentlyParsed spares the slow parser, since each reconcile asks it about the same few URLs several times.
var recentlyParsed = lru.New(512)

// parse normalises an http or https URL. Its error does not quote the text, which can hold a password.
func parse(text, what string) (*url.URL, error) {
	if known, isKnown := recentlyParsed.Get(text); isKnown {
		return new(known.(url.URL)), nil
	}
	normalised, err := whatwg.Parse(text)
	if err == nil && (normalised.Scheme() == "http" || normalised.Scheme() == "https") {
		if parsed, err := url.Parse(normalised.Href(false)); err == nil {
			recentlyParsed.Add(text, *parsed)
			return parsed, nil
		}
	}
	return nil, result.Invalid(meta.InvalidURL, "%s is not a valid http or https URL", what)
}

// href formats a URL with its path as WHATWG normalised it. net/url would escape more characters.
func href(parsed *url.URL) string {
	if parsed.RawPath == "" {
		return parsed.String()
	}
	return parsed.Scheme + "://" + parsed.Host + parsed.RawPath
}

// Port returns a URL's port, or its scheme's.
func Port(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// Display returns a URL without the parts that can hold credentials.
func Display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
