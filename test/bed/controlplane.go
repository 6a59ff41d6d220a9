//go:build linux

package bed

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

var controllers = []string{
	"clusterrole-aggregation", "deployment", "disruption", "garbage-collector", "job", "namespace",
	"persistentvolumeclaim-protection", "replicaset", "root-ca-certificate-publisher", "serviceaccount", "statefulset",
}

// auditPolicy logs the requests of ServiceAccounts, which only the operator has.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
`

func (b *Bed) startControlPlane(crds []string) error {
	err := errors.Join(
		os.Setenv("PATH", strings.Join([]string{kubernetesFolder(), Path(".tools", "gitops", "bin"), Program(""), os.Getenv("PATH")}, string(filepath.ListSeparator))),
		os.WriteFile(b.file("audit-policy.yaml"), []byte(auditPolicy), 0o644),
		os.Mkdir(b.file("etcd"), 0o700),
		unix.Mount("tmpfs", b.file("etcd"), "tmpfs", 0, "mode=700"),
	)
	if err != nil {
		return err
	}
	b.control = &envtest.Environment{
		BinaryAssetsDirectory: kubernetesFolder(), CRDDirectoryPaths: crds, ErrorIfCRDPathMissing: true,
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute,
		CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
	}
	b.control.ControlPlane.Etcd = &envtest.Etcd{DataDir: b.file("etcd")}
	// The benchmark's largest fleet writes more than the default of 2 GiB between two compactions.
	b.control.ControlPlane.Etcd.Configure().Set("quota-backend-bytes", strconv.Itoa(8<<30))
	// A folder of its own keeps its keys through a restart.
	b.control.ControlPlane.GetAPIServer().CertDir = b.Folder
	b.control.ControlPlane.GetAPIServer().Configure().
		Set("shutdown-watch-termination-grace-period", "1s").
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", serviceRange).
		Set("audit-policy-file", b.file("audit-policy.yaml")).
		Set("audit-log-path", b.file("audit.log")).
		Set("audit-log-maxsize", "100000"). // In MB. At the default, a large benchmark would lose count when the log rotates.
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Disable("disable-admission-plugins")
	if b.Config, err = b.control.Start(); err != nil {
		return err
	}
	b.Config.WarningHandler = rest.NoWarnings{}

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1.AddToScheme, v1alpha1.AddToScheme, v1beta1.AddToScheme, snapshotv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	if b.Client, err = client.NewWithWatch(b.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if err := os.WriteFile(b.file("admin.kubeconfig"), b.control.KubeConfig, 0o600); err != nil {
		return err
	}
	// After the CRDs: the garbage collector takes up to 30 s to notice later ones.
	return spawn(exec.Command("kube-controller-manager",
		"--kubeconfig="+b.file("admin.kubeconfig"), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
	), b.file("kube-controller-manager.log"))
}

// Stored returns what etcd holds under a key prefix.
func (b *Bed) Stored(ctx context.Context, prefix string) (values []string, err error) {
	query, err := json.Marshal(map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")})
	if err != nil {
		return nil, err
	}
	var reply struct{ Kvs []struct{ Value []byte } }
	err = FetchJSON(ctx, http.MethodPost, b.control.ControlPlane.Etcd.URL.String()+"/v3/kv/range", string(query), &reply)
	for _, entry := range reply.Kvs {
		values = append(values, string(entry.Value))
	}
	return values, err
}

// RestartAPIServer stops the API server, and starts it again.
func (b *Bed) RestartAPIServer() error {
	server := b.control.ControlPlane.APIServer
	if err := server.Stop(); err != nil {
		return err
	}
	return server.Start()
}
