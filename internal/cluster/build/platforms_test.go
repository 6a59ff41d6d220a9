package build

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/test/golden"
)

func TestChildrenOfAGovernedClusterOnAzure(t *testing.T) {
	b := builder(t, `
  config: "tls.mode = 'require'"
  cluster: {replication: 2}
  storage: {size: 1Gi}
  compute:
    image: restate
    labels: {only: nodes}
    priorityClassName: high
    affinity:
      nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}
      podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {}}]}
  helpers:
    resources: {limits: {memory: 64Mi}}
    labels: {mesh: "off", app.kubernetes.io/name: ignored}
    annotations: {owner: platform}
  security:
    azureWorkloadIdentity: true
    serviceAccountAnnotations: {azure.workload.identity/client-id: replaced}
    restrictedPods: true
    platformUserIds: true
    nodePortTls: {secretName: client}
    trustedCaCerts: [{secretName: ca, key: pem}]`)
	b.AzureClientID = "the-client-id"
	b.Settings.Azure = AzureSettings{
		ResourceGroupID: "/subscriptions/s/resourceGroups/g", Location: "westeurope", OIDCIssuer: "https://issuer/", RoleDefinitionID: "/the/role",
		StorageContainerID: "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/account/blobServices/default/containers/blobs",
	}
	if objection := b.Check(); objection.Blocks() {
		t.Fatal(objection)
	}
	canary := b.AzureCanary()
	// The bed runs the script.
	canary.Spec.Template.Spec.Containers[0].Command = nil
	children := []client.Object{b.ServiceAccount(), b.StatefulSet(), b.Control([]string{"status"}), canary}
	for _, child := range b.AzureChildren() {
		children = append(children, child)
	}
	golden.Check(t, "governed", children...)
}

func TestAGoogleAccountOfAnotherProjectIsBoundToTheClustersPool(t *testing.T) {
	b := builder(t, `{security: {serviceAccountAnnotations: {iam.gke.io/gcp-service-account: a@data.iam.gserviceaccount.com}}}`)
	b.Settings.GCPPool = "compute.svc.id.goog"
	member, _ := b.IAMPolicyMember()
	actor, _, _ := unstructured.NestedString(member.Object, "spec", "member")
	account, _, _ := unstructured.NestedString(member.Object, "spec", "resourceRef", "external")
	if actor != "serviceAccount:compute.svc.id.goog[prod/restate]" || !strings.HasPrefix(account, "projects/data/") {
		t.Errorf("%s may act as %s", actor, account)
	}
}

func TestHowTheNodePortIsCalled(t *testing.T) {
	const (
		certificate = `security: {nodePortTls: {secretName: client}}`
		ownAddress  = `compute: {env: [{name: RESTATE_ADVERTISED_ADDRESS, value: "https://$(POD_NAME).restate-cluster.$(POD_NAMESPACE).svc:5122"}]}`
	)
	mode := func(mode string) string { return `config: "[tls]\nmode = '` + mode + `'"` }
	for spec, want := range map[string]string{
		certificate:                         "http://restate-0.restate-cluster:5122",
		mode("allow") + ", " + certificate:  "http://restate-0.restate-cluster:5122",
		mode("prefer"):                      "http://restate-0.restate-cluster:5122",
		mode("prefer") + ", " + certificate: "https://restate-0.restate-cluster:5122",
		mode("require") + ", " + certificate + ", " + ownAddress:                      "https://restate-0.restate-cluster.prod.svc:5122",
		`compute: {env: [{name: RESTATE_TLS__MODE, value: require}]}, ` + certificate: "https://restate-0.restate-cluster:5122",

		mode("require"): "stalled",
		mode("require") + ", cluster: {replication: 1}, " + ownAddress:       "stalled",
		mode("prefer") + ", compute: {image: 'restate:1.6'}, " + certificate: "stalled",
		// Such a node runs without the operator's help.
		mode("require") + ", " + ownAddress: "http://restate-0.restate-cluster:5122",
	} {
		b := builder(t, "{"+spec+"}")
		got := strings.TrimPrefix(b.Control(nil).Spec.Template.Spec.Containers[0].Args[0], "--address=")
		if strings.Contains(b.Check().Message, "spec.security.nodePortTls") {
			got = "stalled"
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", spec, got, want)
		}
	}
}

func TestOptionsThatAServerWouldIgnore(t *testing.T) {
	const (
		snapshots = `cluster: {snapshots: {destination: "s3://b"}}`
		byRecords = `config: "worker.snapshots.snapshot-interval-num-records = 1000"`
		tls       = `config: "tls.mode = 'allow'"`
	)
	for _, test := range []struct {
		spec    string
		version restate.Version
		want    meta.Reason
	}{
		{snapshots, "1.5.3", meta.Unsupported},
		{snapshots + ", " + byRecords, "1.5.3", ""},
		{`cluster: {snapshots: {destination: "s3://b", interval: 1h}}, ` + byRecords, "1.5", meta.Unsupported},
		{snapshots, "1.6.0", ""},
		{snapshots, "", ""},
		{tls, "1.7.2", meta.Unsupported},
		{tls, "1.6", meta.Unsupported},
		{tls, "1.7", ""},
		{tls, "1.7.3", ""},
	} {
		if got := builder(t, "{"+test.spec+"}").CheckServerOptions(test.version); got.Reason != test.want {
			t.Errorf("%s on %q gives %+v", test.spec, test.version, got)
		}
	}
}
