package observer

import (
	"cmp"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Target is one registration that an object asks about.
type Target struct {
	// Version names it in metrics.
	Version string
	// ID and URL identify it. Either may be empty.
	ID, URL string
	// Drains is true if its work is of interest.
	Drains bool
	// AnalysedSince, in Unix seconds, asks for tallies of the invocations that began since then.
	AnalysedSince int64
}

// Facts is what is freshly known about a target. The zero value means that nothing is.
type Facts struct {
	// Err is why the routing cannot be read.
	Err error
	// Routed is true if the fields below come from an answer that counts for this object.
	Routed bool
	// Lagging is true while Restate answers, but does not show this object's last write.
	Lagging bool

	// ID is set if Restate knows the target, and URL is where it calls it.
	ID, URL string
	// Routes says where each service that the target offers is routed.
	Routes []Route
	// Absent is true if Restate does not know the target, and has kept saying so.
	Absent bool

	// ScanErr is why invocations cannot be counted.
	ScanErr error
	// Counted is true if Work comes from a scan that agrees with the routing.
	Counted bool
	Work    Work
	// Idle is true if two recent scans, apart in time, both found no work.
	Idle bool

	Tallies Tallies
}

// Route is the deployment that gets a service's new invocations.
type Route struct{ Service, ID, URL string }

// Work counts a deployment's unfinished invocations.
type Work struct {
	Pinned int64
	// Unpinned invocations belong to the services that are routed to the deployment.
	Unpinned int64
	// Running attempts overlap with both others.
	Running int64
}

// Total is the least number of invocations that the counts can mean.
func (w Work) Total() int64 { return max(w.Pinned+w.Unpinned, w.Running) }

// Plus adds two counts.
func (w Work) Plus(other Work) Work {
	return Work{Pinned: w.Pinned + other.Pinned, Unpinned: w.Unpinned + other.Unpinned, Running: w.Running + other.Running}
}

// Magnitude rounds Total down to a power of ten, so that it seldom changes.
func (w Work) Magnitude() int64 {
	magnitude := min(w.Total(), 1)
	for rest := w.Total(); rest >= 10; rest /= 10 {
		magnitude *= 10
	}
	return magnitude
}

// Serves returns the services that are routed to the target.
func (f Facts) Serves() []string {
	var services []string
	for _, route := range f.Routes {
		if route.ID == f.ID {
			services = append(services, route.Service)
		}
	}
	return services
}

// differs reports whether other could lead to another decision or report.
func (f Facts) differs(other Facts, exact bool) bool {
	return errorText(f.Err) != errorText(other.Err) || errorText(f.ScanErr) != errorText(other.ScanErr) ||
		f.Routed != other.Routed || f.Lagging != other.Lagging ||
		f.ID != other.ID || f.Absent != other.Absent || !slices.Equal(f.Routes, other.Routes) ||
		f.Counted != other.Counted || f.Idle != other.Idle || f.Work.Magnitude() != other.Work.Magnitude() ||
		!f.Tallies.At.Equal(other.Tallies.At) || errorText(f.Tallies.Err) != errorText(other.Tallies.Err) ||
		(exact && f.Work != other.Work)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// routing is one answer about the routing.
type routing struct {
	*restate.Routing
	began time.Time
	byURL map[string]string
}

func newRouting(answer *restate.Routing, began time.Time) *routing {
	r := &routing{Routing: answer, began: began, byURL: map[string]string{}}
	for id, deployment := range answer.Deployments {
		r.byURL[deployment.URL] = max(id, r.byURL[deployment.URL])
	}
	return r
}

// find prefers the URL, which is what Restate calls, to an id that may be out of date or miscopied.
func (r *routing) find(target Target) (restate.Deployment, bool) {
	byID, known := r.Deployments[target.ID]
	if id, ok := r.byURL[target.URL]; ok && target.URL != "" && byID.URL != target.URL {
		return r.Deployments[id], true
	}
	return byID, known
}

// scan is one answer about invocations.
type scan struct {
	*restate.Scan
	began, ended time.Time
}

// work counts a target's invocations. It fails if the scan saw other routing than facts did, since
// one of the two answers is then out of date.
func (s *scan) work(target Target, facts Facts) (Work, bool) {
	id := cmp.Or(facts.ID, target.ID)
	if s.Known[id] != (facts.ID != "") {
		return Work{}, false
	}
	if id == "" {
		return Work{}, true
	}
	work := Work{Pinned: s.Pinned[id], Running: s.Running[id]}
	for _, route := range facts.Routes {
		if (s.Latest[route.Service] == id) != (route.ID == id) {
			return Work{}, false
		}
		if route.ID == id {
			work.Unpinned += s.Unpinned[route.Service]
		}
	}
	return work, true
}
