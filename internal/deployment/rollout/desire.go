package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
)

// origin identifies all that a version's hash and record are built from.
type origin struct {
	uid        types.UID
	generation int64
	// collisions is -1 if status has no count.
	collisions int32
	snapshot   string
	// environment is the resource version of the RestateCloudEnvironment, if there is one.
	environment string
}

// Desire returns the version that the spec describes, given a snapshot of its config. A rollout takes a dozen
// reconciles, and encoding the template is most of their work. So an earlier result is used again if it is still right.
func Desire(seen Observed, snapshot build.Snapshot, earlier Desired) Desired {
	d, server := seen.Deployment, seen.Servers[SpecServer]
	if server.Cloud == nil && server.Endpoint.Cloud != "" && d.Spec.Restate.TunnelMode == v1beta1.TunnelInProcess {
		// The environment's settings are part of the pods, and so of the version's name.
		return Desired{Err: server.Err}
	}
	from := origin{
		uid: d.UID, generation: d.Generation, collisions: ptr.Deref(d.Status.CollisionCount, -1), snapshot: snapshot.Text(),
	}
	if server.Cloud != nil {
		from.environment = server.Cloud.ResourceVersion
	}
	// Until the version exists, a collision can still change its name.
	seen.Desired = earlier
	if _, exists := Described(seen); exists && earlier.origin == from {
		record := *earlier.Record
		record.Spec.CreatedAt, record.Status.Since = metav1.NewMicroTime(seen.Now), metav1.NewTime(seen.Now)
		return Desired{Record: &record, Snapshot: snapshot, origin: from, template: earlier.template}
	}

	inputs, err := build.Inputs(d, server.Cloud, snapshot)
	if err != nil {
		return Desired{Err: err}
	}
	templates := map[string]string{}
	for _, v := range seen.Versions {
		templates[v.Name()] = v.Record.Spec.Template
	}
	record, err := build.Record(d, inputs, snapshot, build.Suffix(d, inputs, templates), seen.Now)
	if err != nil {
		return Desired{Err: err}
	}
	return Desired{Record: record, Snapshot: snapshot, origin: from, template: build.NewTemplate(inputs.Template)}
}
