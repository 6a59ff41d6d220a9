package build

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/golden"
)

var settings = Settings{
	OperatorNamespace: "operator", OperatorLabels: map[string]string{"app": "operator"},
	CanaryImage: "alpine:3.21", EKSCluster: "eks", GCPWorkloadIdentity: true,
}

func builder(t *testing.T, spec string) Builder {
	t.Helper()
	return Builder{Settings: settings, Cluster: golden.Parse[v1.RestateCluster](t, `
metadata:
  name: prod
  uid: u
  labels: {team: a, helm.sh/chart: b}
  annotations: {note: c, argocd.argoproj.io/sync-wave: "1"}
spec: `+spec)}
}

func TestChildrenOfAMinimalCluster(t *testing.T) {
	b := builder(t, `{compute: {image: restate}, storage: {storageRequestBytes: 2147483648}}`)
	children := []client.Object{b.Namespace(), b.ServiceAccount(), b.ConfigMap(), b.Service(), b.HeadlessService(), b.DisruptionBudget(), b.StatefulSet()}
	policies, _ := b.NetworkPolicies()
	for _, policy := range policies {
		children = append(children, policy)
	}
	golden.Check(t, "minimal", children...)
}

func TestChildrenOfAClusterWithEverything(t *testing.T) {
	b := builder(t, `
  clusterName: main
  config: "a = 1"
  storage: {storageRequestBytes: 1000000000, storageClassName: fast, volumeAttributesClassName: gold}
  compute:
    image: restate
    replicas: 0
    imagePullPolicy: Always
    imagePullSecrets: [{name: pull}]
    command: [sh]
    args: [-c, run]
    env: [{name: RESTATE_LOG_FORMAT, value: pretty}, {name: POD_ZONE, value: z}, {name: SSL_CERT_FILE, value: /own}, {name: EXTRA, value: x}]
    resources: {limits: {cpu: 500m}}
    lifecycle: {preStop: {sleep: {seconds: 1}}}
    labels: {team: b, tier: c}
    annotations: {scrape: "true"}
    dnsPolicy: None
    dnsConfig: {nameservers: [192.0.2.1]}
    nodeSelector: {disk: ssd}
    affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {}}]}}
    tolerations: [{operator: Exists}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
    priorityClassName: high
    terminationGracePeriodSeconds: 0
    sidecars: [{name: side, image: side, restartPolicy: Never}]
    extraVolumes: [{name: scratch, emptyDir: {}}]
    extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
  security:
    serviceAccountAnnotations: {iam.gke.io/gcp-service-account: e@p.iam.gserviceaccount.com}
    requestSigningPrivateKey: {version: v1, secretProvider: {path: ./k.pem, provider: vault}}
    trustedCaCerts: [{secretName: my-ca, key: ca.pem}]
    awsPodIdentityAssociationRoleArn: arn
    awsPodSecurityGroups: [sg-b, sg-a]`)
	if objection := b.Check(); objection.Blocks() {
		t.Fatal(objection)
	}
	children := []client.Object{b.StatefulSet(), b.AWSCanary(), b.GCPCanary()}
	for _, optional := range []func() (*unstructured.Unstructured, bool){b.SecretProviderClass, b.PodIdentityAssociation, b.SecurityGroupPolicy, b.IAMPolicyMember} {
		if child, wanted := optional(); wanted {
			children = append(children, child)
		}
	}
	golden.Check(t, "everything", children...)
}

func TestConfigMapNames(t *testing.T) {
	for config, want := range map[string]string{"": "42c4b0e3", "auto-provision = false\n": "ebbfa2e1", "auto-provision = false": "4509593", "# é\n": "56f79fd0"} {
		if got := builder(t, fmt.Sprintf("{config: %q}", config)).ConfigMap().Name; got != "restate-config-"+want {
			t.Errorf("%q gives %s, want %s", config, got, want)
		}
	}
}

func TestWhoMayReachEachPort(t *testing.T) {
	const user = `[{podSelector: {matchLabels: {app: user}}}]`
	for spec, want := range map[string]string{
		`{}`: "nobody | operator | self operator",
		`{security: {networkPeers: {ingress: [], admin: [], node: []}}, cluster: {autoProvision: true}}`:   "everybody | everybody | everybody",
		`{security: {networkPeers: {ingress: ` + user + `, admin: ` + user + `, metrics: ` + user + `}}}`:  "user | user operator | user self operator",
		`{security: {networkPeers: {node: [], metrics: ` + user + `}, allowOperatorAccessToAdmin: false}}`: "nobody | nobody | everybody",
		`{cluster: {autoProvision: true}}`:                                        "nobody | operator | self operator",
		`{compute: {replicas: 3}}`:                                                "nobody | operator | self operator job",
		`{compute: {replicas: 3}, security: {allowOperatorAccessToAdmin: false}}`: "nobody | nobody | self job",
	} {
		b := builder(t, spec)
		// An empty list must survive what the cache and a pass do to an object.
		b.Cluster = b.Cluster.DeepCopy()
		policies, _ := b.NetworkPolicies()
		var ports []string
		for _, policy := range policies[len(policies)-3:] {
			peers := "nobody"
			for _, rule := range policy.Spec.Ingress {
				peers = ""
				for _, from := range rule.From {
					name := cmp.Or(from.PodSelector.MatchLabels["app"], "self")
					if labels.SelectorFromSet(from.PodSelector.MatchLabels).Matches(labels.Set(b.Control([]string{"status"}).Spec.Template.Labels)) {
						name = "job"
					}
					peers += " " + name
				}
			}
			ports = append(ports, cmp.Or(strings.TrimSpace(peers), "everybody"))
		}
		if got := strings.Join(ports, " | "); got != want {
			t.Errorf("%s gives %s, want %s", spec, got, want)
		}
	}
}

func TestStrictEgressLeavesOutTheSharedRange(t *testing.T) {
	policies, _ := builder(t, `{security: {strictPublicEgress: true}}`).NetworkPolicies()
	public := policies[2].Spec.Egress[0].To
	if !slices.Contains(public[0].IPBlock.Except, "100.64.0.0/10") || public[2].IPBlock.CIDR != "2000::/3" {
		t.Errorf("got %v", public)
	}
}

func TestSpecsThatCannotWork(t *testing.T) {
	const auto = `cluster: {autoProvision: true}`
	for spec, want := range map[string]string{
		`{security: {requestSigningPrivateKey: {version: v2}}}`:                                                             "Set it to v1",
		`{security: {requestSigningPrivateKey: {version: v1, secret: {}, secretProvider: {}}}}`:                             "Remove one",
		`{security: {requestSigningPrivateKey: {version: v1}}}`:                                                             "",
		`{helpers: {labels: {"bad key": a}}}`:                                                                               "spec.helpers.labels",
		`{helpers: {resources: {requests: {memory: 1Gi}, limits: {memory: 128Mi}}}}`:                                        "spec.helpers.resources.requests.memory",
		`{compute: {extraVolumes: [{name: storage}]}}`:                                                                      "name storage is taken",
		`{compute: {extraVolumeMounts: [{name: tmp, mountPath: /config}]}}`:                                                 "path /config is taken",
		`{compute: {extraVolumeMounts: [{name: tmp, mountPath: /also}]}}`:                                                   "",
		`{` + auto + `, config: "[a]\nauto-provision = false"}`:                                                             "at the top",
		`{` + auto + `, config: "auto-provision = 'false'"}`:                                                                "at the top",
		`{` + auto + `, config: "= 1"}`:                                                                                     "not valid TOML",
		`{` + auto + `, compute: {env: [{name: RESTATE_AUTO_PROVISION, value: "FALSE"}]}}`:                                  "",
		`{` + auto + `, config: "auto-provision = false", compute: {env: [{name: RESTATE_AUTO_PROVISION, value: "true"}]}}`: "RESTATE_AUTO_PROVISION",
	} {
		if got := builder(t, spec).Check(); !strings.Contains(got.Message, want) || got.Blocks() != (want != "") {
			t.Errorf("%s gives %q, want %q", spec, got.Message, want)
		}
	}
}

func TestOnlyWhatAsksForItChangesThePods(t *testing.T) {
	for _, test := range []struct {
		before, after string
		restarts      bool
	}{
		{`{}`, `{compute: {replicas: 3}, cluster: {scaleDown: Immediate, skipVersionCheck: true}}`, false},
		{`{cluster: {replication: 1}}`, `{compute: {replicas: 5}, cluster: {replication: 3}}`, false},
		{`{}`, `{cluster: {replication: 1}}`, true},
		{`{}`, `{cluster: {snapshots: {destination: "s3://b"}}}`, true},
		{`{}`, `{compute: {restartedAt: "2026-01-01T00:00:00Z"}}`, true},
	} {
		before, after := builder(t, test.before).StatefulSet(), builder(t, test.after).StatefulSet()
		if restarts := !reflect.DeepEqual(before.Spec.Template, after.Spec.Template); restarts != test.restarts {
			t.Errorf("%s to %s restarts the pods: %t", test.before, test.after, restarts)
		}
	}
}

// Any other spelling would restart the nodes on an upgrade of the operator.
func TestTheAddressesByWhichNodesFindEachOther(t *testing.T) {
	want := corev1.EnvVar{Name: "RESTATE_METADATA_CLIENT__ADDRESSES", Value: `["http://restate-0.restate-cluster:5122","http://restate-cluster:5122"]`}
	if env := builder(t, `{cluster: {replication: 2}}`).StatefulSet().Spec.Template.Spec.Containers[0].Env; !slices.Contains(env, want) {
		t.Errorf("the variables are %v", env)
	}
}
