package build

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

// enforced returns a cluster's policies in a namespace that denies everything else.
func enforced(b Builder) netpolicy.Policies {
	all := netpolicy.Policies{}
	all.Add(&networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod"},
		Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{"Ingress", "Egress"}},
	})
	wanted, _ := b.NetworkPolicies()
	for _, policy := range wanted {
		all.Add(policy)
	}
	return all
}

func TestWhatTheNodesMayReach(t *testing.T) {
	const (
		s3     = `{cluster: {snapshots: {destination: "s3://b"}}}`
		gs     = `{cluster: {snapshots: {destination: "gs://b"}}}`
		gkeDNS = "169.254.169.254"
	)
	kafka := func(fields string) string { return `{kafkaClusters: [{name: main, ` + fields + `}]}` }
	dns, http := netpolicy.UDP(53), netpolicy.TCP(80)
	awsAgent, gkeAgent := netpolicy.Host("169.254.170.23"), netpolicy.Host(gkeDNS)
	for name, test := range map[string]struct {
		spec    string
		to      netpolicy.Endpoint
		port    netpolicy.Port
		allowed bool
	}{
		"kube-dns":                       {`{}`, netpolicy.Pod("kube-system", map[string]string{"k8s-app": "kube-dns"}), dns, true},
		"NodeLocal DNSCache as pods":     {`{}`, netpolicy.Pod("kube-system", map[string]string{"k8s-app": "node-local-dns"}), dns, true},
		"NodeLocal DNSCache on the host": {`{}`, netpolicy.Host("169.254.20.10"), netpolicy.TCP(53), true},
		"Cloud DNS for GKE":              {`{}`, netpolicy.Host(gkeDNS), dns, true},
		"EKS Auto Mode":                  {`{}`, netpolicy.Host("172.20.0.10"), dns, true},
		"OpenShift's DNS":                {`{}`, netpolicy.Pod("openshift-dns", nil), netpolicy.UDP(5353), true},
		"port 5353 elsewhere":            {`{}`, netpolicy.Pod("shop", nil), netpolicy.UDP(5353), false},

		"a broker's port at any address":       {kafka(`brokers: ["b-1.example.org:9094"]`), netpolicy.Host("10.1.2.3"), netpolicy.TCP(9094), true},
		"no other port there":                  {kafka(`brokers: ["b-1.example.org:9094"]`), netpolicy.Host("10.1.2.3"), netpolicy.TCP(9092), false},
		"brokers in their Service's namespace": {kafka(`brokers: ["kafka.streams.svc:9092"]`), netpolicy.Pod("streams", nil), netpolicy.TCP(9092), true},
		"and in no other":                      {kafka(`brokers: ["kafka.streams.svc:9092"]`), netpolicy.Pod("shop", nil), netpolicy.TCP(9092), false},
		"only a Kafka cluster's own egress, if it has one": {
			kafka(`brokers: ["b-1.example.org:9094"], egress: [{to: [{ipBlock: {cidr: 10.9.0.0/16}}]}]`), netpolicy.Host("10.1.2.3"), netpolicy.TCP(9094), false,
		},
		"no broker in a drill": {
			`{restore: {from: monday, isolated: true}, kafkaClusters: [{name: main, brokers: ["b:9094"]}]}`, netpolicy.Host("10.1.2.3"), netpolicy.TCP(9094), false,
		},

		"no credential agent without a use": {`{}`, gkeAgent, http, false},
		"EKS's agent for a bucket":          {s3, awsAgent, http, true},
		"the same over IPv6":                {s3, netpolicy.Host("fd00:ec2::23"), http, true},
		"the same for a bucket in config":   {`{config: "worker.snapshots.destination = 's3://b'"}`, awsAgent, http, true},
		"not the machine's own credentials": {s3, gkeAgent, http, false},
		"not for a bucket that has a key":   {`{cluster: {snapshots: {destination: "s3://b", credentialsSecret: s}}}`, awsAgent, http, false},
		"GKE's agent for a bucket":          {gs, gkeAgent, http, true},
		"the same without Dataplane V2":     {gs, netpolicy.Host("169.254.169.252"), netpolicy.TCP(988), true},
		"the same for a bound account":      {`{security: {serviceAccountAnnotations: {iam.gke.io/gcp-service-account: a}}}`, gkeAgent, http, true},
		"not for nodes that bring a key": {
			`{config: "worker.snapshots.destination = 'gs://b'", compute: {env: [{name: GOOGLE_APPLICATION_CREDENTIALS, value: /key}]}}`, gkeAgent, http, false,
		},
	} {
		b := builder(t, test.spec)
		b.Settings.GCPWorkloadIdentity = false
		if got := enforced(b).Egress(netpolicy.Pod("prod", b.selector()), test.to).Has(test.port); got != test.allowed {
			t.Errorf("%s: allowed is %t", name, got)
		}
	}
}

func TestADefaultDenyPolicyDoesNotCutTheJobsOff(t *testing.T) {
	shrinking := builder(t, `{compute: {replicas: 3}}`)
	google := builder(t, `{security: {serviceAccountAnnotations: {iam.gke.io/gcp-service-account: a}}}`)
	for name, test := range map[string]struct {
		b    Builder
		job  *batchv1.Job
		to   netpolicy.Endpoint
		port int32
	}{
		"restatectl reaches a node":                 {shrinking, shrinking.Control(nil), netpolicy.Pod("prod", shrinking.selector()), 5122},
		"the Google canary reaches its credentials": {google, google.GCPCanary(), netpolicy.Host("169.254.169.254"), 80},
	} {
		policies, from := enforced(test.b), netpolicy.Pod("prod", test.job.Spec.Template.Labels)
		if !policies.Allows(from, test.to, netpolicy.TCP(test.port)) || !policies.Allows(from, netpolicy.Host("10.96.0.10"), netpolicy.UDP(53)) {
			t.Errorf("it is not so that %s", name)
		}
	}
}

func TestRulesThatNoPolicyWouldEnforceAreReported(t *testing.T) {
	for security, stalls := range map[string]bool{
		`{}`:                                  false,
		`{networkPeers: {admin: []}}`:         true,
		`{networkEgressRules: [{}]}`:          true,
		`{allowOperatorAccessToAdmin: false}`: true,
		`{networkEgressRules: [{}], disableNetworkPolicies: true}`: false,
	} {
		b := builder(t, `{security: `+security+`}`)
		b.Settings.WithoutNetworkPolicies = true
		if got := b.CheckPoliciesAreManaged(); got.Blocks() != stalls || (stalls && !strings.Contains(got.Message, "--manage-network-policies")) {
			t.Errorf("%s gives %q", security, got.Message)
		}
	}
}
