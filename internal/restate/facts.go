package restate

import "time"

// Facts is what Restate has recently reported about a target. The zero value means that nothing is known.
type Facts struct {
	// Err is why the routing cannot be read.
	Err error
	// Fresh is true if the fields below come from an answer that is recent enough for this object to act on.
	Fresh bool
	// Lagging is true while Restate answers, but does not show this object's last write.
	Lagging bool

	// ServerVersion is empty if Restate does not tell it.
	ServerVersion Version

	// Routing is the whole answer. It is shared, and never changed.
	Routing *Routing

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
	// Running counts attempts in flight. Their invocations may also be counted in Pinned or Unpinned.
	Running int64
}

// Total is a lower bound on the number of invocations, given that Running overlaps with the other counts.
func (w Work) Total() int64 { return max(w.Pinned+w.Unpinned, w.Running) }

// Plus adds two counts.
func (w Work) Plus(other Work) Work {
	return Work{
		Pinned:   w.Pinned + other.Pinned,
		Unpinned: w.Unpinned + other.Unpinned,
		Running:  w.Running + other.Running,
	}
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

// Tallies are the last two counts of a target's own invocations, with no failure between them or since.
type Tallies struct {
	Last, Previous Tally
	// At is when the query for Last began. It is zero if there has been none.
	At  time.Time
	Err error
}
