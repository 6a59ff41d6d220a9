package backup

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// registrationWith returns a version's registration with a RestateCluster, however its endpoint names that, or nil.
func registrationWith(record *v1alpha1.RestateVersion, cluster string) *v1alpha1.Registration {
	for _, entry := range record.Spec.Registrations {
		if _, namespace := urls.ServiceOf(entry.Endpoint); namespace == cluster {
			return &entry
		}
	}
	return nil
}

// versionsIn returns the versions that a backup's invocations can be pinned to. Those are all that were not retired
// when it began, since a version is retired only once it has no work.
func versionsIn(b *v1alpha1.RestateBackup, records []v1alpha1.RestateVersion) (versions []v1alpha1.BackupVersion) {
	for _, record := range records {
		entry := registrationWith(&record, b.Spec.Cluster)
		wasRetired := record.Status.State == v1beta1.VersionRetired && record.Status.Since.Before(&b.Spec.Attempt.StartedAt)
		if entry != nil && !wasRetired {
			versions = append(versions,
				v1alpha1.BackupVersion{Namespace: record.Namespace, Name: record.Name, DeploymentID: entry.DeploymentID})
		}
	}
	return versions
}

// Needs reports whether a restore from a backup could need a version. While a backup is being taken, it needs all of
// its cluster's.
func Needs(b *v1alpha1.RestateBackup, record *v1alpha1.RestateVersion) bool {
	if b.Spec.Contents == nil {
		return IsBeingTaken(b) && registrationWith(record, b.Spec.Cluster) != nil
	}
	isIt := func(v v1alpha1.BackupVersion) bool { return v.Namespace == record.Namespace && v.Name == record.Name }
	return b.DeletionTimestamp == nil && slices.ContainsFunc(b.Spec.Contents.Versions, isIt)
}
