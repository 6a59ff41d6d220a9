package rollout

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// A person aborts or promotes a version by an annotation, which a sync leaves alone. The annotation stays for good, so
// the version's record notes the value that it has acted on.

// requestsAbout returns the annotations that name a version, and what its record has handled for those that do not.
func requestsAbout(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) v1alpha1.Requests {
	requests := record.Status.Handled
	for annotation, value := range map[string]*string{
		meta.AbortAnnotation: &requests.Abort, meta.PromoteAnnotation: &requests.Promote,
	} {
		if version, _, _ := strings.Cut(d.Annotations[annotation], "@"); version == record.Name {
			*value = d.Annotations[annotation]
		}
	}
	return requests
}

// withOldRequestsHandled keeps a new record from the requests about an earlier version of its name.
func withOldRequestsHandled(seen Observed, record *v1alpha1.RestateVersion) *v1alpha1.RestateVersion {
	fresh := *record
	fresh.Status.Handled = requestsAbout(seen.Deployment, record)
	return &fresh
}

// WithRequests puts new requests into the records. It comes before FindCurrent, whose answer an abort changes.
func WithRequests(seen Observed) Observed {
	if seen.Desired.Err != nil {
		// It is not known which version the spec describes.
		return seen
	}
	for _, v := range seen.Versions {
		handled, requests := v.Record.Status.Handled, requestsAbout(seen.Deployment, v.Record)
		if requests == handled {
			continue
		}
		if requests.Abort != handled.Abort {
			v = abort(seen, v)
		}
		if requests.Promote != handled.Promote {
			v = promote(seen, v)
		}
		seen = seen.with(v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.Handled = requests }))
	}
	return seen
}

// abort rejects the spec's version as a failed analysis would.
func abort(seen Observed, v Version) Version {
	described, exists := Described(seen)
	previous, hasWayBack := previousOf(seen, v)
	if !exists || described.Name() != v.Name() || !hasWayBack || FindCurrent(seen).Rejected != "" {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Status.Analysis = &v1alpha1.Analysis{
			Previous: previous.Name(), Since: metav1.NewTime(seen.Now),
			Failure: "it was aborted", Aborted: true, RejectedFor: rejectionKey(seen),
		}
		record.Status.Evidence = personsVerdict(seen, v, v1beta1.VerdictAborted)
	})
}

// previousOf returns the version that has last served before one, and has not failed.
func previousOf(seen Observed, v Version) (previous Version, exists bool) {
	if open := OpenAnalysis(seen, v); open != nil {
		if previous, exists = seen.Find(open.Previous); exists {
			return previous, true
		}
	}
	for _, other := range seen.Versions {
		status := other.Record.Status
		// A version that was taken over from the Rust operator has an id, and no time.
		hasServed := status.RoutedAt != nil || other.ID() != ""
		if other.Name() == v.Name() || !hasServed || hasFailed(status.Analysis) {
			continue
		}
		if best := previous.Record; best == nil ||
			status.RoutedAt != nil && (best.Status.RoutedAt == nil || best.Status.RoutedAt.Before(status.RoutedAt)) {
			previous = other
		}
	}
	return previous, previous.Record != nil
}

func promote(seen Observed, v Version) Version {
	if open := OpenAnalysis(seen, v); open == nil || open.StartedAt == nil {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Status.Analysis, record.Status.Evidence = nil, personsVerdict(seen, v, v1beta1.VerdictPromoted)
	})
}

// personsVerdict keeps what the checks had found until then.
func personsVerdict(seen Observed, v Version, verdict v1beta1.Verdict) *v1beta1.Evidence {
	evidence := v1beta1.Evidence{Version: v.Name()}
	if stored := seen.Deployment.Status.Analysis; stored != nil && stored.Version == v.Name() {
		evidence.Checks = stored.Checks
	}
	return concluded(evidence, verdict, restate.Tallies{}, seen.Now)
}

// announceRequests says what has come of each request that a record is about to note.
func announceRequests(seen Observed) map[string]effects {
	all := map[string]effects{}
	for _, v := range seen.Versions {
		if v.Stored == nil || v.Stored.Status.State == "" {
			// The record is being restored, with the requests that it had handled before.
			continue
		}
		var events action.List
		before, now := v.Stored.Status, v.Record.Status
		switch isNew := now.Handled.Abort != before.Handled.Abort; {
		case isNew && seen.Current.Rejected != v.Name():
			events = append(events, action.Warning(meta.RequestRefused,
				"%s is not aborted. The spec must describe it, and an earlier version must exist that has served", v.Name()))
		case isNew && !same(before.Analysis, now.Analysis):
			events = append(events, Count{Rollbacks: 1})
		}
		switch isNew := now.Handled.Promote != before.Handled.Promote; {
		case isNew && before.Analysis != nil && now.Analysis == nil:
			events = append(events, action.Normal(meta.AnalysisSkipped, "%s was promoted before the end of its analysis",
				v.Name()))
		case isNew:
			events = append(events, action.Warning(meta.RequestRefused,
				"%s is not promoted, because it is not being analysed. After a rollback, run kubectl restate retry", v.Name()))
		}
		if len(events) > 0 {
			all[v.Name()] = effects{afterSave: events}
		}
	}
	return all
}
