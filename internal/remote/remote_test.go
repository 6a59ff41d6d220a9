package remote

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/golden"
)

func parsed(t *testing.T, spec string) (*Spec, Problems) {
	t.Helper()
	return Parse(golden.Parse[v1alpha1.RemoteOperator](t, `{metadata: {name: stores}, spec: {target: {apiVersion: demo.test/v1, kind: Store}, `+spec+`}}`))
}

func mustParse(t *testing.T, spec string) *Spec {
	t.Helper()
	s, problems := parsed(t, spec)
	if problems != nil {
		t.Fatal(problems)
	}
	return s
}

func cart(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	return golden.Parse[unstructured.Unstructured](t, `{apiVersion: demo.test/v1, kind: Store, metadata: {name: cart, namespace: shop, uid: u, labels: {a.b/c: d}},
  spec: {size: 3, tier: gold, ratio: 0.5, open: true, tags: [a, b], none: null, text: "<no value>", large: 1000000}}`)
}

// friday is 2026-12-25, 10:30.
var friday = time.Date(2026, 12, 25, 10, 30, 0, 0, time.Local)

func TestTemplates(t *testing.T) {
	for source, want := range map[string]string{
		` {{ .metadata.name }} `: "cart",
		`[{{ .spec.missing }}{{ .no.such.parent }}{{ .spec.none.child }}{{ if true }}{{ .missing }}{{ end }}]`:                 "[]",
		`{{ .spec.text }} {{ .spec.large }} {{ .ork.inPod }} {{ .ork.namespace }}`:                                             "<no value> 1000000 true home",
		`{{ .spec.missing | default "a" }} {{ default 1 .spec.size }} {{ coalesce .spec.none "" 0 "b" }}`:                      "a 3 b",
		`{{ empty .spec.tags }} {{ notEmpty .no }} {{ ternary .spec.open 1 2 }} {{ eqTernary .spec.size "3" 1 2 }}`:            "false false 1 1",
		`{{ toUpper .spec.tier }} {{ trimPrefix .spec.tier "g" }} {{ replace "a-b-c" "-" "" }} {{ contains .spec.tier "ol" }}`: "GOLD old abc true",
		`{{ join (split "a,b" ",") "+" }} {{ join .spec.tags "" }} {{ repeat "ab" 2 }} {{ trim "-a-" "-" }}{{ toLower .no }}`:  "a+b ab abab a",
		`{{ add .spec.size 1 }} {{ div 1 2 }} {{ max .spec.ratio 2 }} {{ toInt "2.9" }} {{ gt (mul .spec.size 2) 5 }}`:         "4 0.5 2 2 true",
		`{{ toJSON .spec.tags }} {{ fromBase64 (toBase64 "a") }} {{ toBool "t" }} {{ slice (sha256sum "") 0 4 }}`:              `["a","b"] a true e3b0`,
		`{{ if isGold }}{{ greeting }}{{ end }}{{ if isOff }}!{{ end }}`:                                                       "hello cart",
		`{{ repeat "a" .spec.large }}`:        "error: spec.operatorBox.reconcile.requeue.after: the output is larger than 256 KiB",
		`{{ range .spec.large }}abc{{ end }}`: "error: spec.operatorBox.reconcile.requeue.after: the output is larger than 256 KiB",
		`{{ circle }}`:                        "error: spec.operatorBox.reconcile.requeue.after: notes call each other without end",
	} {
		s := mustParse(t, fmt.Sprintf(`operatorBox: {reconcile: {requeue: {after: %q}}}, notes: {functions: [
  {name: isGold, expression: '{{ eq .spec.tier "gold" }}'}, {name: isOff, expression: "false"},
  {name: greeting, expression: " hello {{ .metadata.name }}"}, {name: circle, expression: "{{ circle }}{{ circle }}"}]}`, source))
		got, err := s.Scope(cart(t).Object, Process{Namespace: "home", InCluster: true}, friday).Render(s.Reconcile.Requeue.After)
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", source, got, want)
		}
	}
}

func TestRenderedArgsAreCoerced(t *testing.T) {
	for text, want := range map[string]string{
		"123": "int64 123", "1.5": "float64 1.5", "t": "bool true", "F": "bool false", "1": "int64 1", "NaN": "string NaN",
		`{"a":1}`: "map[string]interface {} map[a:1]", "[1]": "[]interface {} [1]", "[a": "string [a",
	} {
		if got := fmt.Sprintf("%T %[1]v", coerce(text)); got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestConditions(t *testing.T) {
	const size, tier = "field: spec.size, ", "field: .spec.tier, "
	for want, all := range map[bool][]string{
		true: {
			tier, tier + "value: gold", tier + "exists: true", "field: spec.no, notExists: true", tier + "notEquals: a", tier + "equals: a, negate: true",
			tier + "prefix: g, suffix: d, contains: ol", tier + "notPrefix: d, notSuffix: g, notContains: x", tier + "regex: l.$",
			size + "greaterThan: 2, lessThan: 4", size + "min: 3, max: 3", size + "operator: gte, value: 3", "field: spec.no, lessThan: 1",
			size + `between: "1, 3"`, size + `notBetween: "4,5"`, tier + `in: "a, gold"`, tier + "in: [a, gold]", tier + "notIn: a",
			"field: spec, operator: typeMap", "field: spec.tags, operator: typeList", size + "operator: typeNumber", tier + "operator: typeString",
			"field: spec.open, operator: typeBool", "field: spec.none, operator: typeNull", "field: spec.tags, operator: typeOf, value: slice",
			size + "operator: unique", `field: 'metadata.labels.a\.b/c', equals: d`, `field: "{{ .spec.size }}", equals: "{{ add 1 2 }}"`,
			`time: {after: "09:00", before: "11:00"}`, "dayOfWeek: {in: [Mon, friday]}", "dayOfWeek: {weekday: true}", `cron: "0 10 * * *", duration: 1h`, `cron: "0 9 * * *"`,
		},
		false: {
			"field: spec.no", tier + "notExists: true", size + "min: 1, max: 2", tier + `notBetween: "4,5"`, size + `greaterThan: "{{ .spec.tier }}"`,
			tier + `regex: "{{ print \"(\" }}"`, tier + "operator: unique", tier + "operator: typeNumber",
			`time: {after: "22:00", before: "11:00"}`, "dayOfWeek: {weekend: true}", "dayOfWeek: {notIn: Fri}", `cron: "0 10 * * *", duration: 10m`,
		},
	} {
		for _, condition := range all {
			s := mustParse(t, `operatorBox: {runtime: {cleanup: {when: [{`+condition+`}], or: [{field: spec.no}, {field: spec.size}]}}}`)
			scope := s.Scope(cart(t).Object, Process{}, friday)
			scope.Others = func(visit func(map[string]any) bool) {
				visit(map[string]any{"spec": map[string]any{"tier": "gold", "size": 4}})
			}
			if got, err := s.Runtime.Cleanup.Holds(scope); got != want || err != nil {
				t.Errorf("%s gives %v, %v", condition, got, err)
			}
		}
	}
}

func TestAMissingOrNonNumericFieldFailsValidation(t *testing.T) {
	s := mustParse(t, `operatorBox: {}, admission: {validation: {rules: [
  {field: spec.no, lessThan: 1, message: a}, {field: spec.tier, lessThan: 1, message: b}, {field: spec.no, notIn: x, message: c},
  {field: spec.no, notEquals: x, message: d}, {field: spec.no, operator: notExists, message: e}, {field: spec.no, message: f, when: [{field: spec.no}]}]}}`)
	denials, _, err := s.Admission.Validate(s.Scope(cart(t).Object, Process{}, friday))
	if got := fmt.Sprint(denials, err); got != "[a b c] <nil>" {
		t.Error(got)
	}
}

func TestWhatIsNotSupportedOrBrokenIsRefusedByName(t *testing.T) {
	remote := func(fields string) string {
		return `operatorBox: {reconcile: {remote: {endpoint: "http://a", ` + fields + `}}}`
	}
	rule := func(fields string) string {
		return `operatorBox: {}, admission: {validation: {rules: [{field: a, message: m, ` + fields + `}]}}`
	}
	for spec, want := range map[string]string{
		`operatorBox: {}, admission: {conversion: {}}`:                                         "spec.admission.conversion: this key is not supported",
		`operatorBox: {}, admission: {mutation: {external: []}}`:                               "spec.admission.mutation.external: this key",
		`operatorBox: {autoscale: {}}`:                                                         "spec.operatorBox.runtime.autoscale: this key",
		`operatorBox: {runtime: {rollback: {}}}`:                                               "runtime.rollback: this key",
		`operatorBox: {reconcile: {hooks: {}, constructor: {}}}`:                               "reconcile.constructor: this key is not supported. Remove it; spec.operatorBox.reconcile.hooks",
		`operatorBox: {preReconcile: {reconcileGate: {external: []}}}`:                         "reconcileGate.external: this key",
		`operatorBox: {reconcile: {queue: {retryBackoff: {jitter: 1}}}}`:                       `retryBackoff: unknown field "jitter"`,
		`operatorBox: {reconcile: {workers: 51}}`:                                              "workers must be from 1 to 50",
		`operatorBox: {reconcile: {workers: many}}`:                                            "workers: it cannot be of the type string",
		`operatorBox: {reconcile: {resync: soon}}`:                                             `"soon" is no duration`,
		`operatorBox: {emit: {events: {a: {type: Normal, reason: r, message: "{{ nope }}"}}}}`: `emit.events.a.message: 1: function "nope" not defined`,
		`operatorBox: {runtime: {cleanup: {when: [{cron: "TZ=UTC"}]}}}`:                        "cleanup.when[0]: cron: it has a time zone",
		`operatorBox: {reconcile: {remote: {endpoint: "http://{{ .spec.host }}"}}}`:            "list the hosts in allowedHosts",
		remote(`protocol: grpc`):                                                               "grpc is not supported",
		remote(`auth: {secretRef: {name: "{{ .a }}", key: k}}`):                                "A template is not rendered here",
		remote(`payload: {children: {resources: {job: null}}}`):                                "payload.children.resources has job",
		remote(`managedResources: [{kind: Widget}]`):                                           "managedResources[0]: Widget is not built into Kubernetes",
		rule(`regex: "("`):                "rules[0]: error parsing regexp",
		rule(`min: few`):                  `gte takes a number, and not "few"`,
		rule(`operator: like`):            `there is no operator "like"`,
		rule(`negate: true`):              "rules[0].negate: this key",
		rule(`fires: {reconcile: false}`): "webhooks are not supported",
	} {
		if _, problems := parsed(t, spec); !strings.Contains(problems.Error(), want) {
			t.Errorf("%s gives %q", spec, problems.Error())
		}
	}
}

func TestAllowedHosts(t *testing.T) {
	s := mustParse(t, `operatorBox: {reconcile: {remote: {endpoint: "http://{{ .spec.host }}/", allowedHosts: ["*.svc:80", other]}}}`)
	for host, want := range map[string]bool{"a.svc": true, "a.svc:81": false, "a.b.svc": false, "OTHER:1": true, "other@else": false, "": false} {
		_, err := s.Endpoint(s.Scope(map[string]any{"spec": map[string]any{"host": host}}, Process{}, friday), Process{})
		if (err == nil) != want {
			t.Errorf("%s gives %v", host, err)
		}
	}
}

func build(t *testing.T, settings, reply string) (children []client.Object, warnings string, err error) {
	t.Helper()
	s := mustParse(t, `operatorBox: {reconcile: {remote: {endpoint: "http://a", `+settings+`}}}`)
	body, _ := yaml.YAMLToJSON([]byte(reply))
	parsed, err := ParseReply(body)
	if err != nil {
		t.Fatal(err)
	}
	built, advice, err := s.Children(cart(t), parsed.Resources, managedKinds())
	for _, child := range built {
		children = append(children, child.Unstructured)
	}
	return children, strings.Join(advice, "; "), err
}

func TestIntents(t *testing.T) {
	reply, _ := os.ReadFile("testdata/reply.yaml")
	for name, settings := range map[string]string{"children": "", "children-distinct": "distinctSelectors: true"} {
		children, warnings, err := build(t, settings, string(reply))
		if err != nil || strings.Contains(warnings, "selects the pods of all workloads") != (settings == "") {
			t.Fatal(err, warnings)
		}
		golden.Check(t, name, children...)
	}
}

func TestWhatOrkestraPassesOverIsAWarningOrInStrictModeAnError(t *testing.T) {
	for entry, want := range map[string]string{
		`{type: service, fields: {name: a, port: 1, type: nodeport}}`: `type is "nodeport", which is unknown and so becomes ClusterIP`,
		`{type: serviceaccount, fields: {name: a, colour: red}}`:      `a has an unknown field "colour"`,
	} {
		_, warnings, err := build(t, "", "resources: ["+entry+"]")
		_, _, strictErr := build(t, "strict: true", "resources: ["+entry+"]")
		if warnings != want || err != nil || !strings.Contains(fmt.Sprint(strictErr), want) {
			t.Errorf("%s gives %q, %v and %v", entry, warnings, err, strictErr)
		}
	}
	for settings, want := range map[string]int64{"": 1, "strict: true": 0} {
		children, _, _ := build(t, settings, `resources: [{type: deployment, fields: {name: a, image: a, replicas: 0}}]`)
		if got := lookup(children[0].(*unstructured.Unstructured).Object, "spec.replicas"); got != want {
			t.Errorf("%q gives %v replicas", settings, got)
		}
	}
}

func TestBadResources(t *testing.T) {
	for entry, want := range map[string]string{
		`{type: Service, fields: {name: a, port: 1}}`:                                        "one of the types configmap, cronjob",
		`{type: service, fields: {name: a, port: "80"}}`:                                     "port cannot be a JSON string",
		`{type: deployment, fields: {name: a, image: a, env: {A: 1}}}`:                       "cannot be a JSON number",
		`{type: secret, fields: {name: a, data: {k: "!"}}}`:                                  "base64",
		`{type: serviceaccount, fields: {}}`:                                                 "name is required",
		`{type: serviceaccount, fields: {name: a, labels: {a: "b c"}}}`:                      "metadata.labels",
		`{type: serviceaccount, fields: {name: ../a}}`:                                       "metadata.name",
		`{apiVersion: v1, kind: ConfigMap}`:                                                  "needs apiVersion, kind and metadata.name",
		`{apiVersion: v1, kind: Namespace, metadata: {name: a}}`:                             "needs remote.writeClusterScoped",
		`{type: job, fields: {name: a, image: a}}, {type: job, fields: {name: a, image: b}}`: "resource 2 of the reply: Job a is there twice",
	} {
		if _, _, err := build(t, "", "resources: ["+entry+"]"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v", entry, err)
		}
	}
}
