//go:build linux

package troubles

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// A mutation changes a pod as it is created, or refuses it with an error. That brings any trouble to any pod,
// also to those whose spec only the operator writes.
type mutation func(*corev1.Pod) error

// mutations holds the mutation of each name.
var mutations sync.Map

func mutate(_ context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = request.Namespace
	for _, change := range mutations.Range {
		if err := change.(mutation)(&pod); err != nil {
			return admission.Denied(err.Error())
		}
	}
	mutated, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, mutated)
}

// startWebhook returns once the API server calls it.
func startWebhook(ctx context.Context) error {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(mutate)})
	err := Bed.Client.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "troubles"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "troubles.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	})
	if err != nil {
		return err
	}

	mutations.Store("probe", mutation(func(pod *corev1.Pod) error {
		pod.Spec.Hostname = "mutated"
		return nil
	}))
	defer mutations.Delete("probe")
	return bed.Await(ctx, Timeout, func() error {
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"}}
		probe.Spec.Containers = []corev1.Container{{Name: "probe", Image: "idler"}}
		err := Bed.Client.Create(ctx, probe, client.DryRunAll)
		return errors.Join(err, Differ("the probe's hostname", probe.Spec.Hostname, "mutated"))
	})
}
