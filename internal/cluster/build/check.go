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
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Check stalls a cluster whose spec cannot work. It runs before any child is changed.
func (b Builder) Check() result.Result {
	return result.First(
		b.checkName(),
		b.checkDrill(),
		b.checkSigning(),
		b.checkIdentity(),
		b.checkVolumes(),
		b.checkHelpers(),
		b.checkProvisioning(),
		b.checkTLS(),
		b.checkImageHasTLS(),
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

// CheckServerOptions stalls a spec with an option that a version of Restate ignores. The cluster runs all the same,
// so the rest of the spec still applies.
func (b Builder) CheckServerOptions(version restate.Version) result.Result {
	spec := b.Cluster.Spec
	snapshots := spec.Cluster.Snapshots
	countsRecords := b.checkedConfig().Worker.Snapshots.EveryRecords > 0 ||
		b.setsVariableWithPrefix(snapshotsPrefix+"SNAPSHOT_INTERVAL_NUM_RECORDS")
	switch {
	case snapshots != nil && version.Lacks(restate.SnapshotInterval) && (snapshots.Interval != "" || !countsRecords):
		return result.Stall(meta.Unsupported,
			"Restate %s takes no snapshots by the clock, as spec.cluster.snapshots asks. Upgrade to %s or later. "+
				"Or remove the interval, and set worker.snapshots.snapshot-interval-num-records in spec.config",
			version, restate.SnapshotInterval)
	case b.tlsMode() != "" && b.tlsMode() != "off" && version.Lacks(restate.NodePortTLS):
		return result.Stall(meta.Unsupported,
			"Restate %s ignores its TLS settings, and port 5122 is not encrypted. Upgrade to %s or later, or remove them",
			version, restate.NodePortTLS)
	}
	return result.Result{}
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

func (b Builder) checkSigning() result.Result {
	switch key := b.signingKey(); {
	case key.Version != "v1":
		return result.Stall(meta.InvalidSpec,
			"spec.security.requestSigningPrivateKey.version is %q. Set it to v1", key.Version)
	case key.Secret != nil && key.SecretProvider != nil:
		return result.Stall(meta.InvalidSpec,
			"spec.security.requestSigningPrivateKey has both secret and secretProvider. Remove one")
	case key.SecretProvider != nil && b.Settings.WithoutSecretProviderClasses:
		return result.Stall(meta.SecretProviderClassesDisabled,
			"spec.security.requestSigningPrivateKey.secretProvider needs a SecretProviderClass, and the operator runs "+
				"with --manage-secret-provider-classes=false. Take the key from a Secret, or turn the flag on")
	}
	return result.Result{}
}

func (b Builder) checkIdentity() result.Result {
	if b.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN != "" && b.Settings.EKSCluster == "" {
		return result.Stall(meta.FeatureNotEnabled,
			"spec.security.awsPodIdentityAssociationRoleArn needs the operator's "+
				"--aws-pod-identity-association-cluster. Set that, or remove the field")
	}
	if b.Cluster.Spec.Security.AzureWorkloadIdentity && !b.Settings.Azure.Enabled() {
		return result.Stall(meta.FeatureNotEnabled,
			"spec.security.azureWorkloadIdentity needs the operator's five --azure-wi flags. Set them, or remove the field")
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
