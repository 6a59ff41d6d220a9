package build

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

const (
	storageVolume = "storage"
	// ClaimPrefix and a node's ordinal name its PersistentVolumeClaim.
	ClaimPrefix = storageVolume + "-" + v1.ChildName + "-"
	dataPath    = "/restate-data"

	clusterNameVariable = "RESTATE_CLUSTER_NAME"
)

// GoogleAccountPodAnnotation is on the pods while the operator binds their Google service account.
const GoogleAccountPodAnnotation = "restate.dev/gcp-service-account"

// additions are what a feature adds to the pod template.
type additions struct {
	annotations    map[string]string
	volumes        []corev1.Volume
	mounts         []corev1.VolumeMount
	env            []corev1.EnvVar
	initContainers []corev1.Container
}

// StatefulSet returns the StatefulSet that runs the cluster's nodes.
func (b Builder) StatefulSet() *appsv1.StatefulSet {
	storage := b.Cluster.Spec.Storage
	return &appsv1.StatefulSet{ObjectMeta: b.metadata(v1.ChildName), Spec: appsv1.StatefulSetSpec{
		Replicas:            b.Cluster.Spec.Compute.Replicas,
		Selector:            &metav1.LabelSelector{MatchLabels: b.selector()},
		ServiceName:         v1.HeadlessServiceName,
		PodManagementPolicy: appsv1.ParallelPodManagement,
		Template:            b.podTemplate(),
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
			ObjectMeta: metav1.ObjectMeta{Name: storageVolume, Labels: b.selector()},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes:               []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:                 Request(storage.Bytes()),
				StorageClassName:          storage.StorageClassName,
				VolumeAttributesClassName: storage.VolumeAttributesClassName,
			},
		}},
	}}
}

// OrdinalOf returns the ordinal of the node that a claim belongs to, or math.MaxInt32 if its name has none.
func OrdinalOf(claim *corev1.PersistentVolumeClaim) int32 {
	ordinal, err := strconv.ParseInt(strings.TrimPrefix(claim.Name, ClaimPrefix), 10, 32)
	if err != nil {
		return math.MaxInt32
	}
	return int32(ordinal)
}

// ClusterNameOf returns the name that a node's pod gives its Restate cluster, or "" if that comes from elsewhere.
func ClusterNameOf(pod corev1.PodSpec) string {
	for _, variable := range pods.Named(pod, v1.ChildName).Env {
		if variable.Name == clusterNameVariable {
			return variable.Value
		}
	}
	return ""
}

// ImageOf returns the image of Restate in a node's pod.
func ImageOf(pod corev1.PodSpec) string { return pods.Named(pod, v1.ChildName).Image }

// Request returns the resource requirements of a volume of the given size.
func Request(bytes int64) corev1.VolumeResourceRequirements {
	return corev1.VolumeResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(bytes, resource.DecimalSI)},
	}
}

func (b Builder) podTemplate() corev1.PodTemplateSpec {
	compute := b.Cluster.Spec.Compute
	signing := b.signing()
	trust := b.trust()
	location := b.location()
	annotations := inherit.From(b.Cluster.Annotations, b.identityAnnotations(), trust.annotations, b.restartRequest())
	sidecars := slices.Clone(compute.Sidecars)
	for i := range sidecars {
		sidecars[i].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      inherit.Merge(compute.Labels, inherit.From(b.Cluster.Labels, b.azureLabels(), b.selector())),
			Annotations: inherit.Merge(compute.Annotations, annotations),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName:            v1.ChildName,
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: cmp.Or(compute.TerminationGracePeriodSeconds, new(int64(60))),
			SecurityContext:               b.security().Pod(),
			InitContainers:                slices.Concat(trust.initContainers, sidecars, location.initContainers),
			Containers:                    []corev1.Container{b.container(signing, trust, location)},
			Volumes: slices.Concat([]corev1.Volume{
				emptyDir("tmp"),
				{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
					LocalObjectReference: corev1.LocalObjectReference{Name: b.ConfigMap().Name},
				}}},
			}, signing.volumes, trust.volumes, location.volumes, compute.ExtraVolumes),
			ImagePullSecrets:          compute.ImagePullSecrets,
			DNSPolicy:                 compute.DNSPolicy,
			DNSConfig:                 compute.DNSConfig,
			NodeSelector:              compute.NodeSelector,
			Affinity:                  compute.Affinity,
			Tolerations:               compute.Tolerations,
			TopologySpreadConstraints: b.spreadConstraints(),
			PriorityClassName:         compute.PriorityClassName,
		},
	}
}

func (b Builder) container(signing, trust, location additions) corev1.Container {
	compute := b.Cluster.Spec.Compute
	return corev1.Container{
		Name:            v1.ChildName,
		Image:           compute.Image,
		ImagePullPolicy: compute.ImagePullPolicy,
		Command:         compute.Command,
		Args:            compute.Args,
		Resources:       compute.Resources,
		Lifecycle:       compute.Lifecycle,
		Ports:           ports,
		ReadinessProbe:  pods.HealthProbe(v1.AdminPort, 30),
		SecurityContext: b.security().ReadOnlyContainer(),
		Env:             b.env(slices.Concat(signing.env, trust.env, location.env)),
		VolumeMounts: slices.Concat([]corev1.VolumeMount{
			{Name: storageVolume, MountPath: dataPath},
			{Name: "tmp", MountPath: "/tmp"},
			{Name: "config", MountPath: "/config", ReadOnly: true},
		}, signing.mounts, trust.mounts, compute.ExtraVolumeMounts),
	}
}

func (b Builder) env(last []corev1.EnvVar) []corev1.EnvVar {
	user := slices.Clone(b.Cluster.Spec.Compute.Env)
	// A variable can only refer to earlier ones, and others refer to these. So if the user sets one of them, the
	// user's entry replaces it here, at the front of the list.
	first := []corev1.EnvVar{
		fromField("POD_NAME", "metadata.name"),
		fromField("POD_ZONE", "metadata.labels['"+corev1.LabelTopologyZone+"']"),
		fromField("POD_REGION", "metadata.labels['"+corev1.LabelTopologyRegion+"']"),
	}
	for i := range first {
		at := slices.IndexFunc(user, func(v corev1.EnvVar) bool { return v.Name == first[i].Name })
		if at >= 0 {
			first[i] = user[at]
			user = slices.Delete(user, at, at+1)
		}
	}
	return append(first, pods.Env(slices.Concat([]corev1.EnvVar{
		{Name: "RESTATE_LOG_FORMAT", Value: "json"},
		{Name: clusterNameVariable, Value: ptr.Deref(b.Cluster.Spec.ClusterName, b.Cluster.Name)},
		{Name: "RESTATE_BASE_DIR", Value: dataPath},
		{Name: "RUST_BACKTRACE", Value: "1"},
		{Name: "RUST_LIB_BACKTRACE", Value: "0"},
		{Name: "RESTATE_CONFIG", Value: "/config/config.toml"},
		{Name: advertisedVariable, Value: b.nodeURL("$(POD_NAME)." + v1.HeadlessServiceName)},
		{Name: "RESTATE_NODE_NAME", Value: "$(POD_NAME)"},
	}, b.bootstrapEnv(), b.snapshotEnv()), user, last)...)
}

// identityAnnotations restart the pods when their cloud identity changes, because a pod only gets its credentials
// when it is created.
func (b Builder) identityAnnotations() map[string]string {
	security := b.Cluster.Spec.Security
	annotations := map[string]string{}
	role := security.AWSPodIdentityAssociationRoleARN
	if role != "" {
		annotations["restate.dev/aws-pod-identity-association-cluster"] = b.Settings.EKSCluster
		annotations["restate.dev/aws-pod-identity-association-role-arn"] = role
	}
	if len(security.AWSPodSecurityGroups) > 0 {
		annotations["restate.dev/aws-security-groups"] = strings.Join(security.AWSPodSecurityGroups, ",")
	}
	account := b.GoogleAccount()
	if account != "" {
		annotations[GoogleAccountPodAnnotation] = account
	}
	if b.AzureClientID != "" {
		annotations[azurePodAnnotation] = b.AzureClientID
	}
	return annotations
}

func (b Builder) security() pods.Security {
	security := b.Cluster.Spec.Security
	return pods.Security{Restricted: security.RestrictedPods, PlatformUserIDs: security.PlatformUserIDs}
}

func fromField(name, path string) corev1.EnvVar {
	source := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
	return corev1.EnvVar{Name: name, ValueFrom: source}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

// ClaimName returns the name of a node's PersistentVolumeClaim.
func ClaimName(ordinal int32) string { return fmt.Sprint(ClaimPrefix, ordinal) }

// DescribeBytes gives a size as a person would write it in a spec.
func DescribeBytes(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return resource.NewQuantity(bytes, resource.BinarySI).String()
	}
	return resource.NewQuantity(bytes, resource.DecimalSI).String()
}
