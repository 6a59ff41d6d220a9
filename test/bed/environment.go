//go:build linux

package bed

import (
	"context"
	"net"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (p *pod) environment(ctx context.Context, c corev1.Container) (map[string]string, error) {
	env, err := p.serviceVariables(ctx)
	if err != nil {
		return nil, err
	}
	for _, source := range c.EnvFrom {
		var data map[string]string
		var err error
		if from := source.ConfigMapRef; from != nil {
			data, err = p.configMap(ctx, from.Name, from.Optional)
		} else {
			data, err = p.secret(ctx, source.SecretRef.Name, source.SecretRef.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[source.Prefix+key] = value
		}
	}
	for _, variable := range c.Env {
		value, err := expand(variable.Value, env), error(nil)
		if variable.ValueFrom != nil {
			value, err = p.valueFrom(ctx, variable.ValueFrom)
		}
		if err != nil {
			return nil, err
		}
		env[variable.Name] = value
	}
	return env, nil
}

// serviceVariables describes each Service of the pod's namespace, as Kubernetes does unless the pod opts out.
func (p *pod) serviceVariables(ctx context.Context) (map[string]string, error) {
	env := map[string]string{}
	if !*p.Spec.EnableServiceLinks {
		return env, nil
	}
	var services corev1.ServiceList
	err := p.bed.cache.List(ctx, &services, client.InNamespace(p.Namespace))
	upper := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	for _, service := range services.Items {
		host, prefix := service.Spec.ClusterIP, upper(service.Name)
		// The bed offers the API server at another address than its Service has.
		if host == "" || host == corev1.ClusterIPNone || service.Name == "kubernetes" {
			continue
		}
		env[prefix+"_SERVICE_HOST"] = host
		for i, port := range service.Spec.Ports {
			number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
			url, link := protocol+"://"+net.JoinHostPort(host, number), prefix+"_PORT_"+number+"_"+string(port.Protocol)
			env[link], env[link+"_PROTO"], env[link+"_PORT"], env[link+"_ADDR"] = url, protocol, number, host
			if i == 0 {
				env[prefix+"_SERVICE_PORT"], env[prefix+"_PORT"] = number, url
			}
			if port.Name != "" {
				env[prefix+"_SERVICE_PORT_"+upper(port.Name)] = number
			}
		}
	}
	return env, err
}

func (p *pod) valueFrom(ctx context.Context, source *corev1.EnvVarSource) (string, error) {
	switch {
	case source.ConfigMapKeyRef != nil:
		data, err := p.configMap(ctx, source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Optional)
		return data[source.ConfigMapKeyRef.Key], err
	case source.SecretKeyRef != nil:
		data, err := p.secret(ctx, source.SecretKeyRef.Name, source.SecretKeyRef.Optional)
		return data[source.SecretKeyRef.Key], err
	case source.FieldRef != nil:
		return p.fields(ctx)[source.FieldRef.FieldPath], nil
	}
	return "", nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^()]+\)`)

// expand replaces $(NAME) as Kubernetes does.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, defined := env[strings.Trim(match, "$()")]; defined {
			return value
		}
		return match
	})
}
