package preflight

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	"sigs.k8s.io/yaml"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/crd"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

const (
	discoveryPath = "/apis/example.dev/v1"
	openAPIPath   = "/openapi/v3/apis/example.dev/v1"
	widgetSchema  = `{"properties": {
		"spec": {"properties": {"size": {}, "parts": {"items": {"properties": {"mode": {"enum": ["A", "B"]}}}}}},
		"status": {"properties": {"phase": {}}}}}`
)

func widgetCRD(t *testing.T) CRD {
	t.Helper()
	widgets := CRD{Name: "widgets.example.dev", group: "example.dev", version: "v1", kind: "Widget"}
	if err := json.Unmarshal([]byte(widgetSchema), &widgets.shape); err != nil {
		t.Fatal(err)
	}
	return widgets
}

// documents are the bodies that an API server serves, by path. It answers any other path with a 404.
type documents map[string]string

func (d documents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, found := d[r.URL.Path]
	if !found {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write([]byte(body))
}

// servingWidgets returns the documents of the widgets' CRD, after replacing pairs of old and new text in them.
func servingWidgets(replacements ...string) documents {
	replace := strings.NewReplacer(replacements...).Replace
	return documents{
		discoveryPath: replace(`{"resources": [{"name": "widgets"}]}`),
		openAPIPath:   replace(`{"components": {"schemas": {"dev.example.v1.Widget": ` + widgetSchema + `}}}`),
	}
}

func answering(status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

// clientOf calls a handler without a socket, so that it works on synctest's clock too.
func clientOf(handler http.Handler) rest.Interface {
	return &restfake.RESTClient{
		NegotiatedSerializer: serializer.NewCodecFactory(scheme.Scheme).WithoutConversion(),
		Client: restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, request)
			return response.Result(), nil
		}),
	}
}

func TestCheckNamesWhatTheServedCRDLacks(t *testing.T) {
	const older = "older than this operator: it lacks "
	tests := map[string]struct {
		served documents
		want   string
	}{
		"a current CRD passes":               {served: servingWidgets()},
		"a newer one with more fields does":  {served: servingWidgets(`"size": {}`, `"size": {}, "color": {}`)},
		"one with more enum values does":     {served: servingWidgets(`"B"`, `"B", "C"`)},
		"one without the enum allows any":    {served: servingWidgets(`"enum": ["A", "B"]`, ``)},
		"the group is not served":            {served: documents{}, want: "not installed"},
		"the group has only other resources": {served: servingWidgets(`"widgets"`, `"gadgets"`), want: "not installed"},
		"the schema is not published yet":    {served: servingWidgets("v1.Widget", "v1.Gadget"), want: "not installed"},
		"a field of spec is lacking":         {served: servingWidgets(`"size"`, `"other"`), want: older + "spec.size"},
		"a field of status is lacking":       {served: servingWidgets(`"phase"`, `"other"`), want: older + "status.phase"},
		"a field of a list's items is lacking": {
			served: servingWidgets(`"mode"`, `"other"`), want: older + "spec.parts[].mode",
		},
		"an enum value is lacking": {served: servingWidgets(`, "B"`, ``), want: older + `spec.parts[].mode: "B"`},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			got := ""
			if err := widgetCRD(t).Check(t.Context(), clientOf(test.served)); err != nil {
				got = err.Error()
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestOnlyAnAnswerThatWaitingCannotChangeIsFatal(t *testing.T) {
	tests := map[string]struct {
		server http.Handler
		fatal  bool
	}{
		"a refused credential is fatal":  {server: answering(http.StatusUnauthorized), fatal: true},
		"forbidden discovery is fatal":   {server: answering(http.StatusForbidden), fatal: true},
		"an answer that is no JSON is":   {server: documents{discoveryPath: "<html>"}, fatal: true},
		"an unavailable server is not":   {server: answering(http.StatusServiceUnavailable)},
		"a CRD that is not there is not": {server: answering(http.StatusNotFound)},
	}
	for name, test := range tests {
		err := widgetCRD(t).Check(t.Context(), clientOf(test.server))
		if err == nil || errors.Is(err, ErrFatal) != test.fatal {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEachBuiltInCRDPassesAgainstItselfAndNotAgainstAnEmptyOne(t *testing.T) {
	schemaNames := map[string]string{
		"restateclusters":          "dev.restate.v1.RestateCluster",
		"restatecloudenvironments": "dev.restate.v1beta1.RestateCloudEnvironment",
		"restatedeployments":       "dev.restate.v1beta1.RestateDeployment",
		"restateversions":          "dev.restate.operator.v1alpha1.RestateVersion",
		"restatebackups":           "dev.restate.operator.v1alpha1.RestateBackup",
		"remoteoperators":          "dev.restate.operator.v1alpha1.RemoteOperator",
	}
	for _, kind := range []string{v1.ClusterKind, v1beta1.CloudEnvironmentKind, v1beta1.DeploymentKind, v1alpha1.RemoteKind, v1alpha1.BackupKind} {
		for _, plural := range CRDsOf(kind) {
			if schemaNames[plural] == "" && kind == v1alpha1.BackupKind {
				// The controller of backups also needs the CRD of clusters, which has been checked.
				continue
			}
			definition, err := LoadCRD(plural)
			if err != nil {
				t.Fatal(err)
			}
			check := func(schema string) error {
				path := "/apis/" + definition.group + "/" + definition.version
				return definition.Check(t.Context(), clientOf(documents{
					path:                 fmt.Sprintf(`{"resources": [{"name": %q}]}`, plural),
					"/openapi/v3" + path: fmt.Sprintf(`{"components": {"schemas": {%q: %s}}}`, schemaNames[plural], schema),
				}))
			}
			if err := check(schemaInFile(t, plural)); err != nil {
				t.Errorf("%s against itself: %v", plural, err)
			}
			if err := check("{}"); err == nil || !strings.Contains(err.Error(), "it lacks spec.") {
				t.Errorf("%s against an empty schema: %v", plural, err)
			}
			delete(schemaNames, plural)
		}
	}
	if len(schemaNames) > 0 {
		t.Errorf("no controller waits for %v", schemaNames)
	}
}

func schemaInFile(t *testing.T, plural string) string {
	t.Helper()
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema json.RawMessage }
			}
		}
	}
	data, err := crd.Files.ReadFile(plural + ".yaml")
	if err := errors.Join(err, yaml.Unmarshal(data, &definition)); err != nil {
		t.Fatal(err)
	}
	return string(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)
}
