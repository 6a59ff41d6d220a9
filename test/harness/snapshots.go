//go:build linux

package harness

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
)

// The credentials of the snapshot store.
const (
	StoreUser     = "restate"
	StorePassword = "not-a-secret"
)

// StartSnapshotStore runs MinIO in a namespace of its own. It returns the patch with which the cluster uses it, and
// may reach it. The cluster's namespace must exist.
func (c *Cluster) StartSnapshotStore() string {
	c.Helper()
	c.Kubectl("", "create", "secret", "generic", "s3", "--from-literal=AWS_ACCESS_KEY_ID="+StoreUser, "--from-literal=AWS_SECRET_ACCESS_KEY="+StorePassword)
	return New(c.T).StartMinIO()
}

// StartMinIO runs it in the world's namespace. It returns the patch with which a cluster that has the Secret s3 uses it.
func (w *World) StartMinIO() string {
	w.Helper()
	w.Kubectl(`---
{apiVersion: v1, kind: Service, metadata: {name: s3}, spec: {selector: {app: s3}, ports: [{port: 9000}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: s3}
spec:
  selector: {matchLabels: {app: s3}}
  template:
    metadata: {labels: {app: s3}}
    spec:
      containers:
        - name: minio
          image: minio
          command: [sh, -c, mkdir -p /data/snapshots && exec minio server /data]
          env:
            - {name: MINIO_ROOT_USER, value: `+StoreUser+`}
            - {name: MINIO_ROOT_PASSWORD, value: `+StorePassword+`}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: HOME, value: /data}
          volumeMounts: [{name: data, mountPath: /data}]
          readinessProbe: {httpGet: {path: /minio/health/cluster, port: 9000}}
      volumes: [{name: data, emptyDir: {}}]`, "apply", "-f", "-")
	Await(w, "s3", func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas == 1 })
	return fmt.Sprintf(`
spec:
  cluster: {snapshots: {destination: "s3://snapshots/a", endpoint: "http://s3.%s:9000", region: local, credentialsSecret: s3}}
  security: {networkEgressRules: [{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}]}]}`, w.Name)
}
