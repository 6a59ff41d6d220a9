package rollout

import (
	"cmp"
	"strings"
	"time"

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

// abort rejects a version as a failed analysis would. It is the spec's, or the one that serves in its place.
func abort(seen Observed, v Version) Version {
	var records []*v1alpha1.RestateVersion
	for _, other := range seen.Versions {
		records = append(records, other.Record)
	}
	previous := WayBackFromAbort(seen.Deployment, records, v.Name())
	described, exists := Described(seen)
	isDescribed, current := exists && described.Name() == v.Name(), FindCurrent(seen)
	// The way back from a rejected commit must serve, whatever a person thinks of it.
	if previous == nil || current.Rejected != "" || (!isDescribed && !isLastRouted(seen, v)) {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Status.Evidence = personsVerdict(seen, v, v1beta1.VerdictAborted)
		record.Status.Analysis = &v1alpha1.Analysis{
			Previous: previous.Name, Since: metav1.NewTime(seen.Now),
			Failure: "it was aborted", Aborted: true, RejectedFor: rejectionKey(seen),
		}
	})
}

// WayBackFromAbort returns the version that has last served before one, or nil. records are newest first. A version
// that has failed its analysis, or has not passed it yet, is no safe way back.
func WayBackFromAbort(
	d *v1beta1.RestateDeployment, records []*v1alpha1.RestateVersion, aborted string,
) (best *v1alpha1.RestateVersion) {
	for _, record := range records {
		status := record.Status
		isUnproven := hasFailed(status.Analysis) || (status.Analysis != nil && d.Spec.Rollout.Analysis != nil)
		// A version that was taken over from the Rust operator has an id, and no time.
		hasServed := status.RoutedAt != nil || Version{Record: record}.ID() != ""
		if record.Name == aborted || isUnproven || !hasServed {
			continue
		}
		if best == nil || routedAt(record).After(routedAt(best)) {
			best = record
		}
	}
	return best
}

func routedAt(record *v1alpha1.RestateVersion) time.Time {
	return cmp.Or(record.Status.RoutedAt, &metav1.MicroTime{}).Time
}

func promote(seen Observed, v Version) Version {
	if open := OpenAnalysis(seen, v); open == nil || open.StartedAt == nil {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Status.Analysis, record.Status.Evidence = nil, personsVerdict(seen, v, v1beta1.VerdictPromoted)
	})
}

// personsVerdict keeps what the analysis had found until then.
func personsVerdict(seen Observed, v Version, verdict v1beta1.Verdict) *v1beta1.Evidence {
	evidence := v1beta1.Evidence{Version: v.Name()}
	if stored := seen.Deployment.Status.Analysis; stored != nil && stored.Version == v.Name() {
		evidence = *stored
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
		if now.Handled.Abort != before.Handled.Abort {
			events = announceAbort(seen, v)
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

func announceAbort(seen Observed, v Version) action.List {
	analysis := v.Record.Status.Analysis
	switch {
	case analysis == nil || !analysis.Aborted:
		return action.List{action.Warning(meta.RequestRefused, "%s is not aborted. "+
			"It must be the spec's version or the one that serves, and a good version must have served before it", v.Name())}
	case hasFailed(v.Stored.Status.Analysis):
		return nil
	case seen.Current.Rejected == v.Name():
		return action.List{Count{Rollbacks: 1}}
	}
	// Status is about a later commit, so only an event can tell.
	return action.List{Count{Rollbacks: 1}, action.Warning(meta.Aborted,
		"%s was aborted. %s serves until the current version does", v.Name(), analysis.Previous)}
}
