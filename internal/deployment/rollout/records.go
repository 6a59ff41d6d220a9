package rollout

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// A version's state survives the loss of any one part of it. The record's spec has a copy of its status,
// which backup tools drop. The workload has a summary of the record, and the record the spec of the workload.

// summary is what a workload's RecordAnnotation holds.
type summary struct {
	Registrations []v1alpha1.Registration `json:"registrations,omitempty"`
	RoutedAt      *metav1.MicroTime       `json:"routedAt,omitempty"`
	Analysis      *v1alpha1.Analysis      `json:"analysis,omitempty"`
	Handled       v1alpha1.Requests       `json:"handled,omitzero"`
}

// summarize returns "" while a record holds nothing that is worth a write to the workload.
func summarize(v Version) string {
	status := v.Record.Status
	if v.ID() == "" && status.Analysis == nil {
		return ""
	}
	s := summary{RoutedAt: status.RoutedAt, Analysis: status.Analysis, Handled: status.Handled}
	for _, entry := range v.Record.Spec.Registrations {
		// More people may read a workload than a record, and these parts of a URL can hold credentials.
		if strings.ContainsAny(entry.Endpoint.URL, "@?") {
			entry.Endpoint = v1beta1.Endpoint{}
		}
		s.Registrations = append(s.Registrations, whereRegistered(entry))
	}
	data, _ := json.Marshal(s) // Its parts were decoded from JSON.
	return string(data)
}

// whereRegistered leaves out an entry's notes. Anyone who may edit a workload could forge them.
func whereRegistered(entry v1alpha1.Registration) v1alpha1.Registration {
	return v1alpha1.Registration{Endpoint: entry.Endpoint, URL: entry.URL, DeploymentID: entry.DeploymentID}
}

func summaryOf(workload kube.Object) summary {
	var s summary
	if workload != nil {
		// A summary that is missing or unreadable says nothing.
		_ = json.Unmarshal([]byte(workload.GetAnnotations()[meta.RecordAnnotation]), &s)
	}
	return s
}

// withRestoredStatus gives a record its status back, if a restore has dropped that.
func withRestoredStatus(seen Observed, v Version) Version {
	if v.State() != "" {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		if record.Spec.Checkpoint != nil {
			record.Status = *record.Spec.Checkpoint.DeepCopy()
		} else {
			record.Status = statusFromWorkload(seen, v.Workload)
		}
	})
}

func statusFromWorkload(seen Observed, workload kube.Object) v1alpha1.RestateVersionStatus {
	s := summaryOf(workload)
	status := v1alpha1.RestateVersionStatus{
		State: v1beta1.VersionDraining, Since: metav1.NewTime(seen.Now),
		RoutedAt: s.RoutedAt, Analysis: s.Analysis, Handled: s.Handled,
	}
	if workload != nil && driverOf(workload).looksRetired(workload, seen.Now) {
		status.State = v1beta1.VersionRetired
	}
	return status
}

// recordFromWorkload returns the record of a workload that has none: one that the Rust operator has made,
// or whose record was deleted.
func recordFromWorkload(seen Observed, workload kube.Object) (*v1alpha1.RestateVersion, error) {
	d, driver, annotations := seen.Deployment, driverOf(workload), workload.GetAnnotations()
	record := build.EmptyRecord(d, workload.GetName(), driver.mode(), workload.GetCreationTimestamp().Time)
	record.Spec.Template = annotations[meta.PodTemplateAnnotation]
	record.Status = statusFromWorkload(seen, workload)
	if err := driver.describe(record, workload); err != nil {
		return nil, err
	}

	entries, id := summaryOf(workload).Registrations, annotations[meta.DeploymentIDAnnotation]
	// The Rust operator may have noted an id since, after a return to it.
	isNoted := slices.ContainsFunc(entries, func(entry v1alpha1.Registration) bool { return entry.DeploymentID == id })
	if id != "" && !isNoted {
		entries = append(entries, v1alpha1.Registration{DeploymentID: id})
	}
	// Without an id it may still be registered, if the id was lost in a crash. Its URL will tell.
	if server := seen.Servers[SpecServer]; len(entries) == 0 && server.Err == nil {
		if url := driver.expectedURL(seen, record, server); url != "" {
			entries = append(entries, v1alpha1.Registration{URL: url})
		}
	}
	for i := range entries {
		entries[i] = whereRegistered(entries[i])
		entries[i].Endpoint = cmp.Or(entries[i].Endpoint, d.Spec.Restate.Register)
	}
	record.Spec.Registrations = entries
	return record, nil
}

// createMissingRecords comes before all else, since a version's children name their record by its UID.
func createMissingRecords(seen Observed) action.List {
	var actions action.List
	for _, v := range seen.Versions {
		if v.Stored == nil {
			actions = append(actions, createRecord(v.Record))
		}
	}
	return actions
}

func createRecord(record *v1alpha1.RestateVersion) action.Action {
	return action.Create{Object: withCheckpoint(record)}
}

func withCheckpoint(record *v1alpha1.RestateVersion) *v1alpha1.RestateVersion {
	copied := *record
	checkpoint := record.Status
	// That part is worked out anew in each reconcile.
	checkpoint.Deletion = nil
	copied.Spec.Checkpoint = &checkpoint
	return &copied
}

func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// saveRecord returns the write of all that a reconcile has changed in a record, if anything.
func saveRecord(v Version) action.List {
	record := withCheckpoint(v.Record)
	sameContent := same(record.Status, v.Stored.Status) && same(record.Spec, v.Stored.Spec)
	if sameContent && slices.Equal(record.Finalizers, v.Stored.Finalizers) {
		return nil
	}
	// This makes the API server stop tracking field managers, which saves a third of the cost of each
	// write. Only the operator writes a record, and it never applies one.
	record.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	before := *v.Stored
	if before.Spec.Template == record.Spec.Template && bytes.Equal(before.Spec.Workload.Raw, record.Spec.Workload.Raw) {
		// These are most of a record, and would be encoded twice only to find that they are equal.
		before.Spec.Template, before.Spec.Workload.Raw, record.Spec.Template, record.Spec.Workload.Raw = "", nil, "", nil
	}
	return action.List{action.Patch{Before: &before, After: record, Locked: true}}
}

// deleteRecord removes the operator's own finalizer first, so that no record stays behind if it then stops.
func deleteRecord(v Version) action.List {
	if v.Stored == nil {
		return nil
	}
	release := action.EditLocked(v.Stored, func(record *v1alpha1.RestateVersion) {
		record.Finalizers = withoutDrainFinalizer(record)
	})
	return append(release, action.Delete{Object: v.Stored})
}

// syncedEntry is an entry of a record, brought up to what Restate says of it.
type syncedEntry struct {
	Entry        v1alpha1.Registration
	Registration Registration
	// NeverRegistered is true if the entry was written, but its registration never took effect.
	NeverRegistered bool
}

// syncEntry brings one entry of a record up to what was observed.
func syncEntry(seen Observed, entry v1alpha1.Registration, r Registration, isCurrent bool) syncedEntry {
	elsewhere := r.Server != SpecServer
	switch {
	case r.AtSpecServer.ID != "":
		// Ids are unique, so the two endpoints are names of one Restate. The next reconcile asks under the new name.
		entry.Endpoint = seen.Servers[SpecServer].Endpoint
		r = Registration{Server: SpecServer, Endpoint: seen.Servers[SpecServer].String()}
	case elsewhere && !r.AtSpecServer.Fresh && !seen.deleting():
		// Until that is ruled out, what looks like the old Restate could be the one in use.
		r.Facts, r.ServerState = restate.Facts{Err: cmp.Or(r.Err, r.AtSpecServer.Err)}, ServerPresent
	case r.Absent && entry.DeploymentID == "":
		return syncedEntry{NeverRegistered: true}
	case r.ID != "" && (!isCurrent || elsewhere):
		entry.DeploymentID, entry.URL = r.ID, cmp.Or(entry.URL, r.URL)
	}
	return syncedEntry{Entry: entry, Registration: r}
}

// syncEntries returns the observation with each record brought up to what Restate says.
func syncEntries(seen Observed) Observed {
	versions := make([]Version, len(seen.Versions))
	for i, v := range seen.Versions {
		var entries []v1alpha1.Registration
		var registrations []Registration
		for at, entry := range v.Record.Spec.Registrations {
			synced := syncEntry(seen, entry, v.Registrations[at], v.Name() == seen.Current.Name)
			if !synced.NeverRegistered && !isForged(v, synced.Registration.Facts) {
				entries, registrations = append(entries, synced.Entry), append(registrations, synced.Registration)
			}
		}
		v.Registrations = registrations
		versions[i] = v.withRecord(func(record *v1alpha1.RestateVersion) { record.Spec.Registrations = entries })
	}
	seen.Versions = versions
	if current, exists := seen.Find(seen.Current.Name); exists && isForged(current, seen.Current.Facts) {
		// The write of the record triggers the next reconcile, which asks without that id.
		seen.Current.Facts = restate.Facts{}
	}
	return seen
}

// isForged reports whether a version has the id of a deployment in another namespace. A record can be made from a
// workload's annotations, so a team could otherwise have the operator change or deregister another team's version.
func isForged(v Version, facts restate.Facts) bool {
	return urls.LeadsElsewhere(facts.URL, v.Record.Namespace, v.Name())
}

// takeReceipt notes the settings that Restate has answered a registration with, once it shows that
// registration. The actions follow the write of the record.
func takeReceipt(seen Observed, v Version) (Version, action.List) {
	receipt, exists := seen.Receipts[v.Name()]
	at := slices.IndexFunc(v.Record.Spec.Registrations, func(entry v1alpha1.Registration) bool {
		return entry.DeploymentID == receipt.ID
	})
	if !exists || at < 0 || !v.Registrations[at].Fresh {
		return v, nil
	}
	if receipt.Declared != nil {
		v = v.withRecord(func(record *v1alpha1.RestateVersion) {
			record.Spec.Registrations[at].DeclaredSettings = receipt.Declared
		})
	}
	actions := action.List{ForgetReceipt{Version: v.Name()}}
	if receipt.Superseded != "" && len(v.Registrations[at].Serves()) > 0 {
		actions = append(actions, action.Normal(meta.Promoted,
			"Rolled back to %s: Restate routes to %s again, in place of %s", v.Name(), receipt.ID, receipt.Superseded))
	}
	return v, actions
}

// Vanished returns the registered versions that status lists, and of which nothing is left.
func Vanished(seen Observed) []v1beta1.VersionStatus {
	return slices.DeleteFunc(slices.Clone(seen.Deployment.Status.Versions), func(listed v1beta1.VersionStatus) bool {
		_, exists := seen.Find(listed.Name)
		return exists || listed.DeploymentID == ""
	})
}

func warnOfVanished(seen Observed) action.List {
	var warnings action.List
	for _, listed := range Vanished(seen) {
		if listed.State != v1beta1.VersionRetired {
			warnings = append(warnings, action.Warning(meta.VersionLost,
				"The workload and the record of %s were both deleted. Restate may still know it as %s",
				listed.Name, listed.DeploymentID))
		}
	}
	return warnings
}
