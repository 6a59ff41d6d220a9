package urls

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func outcome(value any, err error) string {
	if problem := result.AsProblem(err); problem != nil {
		return string(problem.Reason)
	}
	return fmt.Sprint(value)
}

func TestAdminURLs(t *testing.T) {
	for want, register := range map[string]v1beta1.Endpoint{
		"http://restate.prod.svc.k8s.example:9070/": {Cluster: "prod"},
		"http://a.b.svc.k8s.example:9070/":          {Service: &v1beta1.ServiceReference{Name: "a", Namespace: "b"}},
		"http://a.b.svc.k8s.example:1/admin%3Fx":    {Service: &v1beta1.ServiceReference{Name: "a", Namespace: "b", Port: 1, Path: "/admin?x"}},
		"https://restate.example/prefix":            {URL: "HTTPS://Restate.example:443/x/../prefix"},
		"InvalidUrl":                                {URL: "file:///etc/passwd"},
		"InvalidRestateConfig":                      {Service: &v1beta1.ServiceReference{Name: "example.org/", Namespace: "b"}},
	} {
		if got := outcome(Admin(register, "k8s.example")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestVersionURLs(t *testing.T) {
	for servicePath, want := range map[string]string{
		"": "", "/": "", "/api/restate": "api/restate", "api/": "api/", "a b/./c/../d": "a%20b/d", "../..": "",
		"http://other": "http://other", "a?b#c": "a%3Fb%23c", "a(b)!*'": "a(b)!*'", "%41": "%41",
	} {
		if got := outcome(Version("v", "ns", "cluster.local", servicePath)); got != "http://v.ns.svc.cluster.local:9080/"+want {
			t.Errorf("the path %q gives %s, want it to end in %s", servicePath, got, want)
		}
	}
}

func environment(change func(*v1beta1.RestateCloudEnvironmentSpec)) (*Cloud, error) {
	e := &v1beta1.RestateCloudEnvironment{Spec: v1beta1.RestateCloudEnvironmentSpec{
		EnvironmentID: "env_123Abc", Region: "us", SigningPublicKey: "publickeyv1_abc",
		Authentication: v1beta1.Authentication{Secret: v1beta1.SecretReference{Name: "s", Key: "token"}},
	}}
	e.UID = "U"
	change(&e.Spec)
	return NewCloud(e)
}

func TestCloudURLs(t *testing.T) {
	const tunnel = "https://tunnel.us.restate.cloud:9080/123Abc/"
	cloud, _ := environment(func(*v1beta1.RestateCloudEnvironmentSpec) {})
	proxied, _ := environment(func(s *v1beta1.RestateCloudEnvironmentSpec) {
		s.ProxyBaseURL, s.Tunnel.Name = "https://Proxy.example", "fixed"
	})
	for _, test := range [][2]string{
		{outcome(cloud.Admin()), "https://123abc.env.us.restate.cloud:9070/"},
		{outcome(cloud.ThroughTunnel("http://g.apps.svc.cluster.local:9080/")), tunnel + "U/http/g.apps.svc.cluster.local/9080/"},
		{outcome(cloud.ThroughTunnel("http://g.apps.svc.cluster.local:9080/api/restate")), tunnel + "U/http/g.apps.svc.cluster.local/9080/api/restate"},
		{outcome(cloud.ThroughTunnel("http://g.apps.svc.cluster.local")), tunnel + "U/http/g.apps.svc.cluster.local/80/"},
		{outcome(cloud.ThroughTunnel("http://g:9080/http://other")), "InvalidRestateConfig"},
		{outcome(cloud.InProcess("g", "")), tunnel + "g/http/in-process/9080/"},
		{outcome(cloud.InProcess("g", "/api/restate")), tunnel + "g/http/in-process/9080/api/restate"},
		{outcome(cloud.InProcess("g", "api/restate")), tunnel + "g/http/in-process/9080/api/restate"},
		{outcome(cloud.InProcess("g", "../..")), "InvalidRestateConfig"},
		{outcome(cloud.InProcess("g", "%2e%2e/x")), "InvalidRestateConfig"},
		{outcome(proxied.ThroughTunnel("http://g:1/")), "https://proxy.example:9080/123Abc/fixed/http/g/1/"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, want %s", test[0], test[1])
		}
	}
}

func TestNothingButAnIDAndARegionBecomesPartOfTheHost(t *testing.T) {
	for _, id := range []string{"", "env_", "env_a b", "example.org/", "a@b"} {
		if got := outcome(environment(func(s *v1beta1.RestateCloudEnvironmentSpec) { s.EnvironmentID = id })); got != "InvalidRestateConfig" {
			t.Errorf("the id %q was accepted", id)
		}
	}
	for _, region := range []string{"", "US", "us/extra", ".us", "us.", "us..eu", "us\n"} {
		if got := outcome(environment(func(s *v1beta1.RestateCloudEnvironmentSpec) { s.Region = region })); got != "InvalidRestateConfig" {
			t.Errorf("the region %q was accepted", region)
		}
	}
}

func TestTokens(t *testing.T) {
	cloud, _ := environment(func(*v1beta1.RestateCloudEnvironmentSpec) {})
	for stored, want := range map[string]string{" key_1\r\n": "key_1", "\xff": "InvalidBearerToken", "a\nX-Header: b": "InvalidBearerToken", "\n": "InvalidBearerToken"} {
		if got := outcome(cloud.Token(&corev1.Secret{Data: map[string][]byte{"token": []byte(stored)}}, "ns")); got != want {
			t.Errorf("%q gives %s, want %s", stored, got, want)
		}
	}
}

func FuzzAServicePathStaysAPath(f *testing.F) {
	for _, seed := range []string{"/api", "//host", `\\host`, "../x", "a:b", "%zz", "\t/../.."} {
		f.Add(seed)
	}
	cloud, _ := environment(func(*v1beta1.RestateCloudEnvironmentSpec) {})
	f.Fuzz(func(t *testing.T, servicePath string) {
		direct, err := Version("v", "ns", "cluster.local", servicePath)
		if err != nil {
			return
		}
		if !strings.HasPrefix(direct, "http://v.ns.svc.cluster.local:9080/") {
			t.Errorf("%q gives %s", servicePath, direct)
		}
		if tunnelled, err := cloud.ThroughTunnel(direct); err == nil && !strings.Contains(tunnelled, ":9080/123Abc/U/http/v.ns.svc.cluster.local/9080/") {
			t.Errorf("%q gives %s", servicePath, tunnelled)
		}
	})
}
