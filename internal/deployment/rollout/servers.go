package rollout

import (
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// ServerState says whether the Restate of a registration still exists.
type ServerState int

// The values of ServerState.
const (
	// ServerPresent is any Restate that is not known to be gone.
	ServerPresent ServerState = iota
	// ServerRetained is gone, but its data is kept, so it can return.
	ServerRetained
	// ServerLost is gone with its data.
	ServerLost
)

// ServerTraces is what Kubernetes shows of a Restate that cannot be reached. Each field is true only if the API
// server has said so.
type ServerTraces struct {
	// NamespaceGone includes a namespace that is terminating.
	NamespaceGone bool
	// These are about the RestateCluster of that namespace, its Service and its volumes.
	ClusterGone, ServiceGone, VolumesGone bool
}

// MayBeGone reports whether to look for the traces of a registration's Restate. The spec's own may be about to be
// restored, so only a deletion gives up on that one.
func MayBeGone(seen Observed, r Registration) bool {
	return r.Err != nil && (seen.deleting() || r.AtSpecServer.Fresh)
}

// StateOfServer says what has become of the Restate that an endpoint names.
func StateOfServer(endpoint v1beta1.Endpoint, traces ServerTraces) ServerState {
	service := endpoint.Service
	switch {
	case traces.NamespaceGone:
		return ServerLost
	case !traces.ClusterGone, service != nil && (service.Name != v1.ChildName || !traces.ServiceGone):
		return ServerPresent
	case !traces.VolumesGone:
		return ServerRetained
	case service != nil:
		// That Service may never have been a RestateCluster's, and its data may be anywhere.
		return ServerPresent
	}
	return ServerLost
}
