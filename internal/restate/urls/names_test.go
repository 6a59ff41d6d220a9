package urls

import (
	"testing"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestTheWaysToNameACluster(t *testing.T) {
	for url, isIt := range map[string]bool{
		"http://restate.prod:9070":                                true,
		"http://RESTATE.prod.svc:9070/":                           true,
		"http://user:password@restate.prod.svc.example.org.:9070": true,
		"http://restate-cluster.prod.svc.cluster.local:9070":      true,
		"http://restate-2.restate-cluster.prod:9070":              true,
		"http://restate.prod.example.org:9070":                    false,
		"http://other.prod.svc:9070":                              false,
		"http://restate.staging:9070":                             false,
		"http://10.0.0.1:9070":                                    false,
	} {
		if got := SameRestate(v1beta1.Endpoint{URL: url}, v1beta1.Endpoint{Cluster: "prod"}); got != isIt {
			t.Errorf("%s names the cluster: %v, want %v", url, got, isIt)
		}
	}
}

func TestURLsThatCannotBeAVersions(t *testing.T) {
	for url, want := range map[string]bool{
		"http://cart-abc.shop.svc.cluster.local:9080/":                                     false,
		"http://cart-abc.shop.svc.cluster.local:9080/api.team.svc/":                        false,
		"http://cart-abc.shop.example.org/":                                                false,
		"http://proxy.team.svc:9080/env/tunnel/http/cart-abc.shop.svc.cluster.local/9080/": false,
		"http://proxy.team.svc:9080/env/cart-abc/http/in-process/9080/":                    false,
		"http://cart-abc.team.svc.cluster.local:9080/":                                     true,
		"https://tunnel.eu.restate.cloud:9080/env/t/http/mail-abc.team.svc.local/9080/":    true,
	} {
		if got := LeadsElsewhere(url, "shop", "cart-abc"); got != want {
			t.Errorf("%s leads elsewhere: %v, want %v", url, got, want)
		}
	}
}
