package rollout

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

type trait func(*OldVersion, *Registration)

// old is a draining version that offers the service S, which is routed to the id "current".
func old(name string, traits ...trait) OldVersion {
	v := OldVersion{Name: name, State: v1beta1.VersionDraining, Replicas: 1}
	r := Registration{Endpoint: "the spec's", Facts: restate.Facts{Fresh: true, ID: name, Routes: []restate.Route{{Service: "S", ID: "current"}}}}
	for _, trait := range traits {
		trait(&v, &r)
	}
	if r.Endpoint != "" {
		v.Registrations = []Registration{r}
	}
	return v
}

func provenIdle(_ *OldVersion, r *Registration)   { r.Counted, r.Idle = true, true }
func seenIdleOnce(_ *OldVersion, r *Registration) { r.Counted = true }
func retired(v *OldVersion, _ *Registration)      { v.State, v.Replicas = v1beta1.VersionRetired, 0 }
func unregistered(_ *OldVersion, r *Registration) { r.Endpoint = "" }
func elsewhere(_ *OldVersion, r *Registration)    { r.Server = SpecServer + 1 }
func unreachable(_ *OldVersion, r *Registration)  { r.Facts = restate.Facts{Err: errors.New("down")} }
func unscannable(_ *OldVersion, r *Registration)  { r.ScanErr = errors.New("down") }

func busy(work restate.Work) trait {
	return func(_ *OldVersion, r *Registration) { r.Counted, r.Work = true, work }
}

func removableIn(in time.Duration) trait {
	return func(v *OldVersion, _ *Registration) { v.RemoveAt = now.Add(in) }
}

func routes(service, id string) trait {
	return func(_ *OldVersion, r *Registration) {
		r.Routes = append(slices.DeleteFunc(r.Routes, func(route restate.Route) bool { return route.Service == service }), restate.Route{Service: service, ID: id})
	}
}

func server(state ServerState) trait {
	return func(v *OldVersion, r *Registration) {
		unreachable(v, r)
		r.ServerState = state
	}
}

func describeVerdicts(verdicts []Verdict) string {
	var parts []string
	for _, v := range verdicts {
		words := []string{v.Version, []string{"leave", "run", "stop", "remove"}[v.Action], string(v.State), string(v.HeldBy)}
		if v.Scan != 0 {
			words = append(words, "scan")
		}
		if !v.RemoveAt.IsZero() {
			words = append(words, v.RemoveAt.Sub(now).String())
		}
		parts = append(parts, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return strings.Join(parts, "; ")
}

func TestDrain(t *testing.T) {
	pinned := busy(restate.Work{Pinned: 1})
	deleting := func(d *Drain) { d.Deleting, d.Replaced, d.Offered = true, false, nil }
	forcing := func(d *Drain) { d.Deleting, d.Forcing, d.CountUntil = true, true, now.Add(time.Second) }
	dropping := func(d *Drain) { d.DropServices = true }
	for name, test := range map[string]struct {
		versions []OldVersion
		setting  func(*Drain)
		want     string
	}{
		"pinned work holds a version and restarts its delay": {[]OldVersion{old("a", pinned, removableIn(-1))}, nil, "a run Draining Invocations scan"},
		"an unpinned attempt holds it":                       {[]OldVersion{old("a", busy(restate.Work{Running: 1}))}, nil, "a run Draining Invocations scan"},
		"no scan is no evidence":                             {[]OldVersion{old("a")}, nil, "a run Draining scan"},
		"one scan is no evidence":                            {[]OldVersion{old("a", seenIdleOnce, removableIn(-time.Second))}, nil, "a run Draining scan -1s"},
		"a failed scan is no evidence":                       {[]OldVersion{old("a", unscannable)}, nil, "a run Draining AdminCallFailed scan"},
		"no routing is no evidence":                          {[]OldVersion{old("a", unreachable)}, nil, "a run Draining AdminCallFailed"},
		"idleness starts the delay":                          {[]OldVersion{old("a", provenIdle)}, nil, "a run Draining DrainDelay 1m0s"},
		"the delay needs no scan":                            {[]OldVersion{old("a", removableIn(time.Hour))}, nil, "a run Draining DrainDelay 1h0m0s"},
		"after the delay it retires":                         {[]OldVersion{old("a", provenIdle, removableIn(-time.Second))}, nil, "a stop Retired History -1s"},
		"history needs no scan":                              {[]OldVersion{old("a", retired)}, nil, "a leave Retired History"},
		"work revives a retired version":                     {[]OldVersion{old("a", retired, pinned)}, nil, "a run Draining Invocations scan"},
		"routing revives a retired version":                  {[]OldVersion{old("a", retired, routes("S", "a"))}, nil, "a run Latest Serving"},
		"one that was never registered retires at once":      {[]OldVersion{old("a", unregistered)}, nil, "a stop Retired History"},
		"beyond the history it stops, is scanned again, and only then goes": {
			[]OldVersion{old("a", retired), old("b", provenIdle, removableIn(-time.Second)), old("c", retired), old("d", retired, provenIdle)}, nil,
			"a leave Retired History; b stop Retired scan -1s; c leave Retired scan; d remove Retired",
		},
		"a backup keeps one beyond the history": {
			[]OldVersion{old("a", retired), old("b", retired, provenIdle, func(v *OldVersion, _ *Registration) { v.Backup = "nightly" })}, nil,
			"a leave Retired History; b leave Retired Backup",
		},
		"busy versions take no place in the history": {
			[]OldVersion{old("a", pinned), old("b", retired)}, nil, "a run Draining Invocations scan; b leave Retired History",
		},
		"a dropped service is kept": {[]OldVersion{old("a", routes("X", "a"), provenIdle)}, nil, "a run Draining StillLatest"},
		"a dropped service waits for its scheduled calls": {
			[]OldVersion{old("a", routes("X", "a"), busy(restate.Work{Unpinned: 1}))}, dropping, "a run Draining Invocations scan",
		},
		"a dropped service does not fall back to a version without pods": {
			[]OldVersion{old("a", routes("X", "a"), provenIdle, removableIn(-time.Second)), old("b", routes("X", "a"), retired, provenIdle)}, dropping,
			"b remove Retired; a run Draining OlderVersions -1s",
		},
		"nothing is dropped before the new version serves": {
			[]OldVersion{old("a", routes("X", "a"), provenIdle)}, func(d *Drain) { d.DropServices, d.Replaced = true, false }, "a run Latest Serving",
		},
		"being latest in a former Restate holds nothing": {
			[]OldVersion{old("a", elsewhere, routes("S", "a"), retired, provenIdle)}, nil, "a remove Retired",
		},
		"in a deletion the latest goes last": {
			[]OldVersion{old("a", routes("S", "a"), provenIdle, removableIn(-time.Second)), old("b", routes("S", "a"), pinned)}, deleting,
			"b run Draining Invocations scan; a run Draining OlderVersions scan -1s",
		},
		"a deletion keeps no history": {[]OldVersion{old("a", retired, provenIdle)}, deleting, "a remove Retired"},
		"retained data parks":         {[]OldVersion{old("a", server(ServerRetained)), old("b", retired, server(ServerRetained))}, deleting, "a stop Parked RetainedData; b stop Retired RetainedData"},
		"lost data frees":             {[]OldVersion{old("a", server(ServerLost))}, deleting, "a remove Retired"},
		"forcing removes the latest last": {
			[]OldVersion{old("a", routes("S", "a"), pinned), old("b", routes("S", "a"), pinned)}, forcing, "b remove Retired; a remove Retired",
		},
		"forcing waits briefly for a count": {[]OldVersion{old("a")}, forcing, "a leave Draining scan"},
		"forcing needs no count":            {[]OldVersion{old("a", unscannable)}, forcing, "a remove Retired"},
		"forcing needs Restate":             {[]OldVersion{old("a", unreachable)}, forcing, "a run Draining AdminCallFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			drain := Drain{Versions: test.versions, Delay: time.Minute, HistoryLimit: 1, Replaced: true, Offered: []string{"S"}, Now: now}
			if test.setting != nil {
				test.setting(&drain)
			}
			if got := describeVerdicts(drain.Decide()); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestRoute(t *testing.T) {
	d := &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "greeter"}}
	to := func(ids ...string) restate.Facts {
		facts := restate.Facts{ID: "current"}
		for _, id := range ids {
			facts.Routes = append(facts.Routes, restate.Route{ID: id, URL: "http://" + id + ".svc.cluster.local:9080/"})
		}
		return facts
	}
	for name, test := range map[string]struct {
		facts      restate.Facts
		action     RouteAction
		superseded string
		foreign    int
	}{
		"unknown":                           {restate.Facts{}, RegisterNew, "", 0},
		"latest":                            {to("current"), Routed, "", 0},
		"without services":                  {to(), Routed, "", 0},
		"behind two of ours":                {to("b", "a"), Promote, "a", 0},
		"latest for a dropped service only": {to("current", "a"), Promote, "a", 0},
		"behind one whose record is lost":   {to("greeter-df6cbb66f6.ns"), Promote, "greeter-df6cbb66f6.ns", 0},
		"behind a namesake elsewhere":       {to("greeter-df6cbb66f6.other"), Foreign, "", 1},
		"behind a Service of a like name":   {to("greeter-db.ns"), Foreign, "", 1},
		"partly behind a stranger":          {to("current", "stranger"), Routed, "", 1},
	} {
		got := Route(d, test.facts, []Version{{Registrations: old("a").Registrations}, {Registrations: old("b").Registrations}})
		if got.Action != test.action || got.Superseded != test.superseded || len(got.Foreign) != test.foreign {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestADeletionsCountsAreExactAndPaced(t *testing.T) {
	d := &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now}}}
	var status *v1beta1.DeletionStatus
	for _, step := range []struct {
		at      time.Duration
		version OldVersion
		total   int64
		reason  meta.Reason
		after   time.Duration
	}{
		{0, old("a", busy(restate.Work{Pinned: 7, Unpinned: 2, Running: 3})), 9, meta.DeploymentInUse, 30 * time.Second},
		{4 * time.Second, old("a", busy(restate.Work{Pinned: 5})), 9, meta.DeploymentInUse, 6 * time.Second},
		{10 * time.Second, old("a", busy(restate.Work{Pinned: 5})), 5, meta.DeploymentInUse, 30 * time.Second},
		{8 * time.Minute, old("a"), 5, meta.DeploymentInUse, 2 * time.Minute},
		{59 * time.Minute, old("a"), 5, meta.DeploymentInUse, time.Minute},
		{time.Hour, old("a"), 5, meta.DeletionDrainOverdue, 5 * time.Minute},
		{2 * time.Hour, old("a", provenIdle), 0, meta.DeploymentDraining, 0},
	} {
		deletion, versions := NewDeletion(d, now.Add(step.at)), []OldVersion{step.version}
		var got result.Result
		status, got = deletion.Report(versions, deletion.Drain(versions).Decide(), status)
		if status.TotalPendingInvocations != step.total || got.Reason != step.reason || got.After != step.after {
			t.Errorf("at %v: got a total of %d and %+v", step.at, status.TotalPendingInvocations, got)
		}
	}
}
