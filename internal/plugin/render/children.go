package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	tunnelbuild "github.com/restate-gitops/restate-operator/internal/cloudenv/build"
	clusterbuild "github.com/restate-gitops/restate-operator/internal/cluster/build"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

// UnknownUID is a placeholder for the UID of a RestateCloudEnvironment that does not exist yet. The UID is the
// default name of its tunnel.
const UnknownUID = "uid-of-the-environment"

// unknownClientID is a placeholder for the id that Azure gives a cluster's identity.
const unknownClientID = "client-id-of-the-identity"

// Renderer builds the children of a set's objects.
type Renderer struct {
	Set      Set
	Settings settings.Children
	// AssumesConfig takes pinned config that is not in the set for empty, since something else may make it.
	AssumesConfig bool
}

// ErrNotInInput is the error for an object that another one depends on. It may well exist in the cluster.
var ErrNotInInput = errors.New("Add it to the input") //nolint:staticcheck // It is a sentence of its own.

// Children returns an object's children as they are sent, or why the operator would stall on it.
// Owner references have no UID.
func (r Renderer) Children(object client.Object) ([]*unstructured.Unstructured, error) {
	var children []client.Object
	var err error
	if object != nil {
		object = object.DeepCopyObject().(client.Object)
		r.Settings.Uninherited.Hide(object)
	}
	switch object := object.(type) {
	case *v1.RestateCluster:
		children, err = r.ofCluster(object)
	case *v1beta1.RestateCloudEnvironment:
		children, err = r.ofEnvironment(object)
	case *v1beta1.RestateDeployment:
		children, err = r.ofDeployment(object)
	}
	if err != nil {
		return nil, err
	}
	manifests := make([]*unstructured.Unstructured, len(children))
	for i, child := range children {
		manifests[i], err = kube.Manifest(child)
		if err != nil {
			return nil, err
		}
		field, _, _ := unstructured.NestedFieldNoCopy(manifests[i].Object, "metadata", "ownerReferences")
		owners, _ := field.([]any)
		for _, owner := range owners {
			delete(owner.(map[string]any), "uid")
		}
	}
	return manifests, nil
}

// Cluster returns a cluster's builder.
func (r Renderer) Cluster(c *v1.RestateCluster) clusterbuild.Builder {
	c = c.DeepCopy()
	r.Settings.Uninherited.Hide(c)
	builder := clusterbuild.Builder{Cluster: c, Settings: r.Settings.Cluster()}
	if c.Spec.Security.AzureWorkloadIdentity {
		builder.AzureClientID = unknownClientID
	}
	return builder
}

// Tunnel returns an environment's builder.
func (r Renderer) Tunnel(e *v1beta1.RestateCloudEnvironment) tunnelbuild.Builder {
	e = e.DeepCopy()
	r.Settings.Uninherited.Hide(e)
	e.UID = cmp.Or(e.UID, UnknownUID)
	return tunnelbuild.Builder{
		Environment: e, Namespace: r.Settings.Namespace,
		DefaultImage: r.Settings.TunnelImage, WithoutNetworkPolicies: !r.Settings.ManageNetworkPolicies,
	}
}

func (r Renderer) ofCluster(c *v1.RestateCluster) ([]client.Object, error) {
	b := r.Cluster(c)
	if err := b.Check().Problem(); err != nil {
		return nil, err
	}
	children := []client.Object{b.Namespace()}
	policies, _ := b.NetworkPolicies()
	for _, policy := range policies {
		children = append(children, policy)
	}
	children = append(children, b.Basics()...)
	children = append(children, b.HeadlessService())
	class, wanted := b.SecretProviderClass()
	if wanted {
		children = append(children, class)
	}
	association, wanted := b.PodIdentityAssociation()
	if wanted {
		children = append(children, association, b.AWSCanary())
	}
	groups, wanted := b.SecurityGroupPolicy()
	if wanted {
		children = append(children, groups)
	}
	member, wanted := b.IAMPolicyMember()
	if wanted {
		children = append(children, member, b.GCPCanary())
	}
	if c.Spec.Security.AzureWorkloadIdentity {
		for _, child := range b.AzureChildren() {
			children = append(children, child)
		}
		children = append(children, b.AzureCanary())
	}
	return append(children, b.StatefulSet()), nil
}

func (r Renderer) ofEnvironment(e *v1beta1.RestateCloudEnvironment) ([]client.Object, error) {
	if _, err := urls.NewCloud(e); err != nil {
		return nil, err
	}
	b := r.Tunnel(e)
	if err := b.Check().Problem(); err != nil {
		return nil, err
	}
	children := []client.Object{b.Deployment(), b.Service()}
	policy, wanted := b.NetworkPolicy()
	if wanted {
		children = append(children, policy)
	}
	budget, wanted := b.DisruptionBudget()
	if wanted {
		children = append(children, budget)
	}
	return children, nil
}

// Version returns the RestateVersion that a deployment's spec describes. existing holds the
// template texts of its versions by name, and may be nil.
func (r Renderer) Version(d *v1beta1.RestateDeployment, existing map[string]string) (*v1alpha1.RestateVersion, error) {
	var cloud *urls.Cloud
	name := d.Spec.Restate.Register.Cloud
	if name != "" && d.Spec.Restate.TunnelMode == v1beta1.TunnelInProcess {
		environment := Lookup[*v1beta1.RestateCloudEnvironment](r.Set, v1beta1.CloudEnvironmentKind, "", name)
		if environment == nil {
			const message = "the pods of %s depend on RestateCloudEnvironment %s. %w"
			return nil, fmt.Errorf(message, KeyOf(d), name, ErrNotInInput)
		}
		var err error
		cloud, err = urls.NewCloud(environment)
		if err != nil {
			return nil, err
		}
	}
	snapshot, err := r.snapshot(d)
	if err != nil {
		return nil, err
	}
	inputs, err := deploymentbuild.Inputs(d, cloud, snapshot)
	if err != nil {
		return nil, err
	}
	return deploymentbuild.Record(d, inputs, snapshot, deploymentbuild.Suffix(d, inputs, existing), time.Time{})
}

func (r Renderer) snapshot(d *v1beta1.RestateDeployment) (deploymentbuild.Snapshot, error) {
	lookup := func(config deploymentbuild.Config) (client.Object, error) {
		object := Lookup[client.Object](r.Set, config.Kind, d.Namespace, config.Name)
		switch {
		case object != nil || !r.AssumesConfig:
			return object, nil
		case config.Kind == deploymentbuild.SecretKind:
			return &corev1.Secret{}, nil
		}
		return &corev1.ConfigMap{}, nil
	}
	snapshot, err := deploymentbuild.TakeSnapshot(d, r.Settings.SnapshotSecrets, lookup)
	if err != nil {
		// The error is not wrapped, so that it is not reported as something that the operator would wait for. The
		// object is only missing from the input, and may well exist in the cluster.
		return nil, fmt.Errorf("%s: %s. %w", KeyOf(d), err.Error(), ErrNotInInput)
	}
	return snapshot, nil
}

func (r Renderer) ofDeployment(d *v1beta1.RestateDeployment) ([]client.Object, error) {
	record, err := r.Version(d, nil)
	if err != nil {
		return nil, err
	}
	snapshot, _ := r.snapshot(d) // Version has just taken the same snapshot without an error.
	// Copies of Secrets are left out, because the output is often posted in a pull request.
	children := slices.DeleteFunc(snapshot.Copies(d, record), func(child client.Object) bool {
		return KeyOf(child).Kind == deploymentbuild.SecretKind
	})
	url, err := deploymentbuild.URL(d, record, nil, r.Settings.ClusterDNS)
	addJob := func(job *unstructured.Unstructured, jobErr error) {
		// In Knative mode a Job is checked but not shown, because it needs the URL of a Route that does not exist yet.
		if err = cmp.Or(err, jobErr); err == nil && record.Spec.Mode == v1beta1.ReplicaSetMode {
			children = append(children, job)
		}
	}
	for _, gate := range d.Spec.Rollout.Gates {
		if gate.Job != nil {
			addJob(deploymentbuild.GateJob(d, record, gate, url))
		}
	}
	for _, check := range d.Spec.Rollout.Checks() {
		if check.Job != nil {
			addJob(deploymentbuild.CheckJob(d, record, check, url))
		}
	}
	workloads, workloadErr := workloadOf(d, record)
	return append(workloads, children...), cmp.Or(err, workloadErr)
}

func workloadOf(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) ([]client.Object, error) {
	if record.Spec.Mode == v1beta1.KnativeMode {
		configuration, err := deploymentbuild.Configuration(d, record)
		if err != nil {
			return nil, err
		}
		return []client.Object{configuration, deploymentbuild.Route(d, record, configuration)}, nil
	}
	workload, err := deploymentbuild.ReplicaSet(d, record, d.Spec.DesiredReplicas())
	if err != nil {
		return nil, err
	}
	typed := &appsv1.ReplicaSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, typed); err != nil {
		return nil, urls.Invalid("spec.template.spec is not a pod spec: %v", err)
	}
	children := []client.Object{workload, deploymentbuild.Service(d, typed)}
	if d.Spec.LatestService.Enabled {
		children = append(children, deploymentbuild.LatestService(d, record, typed))
	}
	return children, nil
}
