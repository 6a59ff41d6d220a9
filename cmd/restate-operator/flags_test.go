package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

func parsed(args string, env ...string) (options, error) {
	return parse(strings.Fields(args), func(name string) string {
		for _, entry := range append(env, "OPERATOR_NAMESPACE=home") {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				return value
			}
		}
		return ""
	}, io.Discard)
}

func TestDefaultsThatEndUpInPodsAndURLs(t *testing.T) {
	o, err := parsed("")
	got := fmt.Sprint(err, " ", o.TunnelImage, " ", o.CanaryImage, " ", o.ClusterDNS, " ", o.leaderElect, " ", o.DeletionPolicy)
	if want := "<nil> ghcr.io/restatedev/restate-cloud-tunnel-client:0.6.0 alpine:3.21 cluster.local false Retain"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFlagBeatsItsVariable(t *testing.T) {
	o, err := parsed("--cluster-dns flag", "CLUSTER_DNS=variable", "OPERATOR_TUNNEL_CLIENT_DEFAULT_IMAGE=tunnel", "GCP_WORKLOAD_IDENTITY=true",
		"FEATURE_GATES=StaleControllerConsistencyRestateCluster=false")
	if err != nil || o.ClusterDNS != "flag" || o.TunnelImage != "tunnel" || !o.GCPWorkloadIdentity ||
		o.featureGates["StaleControllerConsistencyRestateCluster"] ||
		!o.featureGates["StaleControllerConsistencyRestateDeployment"] {
		t.Errorf("got %+v, %v", o, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, args := range []string{
		"--workers=0", "--log-format=xml", "--controllers=Pod", "--feature-gates=Other=true", "--allowed-admin-urls=restate",
		"--default-storage-deletion-policy=Keep", "--gcp-workload-identity-pool=project",
	} {
		flag, _, _ := strings.Cut(args, "=")
		if _, err := parsed(args); !strings.Contains(fmt.Sprint(err), flag) {
			t.Errorf("%s gives %v", args, err)
		}
	}
	if _, err := parsed("", "GCP_WORKLOAD_IDENTITY=maybe"); !strings.Contains(fmt.Sprint(err), "$GCP_WORKLOAD_IDENTITY") {
		t.Errorf("got %v", err)
	}
}

func TestTheAzureFlagsComeWholeAndWellFormed(t *testing.T) {
	const group = "/subscriptions/0-a/resourcegroups/g"
	good := []string{
		"--azure-wi-identity-resource-group-id=" + group,
		"--azure-wi-location=westeurope",
		"--azure-wi-oidc-issuer=https://issuer.example/a/",
		"--azure-wi-storage-container-id=" + group + "/providers/Microsoft.Storage/storageAccounts/a1/blobServices/default/containers/c-1",
		"--azure-wi-role-definition-id=/subscriptions/0-a/providers/Microsoft.Authorization/roleDefinitions/00000000-0000-0000-0000-00000000000A",
	}
	all := strings.Join(good, " ")
	if o, err := parsed(all); err != nil || !o.Cluster().Azure.Enabled() {
		t.Fatalf("got %+v, %v", o.Azure, err)
	}
	for _, setting := range good {
		flag, _, _ := strings.Cut(setting, "=")
		for value, want := range map[string]string{"": "set " + flag + " too", "no/good": flag + ` is "no/good", and must be`} {
			if _, err := parsed(all + " " + flag + "=" + value); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s=%s gives %v", flag, value, err)
			}
		}
	}
}

func TestRustLog(t *testing.T) {
	for filter, want := range map[string]string{"": "info", "WARN": "error", "info,restate=debug": "debug", "info,kube=trace": "info", "nonsense": "info"} {
		if got := levelOfRustLog(filter); got != want {
			t.Errorf("%q gives %s, want %s", filter, got, want)
		}
	}
}

func TestTheManualHasEveryFlag(t *testing.T) {
	var help strings.Builder
	_, _ = parse([]string{"--help"}, os.Getenv, &help)
	manual, err := os.ReadFile("../../docs/operator.md")
	flags := regexp.MustCompile(`(?m)^ +(--[-a-z]+)`).FindAllStringSubmatch(help.String(), -1)
	if err != nil || len(flags) == 0 {
		t.Fatal(err, help.String())
	}
	for _, flag := range flags {
		if !bytes.Contains(manual, []byte("| `"+flag[1]+"`")) {
			t.Errorf("docs/operator.md lacks %s", flag[1])
		}
	}
}
