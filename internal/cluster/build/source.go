package build

import (
	"cmp"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
)

// unknownDestination stands for a snapshot destination that comes from a Secret or a ConfigMap.
const unknownDestination = "(from a variable)"

// HasExternalMetadata reports whether Restate keeps its metadata elsewhere than on the nodes' volumes.
func (b Builder) HasExternalMetadata() bool {
	configured, _ := b.config().MetadataClient["type"].(string)
	kind := cmp.Or(b.variable("RESTATE_METADATA_CLIENT__TYPE"), configured)
	return kind == "etcd" || kind == "object-store"
}

// Source returns what the spec says of the cluster that a backup is taken of.
func (b Builder) Source() v1alpha1.BackupSource {
	return v1alpha1.BackupSource{
		ClusterName:         ClusterNameOf(b.podTemplate().Spec),
		FirstNodeHost:       b.CertifiedName(nodes.Name(0)),
		SnapshotDestination: b.Destination(),
	}
}

// Destination returns the snapshot destination in the form in which two are compared, or "" if there is none.
func (b Builder) Destination() string {
	destination := strings.TrimRight(b.snapshotDestination(), "/")
	if destination == "" && b.HasSnapshots() {
		return unknownDestination
	}
	return destination
}
