//go:build linux

package gitops

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func chart() string { return filepath.Join(dist, "restate-operator-helm-"+release+".tgz") }

func template(w *World, chart, values string) string {
	w.Helper()
	file := filepath.Join(w.WriteFiles(w.TempDir(), map[string]string{"values.yaml": values}), "values.yaml")
	return w.Output("helm", "template", "any-name", chart, "--namespace", bed.OperatorNamespace, "--values", file)
}

// essence keeps of each object what is not metadata, by its kind, namespace and name.
func essence(w *World, text string) map[string]map[string]any {
	w.Helper()
	all := map[string]map[string]any{}
	for _, object := range w.Objects(text) {
		name := path.Join(object.GetKind(), object.GetNamespace(), object.GetName())
		delete(object.Object, "metadata")
		if object.GetKind() != "Namespace" {
			all[name] = object.Object
		}
	}
	return all
}

const azureValues = "{identityResourceGroupId: v-group, location: v-location, oidcIssuer: v-issuer, storageContainerId: v-container, roleDefinitionId: v-role}"

func TestTheChartAndKustomizeGiveTheSameObjects(t *testing.T) {
	const production = "installCrds: false\nreplicaCount: 2\nalerts: true\npodMonitor: true\ndashboard: true\nserviceMonitor: {enabled: true}\nnetworkPolicy: {enabled: true}\n"
	for folder, test := range map[string]struct {
		values string
		// differs is what kustomize keeps in a ConfigMap, or in another order, and the chart in the pod.
		differs string
	}{
		"operator":            {values: "installCrds: false"},
		"overlays/default":    {},
		"overlays/production": {values: production},
		"overlays/gke":        {production + "gcpWorkloadIdentity: true", "^Deployment/"},
		"overlays/eks":        {production + "awsPodIdentityAssociationCluster: eks", "^Deployment/|/restate-operator-aws-"},
		"overlays/aks":        {production + "azureWorkloadIdentity: " + azureValues, "^Deployment/|/restate-operator-azure-"},
		"overlays/openshift":  {values: production + "podSecurityContext: {fsGroup: null}\nsecurityContext: {runAsUser: null, runAsGroup: null}"},
		"overlays/namespaced": {"{installCrds: false, watchNamespaces: [default, restate]}", "^Deployment/|/restate-operator-namespaces-"},
	} {
		t.Run(folder, func(t *testing.T) {
			w := Bare(t)
			built := w.Output("kustomize", "build", filepath.Join(dist, "kustomize", folder))
			sides := []map[string]map[string]any{essence(w, built), essence(w, template(w, chart(), test.values))}
			var variables [2][]string
			for i, side := range sides {
				text := fmt.Sprint(side["Deployment/restate-operator/restate-operator"])
				variables[i] = slices.Sorted(slices.Values(regexp.MustCompile(`name:[A-Z_]+ `).FindAllString(text, -1)))
				maps.DeleteFunc(side, func(name string, _ map[string]any) bool {
					return test.differs != "" && regexp.MustCompile(test.differs).MatchString(name)
				})
			}
			w.Equal("the objects", sides[0], sides[1])
			w.Equal("the variables", variables[0], variables[1])
			for name, object := range sides[0] {
				if strings.Contains(name, "Role/") && strings.Contains(fmt.Sprint(object), "*") {
					t.Error(name, "has a wildcard")
				}
			}
		})
	}
}

// rustDefaults are the Rust operator's default values, which --reuse-values puts in place of ours.
const rustDefaults = `
replicaCount: 1
nameOverride: restate-operator
version: ""
installCrds: true
image: {repository: ghcr.io/restatedev/restate-operator, pullPolicy: IfNotPresent}
imagePullSecrets: []
serviceAccount: {create: true, annotations: {}}
podAnnotations: {}
podSecurityContext: {fsGroup: 2000}
securityContext: {runAsNonRoot: true}
logging: {env_filter: "info,restate=debug"}
env: []
service: {type: ClusterIP, port: 80}
resources: {}
serviceMonitor: {enabled: false, path: /metrics, scheme: http}
`

func TestTheRustOperatorsImageOrTagIsWarnedOf(t *testing.T) {
	w := Bare(t)
	reused := t.TempDir()
	w.Output("tar", "-xzf", chart(), "-C", reused, "--strip-components=1")
	rendered := template(w, w.WriteFiles(reused, map[string]string{"values.yaml": rustDefaults}), "")
	w.Contains(rendered, "operator.restate.dev/warning", "the Rust operator's image", "maxSurge: 0", "kind: ClusterRoleBinding")
	w.Contains(w.Output("helm", "install", "a", chart(), "--dry-run=client", "--set", "version=3.0.0"), "WARNING: version is 3.0.0")
}

func TestEveryValueReachesItsObject(t *testing.T) {
	w := New(t)
	rendered := template(w, chart(), `
nameOverride: ""
installCrds: false
image: {repository: mirror/operator, pullPolicy: Always, digest: "sha256:`+strings.Repeat("a", 64)+`"}
imagePullSecrets: [{name: v-pull}]
serviceAccount: {name: v-account, annotations: {a: v-account-note}}
podAnnotations: {a: v-pod-note}
podLabels: {a: v-pod-label, app: ignored}
priorityClassName: v-priority
awsPodIdentityAssociationCluster: "123"
clusterDns: v-dns
canaryImage: "v-canary: #1"
logging: {env_filter: v-filter}
env: [{name: EXTRA, value: v-env}]
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: v-affinity, operator: Exists}]}]}}}
nodeSelector: {a: v-node}
tolerations: [{key: v-taint, operator: Exists}]
strategy: {type: Recreate}
service: {type: NodePort, port: 81, annotations: {a: v-service-note}}
serviceMonitor:
  {enabled: true, path: /v-path, interval: 7s, scrapeTimeout: 6s, labels: {a: v-selected}, targetLabels: [v-target],
  relabelings: [{targetLabel: v_relabel}], metricRelabelings: [{targetLabel: v_metric}]}
alerts: true
nodeScraper: monitoring/app=prometheus
dashboard: true`)
	w.Contains(rendered, "app: restate-operator-helm", "mirror/operator:"+release+"@sha256:aaa", `value: "123"`, `"v-canary: #1"`, "port: 81", "7s", "6s",
		"v-pull", "v-account-note", "serviceAccountName: v-account", "v-pod-note", "v-pod-label", "v-priority", "v-dns", "v-filter", "v-env", "v-affinity",
		"v-node", "v-taint", "v-service-note", "/v-path", "v-selected", "v-target", "v_relabel", "v_metric")
	for _, object := range w.Objects(rendered) {
		if object.GetNamespace() != "" {
			object.SetNamespace(w.Name)
		}
		w.Must(Bed.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict")))
	}

	w.Equal("whether there are roles or an account", regexp.MustCompile(`kind: (\w*Role|ServiceAccount)`).FindString(
		template(w, chart(), "{installCrds: false, rbac: {create: false}, serviceAccount: {create: false}, enabled: true, global: {}}")), "")
	_, err := w.TryOutput(Bed.Folder, "helm", "template", chart(), "--set", "replicaCount=many")
	w.Contains(fmt.Sprint(err), "replicaCount")
	w.Output("helm", "lint", "--strict", chart(), filepath.Join(dist, "restate-operator-crds-"+release+".tgz"))
}

func TestTheValuesOfIdentitiesComeWhole(t *testing.T) {
	w := Bare(t)
	w.Contains(template(w, chart(), "{installCrds: false, gcpWorkloadIdentityPool: v-pool, azureCanaryImage: v-curl, azureWorkloadIdentity: "+azureValues+"}"),
		"v-pool", "v-curl", "v-group", "v-location", "v-issuer", "v-container", "v-role")
	_, err := w.TryOutput(Bed.Folder, "helm", "template", chart(), "--set", "azureWorkloadIdentity.location=westeurope")
	w.Contains(fmt.Sprint(err), "Set azureWorkloadIdentity.identityResourceGroupId too")
}

func TestAKindThatIsNotManagedIsNotGranted(t *testing.T) {
	w := Bare(t)
	for value, resource := range map[string]string{"manageNetworkPolicies": "networkpolicies", "manageSecretProviderClasses": "secretproviderclasses"} {
		for _, scope := range []string{"[]", "[shop]"} {
			grants := func(managed bool) bool {
				rendered := template(w, chart(), fmt.Sprintf("{installCrds: false, watchNamespaces: %s, %s: %t}", scope, value, managed))
				w.Equal("whether a variable turns it off", strings.Contains(rendered, "name: MANAGE_"), !managed)
				return strings.Contains(rendered, resource)
			}
			w.Equal("whether "+resource+" are granted with true and with false", []bool{grants(true), grants(false)}, []bool{true, false})
		}
	}
}

func TestTheReferenceValuesWork(t *testing.T) {
	paths, _ := filepath.Glob(Reference(t, "corpus", "helm-values", "*.yaml"))
	w := Bare(t)
	w.Equal("whether there are files", len(paths) > 0, true)
	for _, path := range paths {
		values := w.ReadFile(path)
		if strings.Contains(values, "\nkind: ") {
			all := w.Objects(values)
			inline, _, _ := unstructured.NestedMap(all[len(all)-1].Object, "spec", "values")
			values = w.YAML(&unstructured.Unstructured{Object: inline})
		}
		rendered := template(w, chart(), values)
		w.Equal("CRDs with "+path, strings.Contains(rendered, "kind: CustomResourceDefinition"), !strings.Contains(values, "installCrds: false"))
		w.Equal("a warning with "+path, strings.Contains(rendered, "operator.restate.dev/warning"), strings.Contains(values, "version: 3"))
	}
}

func TestKustomizeReachesInsideOurKinds(t *testing.T) {
	w := Bare(t)
	tree := w.WriteFiles(t.TempDir(), map[string]string{"kustomization.yaml": `
resources: [resources.yaml]
components: [kinds]
namePrefix: eu-
images: [{name: restate, newTag: "1.8"}, {name: side, newTag: "2"}, {name: greeter, newTag: "3"}]
replicas: [{name: prod, count: 3}, {name: greeter, count: 4}]
labels: [{pairs: {team: a}, includeTemplates: true}]
configMapGenerator: [{name: settings, literals: [a=b]}]
secretGenerator: [{name: keys, literals: [a=b]}]`, "resources.yaml": `
apiVersion: restate.dev/v1
kind: RestateCluster
metadata: {name: prod}
spec:
  compute: {image: restate, sidecars: [{name: side, image: side}], env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: a}}}]}
  security: {trustedCaCerts: [{secretName: keys, key: a}]}
---
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata: {name: greeter}
spec:
  restate: {register: {cluster: prod}}
  template:
    spec:
      containers: [{name: app, image: greeter, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: keys}}]}]
      volumes: [{name: a, projected: {sources: [{configMap: {name: settings}}]}}]`})
	w.Must(os.CopyFS(filepath.Join(tree, "kinds"), os.DirFS(filepath.Join(dist, "kustomize/components/restate-kinds"))))

	built := w.Output("kustomize", "build", tree)
	w.Contains(built, "image: restate:1.8", "image: side:2", "image: greeter:3", "replicas: 3", "replicas: 4", "cluster: eu-prod")
	w.Equal("references that dangle", regexp.MustCompile(`: (settings|keys)\n`).FindAllString(built, -1), []string{})
	w.Equal("the labels, on four objects and two pod templates", strings.Count(built, "team: a"), 6)
}
