package build

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/pelletier/go-toml/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Check stalls a cluster whose spec cannot work. It runs before any child is changed.
func (b Builder) Check() result.Result {
	return result.First(
		b.checkName(),
		b.checkSupported(),
		b.checkSigning(),
		b.checkIdentity(),
		b.checkVolumes(),
		b.checkProvisioning(),
	)
}

// CheckChange stalls a spec that would replace running pods by some that cannot start. live may be nil.
//
// What the pods have already is not checked, since Restate and admission may accept more than the operator can tell.
func (b Builder) CheckChange(live *appsv1.StatefulSet) result.Result {
	if live == nil {
		return b.checkImage()
	}
	var config, image result.Result
	pod := live.Spec.Template.Spec
	hasConfig := func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == b.ConfigMap().Name }
	hasImage := func(c corev1.Container) bool { return c.Image == b.Cluster.Spec.Compute.Image }
	if !slices.ContainsFunc(pod.Volumes, hasConfig) {
		config = b.CheckConfig()
	}
	if !slices.ContainsFunc(pod.Containers, hasImage) {
		image = b.checkImage()
	}
	refusal := result.First(config, image)
	if refusal.Blocks() {
		refusal.Message += ". The pods stay as they are meanwhile"
	}
	return refusal
}

// CheckConfig stalls a spec.config that is no TOML. It quotes none of it, since it can hold credentials.
func (b Builder) CheckConfig() result.Result {
	var config map[string]any
	err := b.parseConfig(&config)
	if err == nil {
		return result.Result{}
	}
	var place string
	if failure, hasPlace := errors.AsType[*toml.DecodeError](err); hasPlace {
		line, column := failure.Position()
		place = fmt.Sprintf(" at line %d, column %d", line, column)
	}
	return result.Stall(meta.InvalidSpec, "spec.config is not valid TOML%s: %s. Correct it",
		place, strings.TrimPrefix(err.Error(), "toml: "))
}

func (b Builder) checkImage() result.Result {
	image := b.Cluster.Spec.Compute.Image
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return result.Stall(meta.InvalidSpec,
			"spec.compute.image is the malformed image name %q: %v. Correct it", image, err)
	}
	return result.Result{}
}

func (b Builder) checkName() result.Result {
	if len(validation.IsDNS1123Label(b.Cluster.Name)) > 0 {
		return result.Stall(meta.InvalidSpec,
			"%s is no valid name for a namespace. Create the cluster under a name without dots", b.Cluster.Name)
	}
	return result.Result{}
}

func (b Builder) checkSupported() result.Result {
	if b.Cluster.Spec.Security.AzureWorkloadIdentity {
		return result.Stall(meta.Unsupported,
			"This operator does not support spec.security.azureWorkloadIdentity, "+
				"and leaves the cluster's children as they are. "+
				"Remove the field, and set what it needs through compute.labels and security.serviceAccountAnnotations")
	}
	return result.Result{}
}

func (b Builder) checkSigning() result.Result {
	switch key := b.signingKey(); {
	case key.Version != "v1":
		return result.Stall(meta.InvalidSpec,
			"spec.security.requestSigningPrivateKey.version is %q. Set it to v1", key.Version)
	case key.Secret != nil && key.SecretProvider != nil:
		return result.Stall(meta.InvalidSpec,
			"spec.security.requestSigningPrivateKey has both secret and secretProvider. Remove one")
	}
	return result.Result{}
}

func (b Builder) checkIdentity() result.Result {
	if b.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN != "" && b.Settings.EKSCluster == "" {
		return result.Stall(meta.FeatureNotEnabled,
			"spec.security.awsPodIdentityAssociationRoleArn needs the operator's "+
				"--aws-pod-identity-association-cluster. Set that, or remove the field")
	}
	account := b.GoogleAccount()
	project, ok := googleProject(account)
	if account != "" && (!ok || project == "") {
		return result.Stall(meta.InvalidSpec,
			"%s is %q. It must be NAME@PROJECT.iam.gserviceaccount.com", GoogleAccountAnnotation, account)
	}
	return result.Result{}
}

func (b Builder) checkVolumes() result.Result {
	pod := b.podTemplate().Spec
	names := sets.New(storageVolume)
	for _, volume := range pod.Volumes {
		if names.Has(volume.Name) {
			return result.Stall(meta.InvalidSpec,
				"The volume name %s is taken. Rename it in spec.compute.extraVolumes", volume.Name)
		}
		names.Insert(volume.Name)
	}
	paths := sets.New[string]()
	for _, mount := range pod.Containers[0].VolumeMounts {
		if paths.Has(mount.MountPath) {
			return result.Stall(meta.InvalidSpec,
				"The mount path %s is taken. Change it in spec.compute.extraVolumeMounts", mount.MountPath)
		}
		paths.Insert(mount.MountPath)
	}
	return result.Result{}
}

// checkProvisioning makes sure that Restate's own provisioning is off if the operator is to provision the cluster.
// Otherwise each node would create a separate cluster as soon as it starts.
func (b Builder) checkProvisioning() result.Result {
	spec := b.Cluster.Spec
	if !spec.Cluster.Provisions() || b.Cluster.Status.Provisioned {
		return result.Result{}
	}
	const needed = "spec.cluster.autoProvision, replication and partitions need Restate's own provisioning turned off"
	for _, variable := range spec.Compute.Env {
		if variable.Name == provisionVariable && variable.Value != "" {
			if strings.EqualFold(variable.Value, "false") {
				return result.Result{}
			}
			return result.Stall(meta.InvalidSpec, needed+`. Set RESTATE_AUTO_PROVISION to "false"`)
		}
	}
	if spec.Cluster.Bootstraps() {
		return result.Result{}
	}
	var config map[string]any
	if b.parseConfig(&config) != nil {
		return b.CheckConfig()
	}
	enabled, isBool := config["auto-provision"].(bool)
	if enabled || !isBool {
		return result.Stall(meta.InvalidSpec, needed+". Put auto-provision = false at the top of spec.config")
	}
	return result.Result{}
}
