package urls

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// ServiceOf returns the Kubernetes Service that an endpoint names, in whichever way. Both results are empty if it
// names none. A name of two labels may be one outside the cluster too.
func ServiceOf(endpoint v1beta1.Endpoint) (name, namespace string) {
	switch {
	case endpoint.Cluster != "":
		return v1.ChildName, endpoint.Cluster
	case endpoint.Service != nil:
		return endpoint.Service.Name, endpoint.Service.Namespace
	}
	parsed, err := parse(endpoint.URL, "")
	if err != nil {
		return "", ""
	}
	labels := strings.Split(strings.TrimSuffix(parsed.Hostname(), "."), ".")
	if at := slices.Index(labels, "svc"); at >= 2 {
		labels = labels[:at]
	}
	if len(labels) == 3 && labels[1] == v1.HeadlessServiceName {
		// It names one node.
		labels = labels[1:]
	}
	if len(labels) != 2 {
		return "", ""
	}
	return labels[0], labels[1]
}

// ClusterOf returns the name of the RestateCluster that an endpoint names, if there is such a cluster, or "".
func ClusterOf(endpoint v1beta1.Endpoint) string {
	name, namespace := ServiceOf(endpoint)
	if name == v1.ChildName || name == v1.HeadlessServiceName {
		return namespace
	}
	return ""
}

// SameRestate reports whether two endpoints name one Restate. Only their text is compared, so an alias is not found.
func SameRestate(a, b v1beta1.Endpoint) bool {
	if a.Cloud != "" || b.Cloud != "" {
		return a.Cloud == b.Cloud
	}
	if cluster := ClusterOf(a); cluster != "" {
		return cluster == ClusterOf(b)
	}
	nameA, namespaceA := ServiceOf(a)
	nameB, namespaceB := ServiceOf(b)
	if nameA != "" {
		return nameA == nameB && namespaceA == namespaceB
	}
	return reflect.DeepEqual(a, b) || strings.TrimSuffix(Describe(a), "/") == strings.TrimSuffix(Describe(b), "/")
}

// serviceInURL matches a Service as a URL's host, and in the path of a URL through a tunnel.
var serviceInURL = regexp.MustCompile(`/[^./]+\.([^./]+)\.svc\b`)

// LeadsElsewhere reports whether the URL at which Restate calls a deployment cannot be a version's, because it leads to
// a Service in another namespace.
func LeadsElsewhere(url, namespace, version string) bool {
	// A version with an in-process tunnel has no Service in its URL, but the proxy in front of that may be one.
	if strings.Contains(url, "/"+version+"/") {
		return false
	}
	services := serviceInURL.FindAllStringSubmatch(url, -1)
	return len(services) > 0 && !slices.ContainsFunc(services, func(match []string) bool { return match[1] == namespace })
}
