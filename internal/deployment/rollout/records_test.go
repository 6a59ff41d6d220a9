package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestBelieve(t *testing.T) {
	const formerServer = SpecServer + 1
	down := errors.New("connection refused")
	knows := func(id string) restate.Facts { return restate.Facts{Fresh: true, ID: id, URL: "http://v1"} }
	absent := restate.Facts{Fresh: true, Absent: true}
	former, spec := v1beta1.Endpoint{URL: "http://former"}, greeter().Spec.Restate.Register

	for name, test := range map[string]struct {
		entry     v1alpha1.Registration
		observed  Registration
		isCurrent bool
		want      syncedEntry
	}{
		"an id whose reply was lost is learned": {
			observed: Registration{Facts: knows("dp_1")},
			want: syncedEntry{
				Entry:        v1alpha1.Registration{DeploymentID: "dp_1", URL: "http://v1"},
				Registration: Registration{Facts: knows("dp_1")},
			},
		},
		"the current version learns it only once its analysis is decided": {
			observed: Registration{Facts: knows("dp_1")}, isCurrent: true,
			want: syncedEntry{Registration: Registration{Facts: knows("dp_1")}},
		},
		"a registration that never took effect is dropped": {
			entry: v1alpha1.Registration{URL: "http://v1"}, observed: Registration{Facts: absent},
			want: syncedEntry{NeverRegistered: true},
		},
		"one that Restate has lost is kept, since a backup can bring it back": {
			entry: v1alpha1.Registration{DeploymentID: "dp_1"}, observed: Registration{Facts: absent},
			want: syncedEntry{Entry: v1alpha1.Registration{DeploymentID: "dp_1"}, Registration: Registration{Facts: absent}},
		},
		"two endpoints that know one id are one Restate": {
			entry:    v1alpha1.Registration{Endpoint: former, DeploymentID: "dp_1"},
			observed: Registration{Server: formerServer, AtSpecServer: knows("dp_1")},
			want: syncedEntry{
				Entry:        v1alpha1.Registration{Endpoint: spec, DeploymentID: "dp_1"},
				Registration: Registration{Endpoint: Server{Endpoint: spec}.String()},
			},
		},
		"a former endpoint counts for nothing until the spec's has answered": {
			entry:    v1alpha1.Registration{Endpoint: former, DeploymentID: "dp_1"},
			observed: Registration{Server: formerServer, ServerState: ServerLost, Facts: absent, AtSpecServer: restate.Facts{Err: down}},
			want: syncedEntry{
				Entry:        v1alpha1.Registration{Endpoint: former, DeploymentID: "dp_1"},
				Registration: Registration{Server: formerServer, Facts: restate.Facts{Err: down}, AtSpecServer: restate.Facts{Err: down}},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := syncEntry(observe(version("v1")), test.entry, test.observed, test.isCurrent)
			if diff := cmp.Diff(test.want, got, cmpopts.EquateErrors()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAVersionsStateSurvivesTheLossOfOnePart(t *testing.T) {
	rejection := v1alpha1.Analysis{Previous: "v1", Since: *ago(time.Hour), Failure: "half were failing", RejectedFor: "key"}
	v := version("v2", servingSince(time.Minute), analysed(rejection))
	v.Workload.SetLabels(build.OwnLabels(greeter()))
	v.Workload.SetAnnotations(recordNotes(v))
	restored := withCheckpoint(v.Record).DeepCopy()
	restored.Status = v1alpha1.RestateVersionStatus{}

	for name, left := range map[string]struct {
		records   []*v1alpha1.RestateVersion
		workloads []kube.Object
	}{
		"the record was deleted":                    {workloads: []kube.Object{v.Workload}},
		"a restore has dropped the record's status": {records: []*v1alpha1.RestateVersion{restored}},
	} {
		t.Run(name, func(t *testing.T) {
			versions, err := Assemble(observe(v), left.records, left.workloads)
			if err != nil || len(versions) != 1 {
				t.Fatalf("got %d versions and %v", len(versions), err)
			}
			got := versions[0]
			if diff := cmp.Diff(&rejection, got.Record.Status.Analysis); diff != "" {
				t.Error(diff)
			}
			if got.ID() != "dp_v2" || !got.Record.Status.RoutedAt.Equal(v.Record.Status.RoutedAt) {
				t.Errorf("it has the id %q, and was routed to at %v", got.ID(), got.Record.Status.RoutedAt)
			}
		})
	}
}

func TestAWorkloadGetsNoCredentialsFromItsRecord(t *testing.T) {
	for _, url := range []string{"https://admin:secret@restate", "https://restate?token=secret"} {
		v := version("v1", registered("v1"))
		v.Record.Spec.Registrations[0].Endpoint.URL = url
		if summary := summarize(v); strings.Contains(summary, "secret") || !strings.Contains(summary, "dp_v1") {
			t.Errorf("the summary for %s is %s", url, summary)
		}
	}
}
