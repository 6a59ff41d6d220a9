//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const tinyPodSpec = `{"containers":[{"name":"app","image":"app:1","ports":[{"containerPort":9080}]}]}`

// lifelikePodSpec has 4 KB once it has its variables, and its deployment's name for NAME.
const lifelikePodSpec = `{
"containers": [{
  "name": "app", "image": "app:1",
  "ports": [{"name": "restate", "containerPort": 9080}, {"name": "metrics", "containerPort": 9090}],
  "env": [VARIABLES,
    {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    {"name": "DATABASE_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "NAME-database", "key": "password"}}}],
  "envFrom": [{"configMapRef": {"name": "NAME-config"}}],
  "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
  "readinessProbe": {"httpGet": {"path": "/ready", "port": "metrics"}, "periodSeconds": 5},
  "livenessProbe": {"httpGet": {"path": "/health", "port": "metrics"}, "initialDelaySeconds": 10},
  "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
  "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, {"name": "certificates", "mountPath": "/etc/certificates", "readOnly": true}]
}, {
  "name": "collector", "image": "registry.example.com/observability/collector:0.130.0",
  "args": ["--config=env:COLLECTOR_CONFIG", "--feature-gates=-telemetry.internal"],
  "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
  "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}
}],
"volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "certificates", "secret": {"secretName": "NAME-certificates"}}],
"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
"tolerations": [{"key": "dedicated", "operator": "Equal", "value": "services", "effect": "NoSchedule"}],
"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway",
  "labelSelector": {"matchLabels": {"app": "NAME"}}}],
"terminationGracePeriodSeconds": 60
}`

func podSpecOf(name string) json.RawMessage {
	if *tiny {
		return json.RawMessage(tinyPodSpec)
	}
	var variables []string
	for i := range 24 {
		variables = append(variables, fmt.Sprintf(
			`{"name": "UPSTREAM_%02d_URL", "value": "https://upstream-%02d.%s.internal.example.com:8443/api/v2"}`, i, i, name))
	}
	return json.RawMessage(strings.NewReplacer("VARIABLES", strings.Join(variables, ","), "NAME-", name+"-", `"NAME"`, `"`+name+`"`).
		Replace(lifelikePodSpec))
}

// configOf returns a ConfigMap of 2 KB.
func configOf(name string) *corev1.ConfigMap {
	data := map[string]string{}
	for i := range 32 {
		data[fmt.Sprintf("SETTING_%02d", i)] = fmt.Sprintf("%s-%048d", name, i)
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name + "-config"}, Data: data}
}
