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
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type trait func(*Version, *Registration)

// old is a draining version that offers the service S, which is routed to the id "current".
func old(name string, traits ...trait) Version {
	v := Version{Name: name, State: v1beta1.VersionDraining, Replicas: 1}
	r := Registration{Endpoint: "home", Home: true, Facts: observer.Facts{Routed: true, ID: name, Routes: []observer.Route{{Service: "S", ID: "current"}}}}
	for _, trait := range traits {
		trait(&v, &r)
	}
	if r.Endpoint != "" {
		v.Registrations = []Registration{r}
	}
	return v
}

func provenIdle(_ *Version, r *Registration)   { r.Counted, r.Idle = true, true }
func seenIdleOnce(_ *Version, r *Registration) { r.Counted = true }
func retired(v *Version, _ *Registration)      { v.State, v.Replicas = v1beta1.VersionRetired, 0 }
func unregistered(_ *Version, r *Registration) { r.Endpoint = "" }
func elsewhere(_ *Version, r *Registration)    { r.Home = false }
func unreachable(_ *Version, r *Registration)  { r.Facts = observer.Facts{Err: errors.New("down")} }
func unscannable(_ *Version, r *Registration)  { r.ScanErr = errors.New("down") }

func busy(work observer.Work) trait {
	return func(_ *Version, r *Registration) { r.Counted, r.Work = true, work }
}

func stamped(in time.Duration) trait {
	return func(v *Version, _ *Registration) { v.RemoveAt = now.Add(in) }
}

func routes(service, id string) trait {
	return func(_ *Version, r *Registration) {
		r.Routes = append(slices.DeleteFunc(r.Routes, func(route observer.Route) bool { return route.Service == service }), observer.Route{Service: service, ID: id})
	}
}

func server(fate Server) trait {
	return func(v *Version, r *Registration) {
		unreachable(v, r)
		r.Server = fate
	}
}

func summary(verdicts []Verdict) string {
	var parts []string
	for _, v := range verdicts {
		words := []string{v.Version, []string{"leave", "run", "stop", "remove"}[v.Action], string(v.State), string(v.HeldBy)}
		if v.Scan {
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
	pinned := busy(observer.Work{Pinned: 1})
	deleting := func(d *Drain) { d.Deleting, d.Replaced, d.Offered = true, false, nil }
	forcing := func(d *Drain) { d.Deleting, d.Forcing, d.CountUntil = true, true, now.Add(time.Second) }
	dropping := func(d *Drain) { d.DropServices = true }
	for name, test := range map[string]struct {
		versions []Version
		setting  func(*Drain)
		want     string
	}{
		"pinned work holds a version and clears its stamp": {[]Version{old("a", pinned, stamped(-1))}, nil, "a run Draining Invocations scan"},
		"an unpinned attempt holds it":                     {[]Version{old("a", busy(observer.Work{Running: 1}))}, nil, "a run Draining Invocations scan"},
		"no scan is no evidence":                           {[]Version{old("a")}, nil, "a run Draining scan"},
		"one scan is no evidence":                          {[]Version{old("a", seenIdleOnce, stamped(-time.Second))}, nil, "a run Draining scan -1s"},
		"a failed scan is no evidence":                     {[]Version{old("a", unscannable)}, nil, "a run Draining AdminCallFailed scan"},
		"no routing is no evidence":                        {[]Version{old("a", unreachable)}, nil, "a run Draining AdminCallFailed"},
		"idleness starts the delay":                        {[]Version{old("a", provenIdle)}, nil, "a run Draining DrainDelay 1m0s"},
		"the delay needs no scan":                          {[]Version{old("a", stamped(time.Hour))}, nil, "a run Draining DrainDelay 1h0m0s"},
		"after the delay it retires":                       {[]Version{old("a", provenIdle, stamped(-time.Second))}, nil, "a stop Retired History -1s"},
		"history needs no scan":                            {[]Version{old("a", retired)}, nil, "a leave Retired History"},
		"work wakes a retired version":                     {[]Version{old("a", retired, pinned)}, nil, "a run Draining Invocations scan"},
		"routing wakes a retired version":                  {[]Version{old("a", retired, routes("S", "a"))}, nil, "a run Latest Serving"},
		"one that was never registered retires at once":    {[]Version{old("a", unregistered)}, nil, "a stop Retired History"},
		"beyond the history it stops, is scanned again, and only then goes": {
			[]Version{old("a", retired), old("b", provenIdle, stamped(-time.Second)), old("c", retired), old("d", retired, provenIdle)}, nil,
			"a leave Retired History; b stop Retired scan -1s; c leave Retired scan; d remove Retired",
		},
		"busy versions take no place in the history": {
			[]Version{old("a", pinned), old("b", retired)}, nil, "a run Draining Invocations scan; b leave Retired History",
		},
		"a dropped service is kept": {[]Version{old("a", routes("X", "a"), provenIdle)}, nil, "a run Draining StillLatest"},
		"a dropped service waits for its scheduled calls": {
			[]Version{old("a", routes("X", "a"), busy(observer.Work{Unpinned: 1}))}, dropping, "a run Draining Invocations scan",
		},
		"a dropped service does not fall back to a version without pods": {
			[]Version{old("a", routes("X", "a"), provenIdle, stamped(-time.Second)), old("b", routes("X", "a"), retired, provenIdle)}, dropping,
			"b remove Retired; a run Draining OlderVersions -1s",
		},
		"nothing is dropped before the new version serves": {
			[]Version{old("a", routes("X", "a"), provenIdle)}, func(d *Drain) { d.DropServices, d.Replaced = true, false }, "a run Latest Serving",
		},
		"being latest in a former Restate holds nothing": {
			[]Version{old("a", elsewhere, routes("S", "a"), retired, provenIdle)}, nil, "a remove Retired",
		},
		"in a deletion the latest goes last": {
			[]Version{old("a", routes("S", "a"), provenIdle, stamped(-time.Second)), old("b", routes("S", "a"), pinned)}, deleting,
			"b run Draining Invocations scan; a run Draining OlderVersions scan -1s",
		},
		"a deletion keeps no history": {[]Version{old("a", retired, provenIdle)}, deleting, "a remove Retired"},
		"retained data parks":         {[]Version{old("a", server(ServerRetained)), old("b", retired, server(ServerRetained))}, deleting, "a stop Parked RetainedData; b stop Retired RetainedData"},
		"lost data frees":             {[]Version{old("a", server(ServerLost))}, deleting, "a remove Retired"},
		"forcing removes the latest last": {
			[]Version{old("a", routes("S", "a"), pinned), old("b", routes("S", "a"), pinned)}, forcing, "b remove Retired; a remove Retired",
		},
		"forcing waits briefly for a count": {[]Version{old("a")}, forcing, "a leave Draining scan"},
		"forcing needs no count":            {[]Version{old("a", unscannable)}, forcing, "a remove Retired"},
		"forcing needs Restate":             {[]Version{old("a", unreachable)}, forcing, "a run Draining AdminCallFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			drain := Drain{Versions: test.versions, Delay: time.Minute, HistoryLimit: 1, Replaced: true, Offered: []string{"S"}, Now: now}
			if test.setting != nil {
				test.setting(&drain)
			}
			if got := summary(drain.Decide()); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestRoute(t *testing.T) {
	d := &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "greeter"}}
	to := func(ids ...string) observer.Facts {
		facts := observer.Facts{ID: "current"}
		for _, id := range ids {
			facts.Routes = append(facts.Routes, observer.Route{ID: id, URL: "http://" + id + ".svc.cluster.local:9080/"})
		}
		return facts
	}
	for name, test := range map[string]struct {
		facts      observer.Facts
		action     RouteAction
		superseded string
		foreign    int
	}{
		"unknown":                           {observer.Facts{}, Register, "", 0},
		"latest":                            {to("current"), Routed, "", 0},
		"without services":                  {to(), Routed, "", 0},
		"behind two of ours":                {to("b", "a"), Promote, "a", 0},
		"latest for a dropped service only": {to("current", "a"), Promote, "a", 0},
		"behind one whose record is lost":   {to("greeter-df6cbb66f6.ns"), Promote, "greeter-df6cbb66f6.ns", 0},
		"behind a namesake elsewhere":       {to("greeter-df6cbb66f6.other"), Foreign, "", 1},
		"behind a Service of a like name":   {to("greeter-db.ns"), Foreign, "", 1},
		"partly behind a stranger":          {to("current", "stranger"), Routed, "", 1},
	} {
		got := Route(d, test.facts, []Version{old("a"), old("b")})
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
		version Version
		total   int64
		reason  meta.Reason
		after   time.Duration
	}{
		{0, old("a", busy(observer.Work{Pinned: 7, Unpinned: 2, Running: 3})), 9, meta.DeploymentInUse, 30 * time.Second},
		{4 * time.Second, old("a", busy(observer.Work{Pinned: 5})), 9, meta.DeploymentInUse, 6 * time.Second},
		{10 * time.Second, old("a", busy(observer.Work{Pinned: 5})), 5, meta.DeploymentInUse, 30 * time.Second},
		{8 * time.Minute, old("a"), 5, meta.DeploymentInUse, 2 * time.Minute},
		{59 * time.Minute, old("a"), 5, meta.DeploymentInUse, time.Minute},
		{time.Hour, old("a"), 5, meta.DeletionDrainOverdue, 5 * time.Minute},
		{2 * time.Hour, old("a", provenIdle), 0, meta.DeploymentDraining, 0},
	} {
		deletion, versions := NewDeletion(d, now.Add(step.at)), []Version{step.version}
		var result outcome.Outcome
		status, result = deletion.Report(versions, deletion.Drain(versions).Decide(), status)
		if status.TotalPendingInvocations != step.total || result.Reason != step.reason || result.After != step.after {
			t.Errorf("at %v: got a total of %d and %+v", step.at, status.TotalPendingInvocations, result)
		}
	}
}
