//go:build linux

package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// Mutation changes an object on its way into the API server, or refuses it with an error.
type Mutation func(client.Object) error

// StartWebhook passes each new pod to a mutation, and each write of the given workloads, such as jobs. It returns once
// the API server calls it.
func StartWebhook(ctx context.Context, name string, mutate Mutation, workloads ...string) error {
	var called atomic.Bool
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		called.Store(true)
		return review(request, mutate)
	})})
	rules := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}}
	if len(workloads) > 0 {
		rules = append(rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{"apps", "batch"}, APIVersions: []string{"v1"}, Resources: workloads},
		})
	}
	err := Bed.Client.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: name + ".example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), Rules: rules,
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
		}},
	})
	if err != nil {
		return err
	}
	return bed.Await(ctx, Timeout, func() error {
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"}}
		probe.Spec.Containers = []corev1.Container{{Name: "probe", Image: "idler"}}
		err := Bed.Client.Create(ctx, probe, client.DryRunAll)
		return errors.Join(err, Differ("whether the webhook was called", called.Load(), true))
	})
}

func review(request admission.Request, mutate Mutation) admission.Response {
	decoded, _, err := clientgoscheme.Codecs.UniversalDeserializer().Decode(request.Object.Raw, nil, nil)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	object := decoded.(client.Object)
	object.SetNamespace(request.Namespace)
	// The patch is between two of our own encodings, so that it keeps the fields that these types lack.
	before, beforeErr := json.Marshal(object)
	if err := mutate(object); err != nil {
		return admission.Denied(err.Error())
	}
	after, afterErr := json.Marshal(object)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(before, after)
}
