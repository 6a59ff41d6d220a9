package remote

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

func FuzzAReplyStaysWithinWhatTheSpecAllows(f *testing.F) {
	seed, _ := os.ReadFile("testdata/reply.yaml")
	seed, _ = yaml.YAMLToJSON(seed)
	f.Add(seed)
	f.Add([]byte(`{"result":"requeue","requeueAfter":"1s","resources":[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","namespace":"other"}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		reply, err := ParseReply(body)
		if err != nil {
			return
		}
		if after, _ := reply.Verdict(); after < 0 {
			t.Error("the delay is", after)
		}
		s, target, managed := mustParse(t, `operatorBox: {reconcile: {remote: {endpoint: "http://a"}}}`), cart(t), managedKinds()
		children, _, _ := s.Children(target, reply.Resources, managed)
		for _, child := range children {
			if !managed[child.GroupVersionKind().GroupKind()] || child.GetNamespace() != target.GetNamespace() || !Owns(target, child) || child.GetName() == "" {
				t.Errorf("it would apply %v", child.Object)
			}
		}
	})
}

func FuzzATargetCannotChooseTheHost(f *testing.F) {
	for _, seed := range []string{"", "a/b", "@evil", ".evil", ":81", "?a#b", "\\@evil", "%2f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := mustParse(t, `operatorBox: {reconcile: {remote: {endpoint: "http://server{{ .spec.text }}/path"}}}`)
		called, err := s.Endpoint(s.Scope(map[string]any{"spec": map[string]any{"text": text}}, Process{}, friday), Process{})
		if err == nil && (!strings.EqualFold(called.Hostname(), "server") || (called.Port() != "" && called.Port() != "80")) {
			t.Errorf("it would call %s", called)
		}
	})
}

func FuzzASpecIsRefusedOrRuns(f *testing.F) {
	f.Add([]byte(`{"operatorBox":{"runtime":{"cleanup":{"when":[{"cron":"TZ=UTC 0 9 * * *","duration":"1d"},{"field":"spec.size","between":"1,3"}]}},
"reconcile":{"queue":{"retryBackoff":"1s"},"requeue":{"after":"{{ mul .spec.size 2 }}s"},"remote":{"endpoint":"http://a","args":{"a":{"b":"{{ n }}"}}}},
"emit":{"status":{"fields":[{"path":"a.b","value":"{{ n }}","type":"auto"}]}}},"notes":{"functions":[{"name":"n","expression":"{{ toJSON .spec }}"}]},
"admission":{"mutation":{"rules":[{"field":"spec.a","default":1}]},"validation":{"rules":[{"field":"spec.tier","regex":"^g","message":"m"}]}}}`))
	f.Fuzz(func(t *testing.T, spec []byte) {
		operator := &v1alpha1.RemoteOperator{}
		if json.Unmarshal(spec, &operator.Spec) != nil {
			return
		}
		operator.Spec.Target.APIVersion, operator.Spec.Target.Kind = "demo.test/v1", "Store"
		s, problems := Parse(operator)
		if (s == nil) == (len(problems) == 0) {
			t.Fatalf("got %v and %v", s, problems)
		} else if s == nil {
			return
		}
		// Errors are fine from here on. A panic would end the operator.
		target := cart(t)
		scope := s.Scope(target.Object, Process{}, friday)
		_, _ = s.Runtime.Cleanup.Holds(scope)
		_, _ = s.RequeueAfter(scope)
		_, _ = s.StatusPatch(scope, true, nil)
		_, _, _ = s.Admission.Validate(scope)
		s.Notices(scope, true)
		if server := s.Reconcile.Remote; server != nil {
			_, _ = server.Request(scope, target, nil)
		}
		changes, _ := s.Admission.Mutate(scope)
		for _, change := range changes {
			change.Apply(target.Object)
		}
	})
}

func managedKinds() map[schema.GroupKind]bool {
	namespaced := map[schema.GroupKind]bool{{Kind: "Namespace"}: false}
	for _, kind := range strings.Fields("Deployment StatefulSet Service ConfigMap Secret ServiceAccount Job CronJob Ingress LimitRange NetworkPolicy") {
		resource := Resource{Kind: kind}
		_ = resource.resolve()
		namespaced[resource.GroupVersionKind().GroupKind()] = true
	}
	return namespaced
}
