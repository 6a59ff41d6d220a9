package rollout

import (
	"testing"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestWhatHasBecomeOfARestateThatDoesNotAnswer(t *testing.T) {
	cluster := v1beta1.Endpoint{Cluster: "prod"}
	service := func(name string) v1beta1.Endpoint {
		return v1beta1.Endpoint{Service: &v1beta1.ServiceReference{Namespace: "prod", Name: name}}
	}
	deleted := ServerTraces{ClusterGone: true, ServiceGone: true}
	wiped := ServerTraces{ClusterGone: true, ServiceGone: true, VolumesGone: true}

	for name, test := range map[string]struct {
		endpoint v1beta1.Endpoint
		traces   ServerTraces
		want     ServerState
	}{
		"nothing is known to be gone":           {cluster, ServerTraces{}, ServerPresent},
		"its namespace is gone":                 {service("other"), ServerTraces{NamespaceGone: true}, ServerLost},
		"its cluster has left its volumes":      {cluster, deleted, ServerRetained},
		"its cluster has left nothing":          {cluster, wiped, ServerLost},
		"its Service outlives the cluster":      {service("restate"), ServerTraces{ClusterGone: true}, ServerPresent},
		"its Service has gone with the cluster": {service("restate"), deleted, ServerRetained},
		"no volume shows that it was a cluster": {service("restate"), wiped, ServerPresent},
		"its Service is not the cluster's":      {service("other"), deleted, ServerPresent},
	} {
		if got := StateOfServer(test.endpoint, test.traces); got != test.want {
			t.Errorf("%s: the state is %d, want %d", name, got, test.want)
		}
	}
}
