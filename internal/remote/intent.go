package remote

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

// intent is a resource of a reply in its short form: a type and a few fields, in place of a whole manifest.
type intent interface {
	named() common
	build(b *builder) (client.Object, error)
}

var intents = map[string]func() intent{
	"deployment":     func() intent { return &deployment{} },
	"statefulset":    func() intent { return &statefulSet{} },
	"job":            func() intent { return &job{} },
	"cronjob":        func() intent { return &cronJob{} },
	"service":        func() intent { return &service{} },
	"ingress":        func() intent { return &ingress{} },
	"configmap":      func() intent { return &configMap{} },
	"secret":         func() intent { return &secret{} },
	"serviceaccount": func() intent { return &serviceAccount{} },
	"custom":         func() intent { return &custom{} },
}

type common struct {
	Name                string
	Labels, Annotations map[string]string
}

func (c common) named() common { return c }

func (b *builder) intent(entry Fields) (*unstructured.Unstructured, error) {
	kind := text(entry["type"])
	fields, hasFields := entry["fields"].(map[string]any)
	if intents[kind] == nil || !hasFields {
		types := strings.Join(slices.Sorted(maps.Keys(intents)), ", ")
		return nil, fmt.Errorf("it needs an apiVersion, or else fields and one of the types %s", types)
	}
	wanted := intents[kind]()
	if err := b.decode(fields, wanted); err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	built, err := wanted.build(b)
	metadata := wanted.named()
	if err := errors.Join(required("name", metadata.Name), err); err != nil {
		return nil, fmt.Errorf("%s %s: %s", kind, metadata.Name, strings.ReplaceAll(err.Error(), "\n", ", "))
	}
	built.SetName(metadata.Name)
	built.SetLabels(inherit.Merge(metadata.Labels, b.ownerSelector()))
	built.SetAnnotations(metadata.Annotations)
	return kube.Manifest(built)
}

func (b *builder) decode(fields map[string]any, into intent) error {
	data, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", strings.ToLower(mismatch.Field), mismatch.Value)
	}
	if err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if err := strict.Decode(into); err != nil {
		return b.tolerate("%s has an %s", into.named().Name, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// tolerate warns about a mistake that Orkestra silently ignores. In strict mode it returns an error instead.
func (b *builder) tolerate(format string, args ...any) error {
	if b.Reconcile.Remote.Strict {
		return fmt.Errorf(format, args...)
	}
	b.warn(format, args...)
	return nil
}

// pick returns value if it is one of allowed. Otherwise it returns the first of allowed, which is the default.
func pick[T ~string](b *builder, field string, value T, allowed ...T) (T, error) {
	if value == "" || slices.Contains(allowed, value) {
		return cmp.Or(value, allowed[0]), nil
	}
	return allowed[0], b.tolerate("%s is %.40q, which is unknown and so becomes %s", field, value, allowed[0])
}

// count applies a default. Zero means unset, as in Orkestra, except in strict mode.
func (b *builder) count(field string, value *int32, fallback int32) *int32 {
	if value != nil && *value == 0 && !b.Reconcile.Remote.Strict {
		b.warn("%s is 0, which becomes %d. With remote.strict it stays 0", field, fallback)
		return &fallback
	}
	return cmp.Or(value, &fallback)
}

func need(field string, present bool) error { return required(field, choose(present, field, "")) }

type serviceAccount struct{ common }

func (serviceAccount) build(*builder) (client.Object, error) { return &corev1.ServiceAccount{}, nil }

type configMap struct {
	common
	Data map[string]string
}

func (c configMap) build(*builder) (client.Object, error) {
	return &corev1.ConfigMap{Data: c.Data}, need("data", len(c.Data) > 0)
}

type secret struct {
	common
	Data       map[string][]byte
	StringData map[string]string
	SecretType corev1.SecretType
}

// build merges stringData into data. If the API server did that, a later apply could not remove those keys.
func (s secret) build(b *builder) (client.Object, error) {
	data := kube.SecretData(s.Data, s.StringData)
	kind, err := pick(b, "secretType", s.SecretType,
		corev1.SecretTypeOpaque, corev1.SecretTypeTLS, corev1.SecretTypeDockerConfigJson)
	return &corev1.Secret{Data: data, Type: kind}, errors.Join(err, need("data or stringData", len(data) > 0))
}

type service struct {
	common
	Port, TargetPort int32
	Type             corev1.ServiceType
}

func (s service) build(b *builder) (client.Object, error) {
	kind, err := pick(b, "type", s.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer)
	port := corev1.ServicePort{
		Protocol:   corev1.ProtocolTCP,
		Port:       s.Port,
		TargetPort: intstr.FromInt32(cmp.Or(s.TargetPort, s.Port)),
	}
	spec := corev1.ServiceSpec{Type: kind, Selector: b.serviceSelector(s.Name), Ports: []corev1.ServicePort{port}}
	return &corev1.Service{Spec: spec}, errors.Join(err, need("port", s.Port != 0))
}

type ingress struct {
	common
	ServiceName, Host, Path, IngressClass string
	ServicePort                           int32
	PathType                              networkingv1.PathType
}

func (i ingress) build(b *builder) (client.Object, error) {
	pathType, err := pick(b, "pathType", i.PathType,
		networkingv1.PathTypePrefix, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific)
	backend := &networkingv1.IngressServiceBackend{
		Name: i.ServiceName,
		Port: networkingv1.ServiceBackendPort{Number: i.ServicePort},
	}
	rule := networkingv1.IngressRule{Host: i.Host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
		Path: cmp.Or(i.Path, "/"), PathType: &pathType, Backend: networkingv1.IngressBackend{Service: backend},
	}}}
	return &networkingv1.Ingress{Spec: networkingv1.IngressSpec{
		IngressClassName: choose(i.IngressClass != "", &i.IngressClass, nil), Rules: []networkingv1.IngressRule{rule},
	}}, errors.Join(err, required("serviceName", i.ServiceName), need("servicePort", i.ServicePort != 0))
}

type custom struct {
	common
	APIVersion, Kind, Namespace string
	Spec                        Fields
}

func (c custom) build(*builder) (client.Object, error) {
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": c.APIVersion, "kind": c.Kind}}
	if c.Spec != nil {
		object.Object["spec"] = map[string]any(c.Spec)
	}
	object.SetNamespace(c.Namespace)
	_, err := schema.ParseGroupVersion(c.APIVersion)
	return object, errors.Join(err, required("apiVersion", c.APIVersion), required("kind", c.Kind))
}
