package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/hash"
)

// origin identifies all that a version's hash and record are built from.
type origin struct {
	uid        types.UID
	generation int64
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
	from := origin{uid: d.UID, generation: d.Generation, snapshot: snapshot.Text()}
	if server.Cloud != nil {
		from.environment = server.Cloud.ResourceVersion
	}
	isSame := earlier.Record != nil && earlier.origin == from

	var err error
	inputs := earlier.inputs
	if !isSame {
		if inputs, err = build.Inputs(d, server.Cloud, snapshot); err != nil {
			return Desired{Err: err}
		}
	}
	desired := Desired{Snapshot: snapshot, origin: from, inputs: inputs}
	suffix := suffixOf(seen, inputs)
	if isSame && earlier.Record.Name == d.VersionName(suffix) {
		record := *earlier.Record
		record.Spec.CreatedAt, record.Status.Since = metav1.NewMicroTime(seen.Now), metav1.NewTime(seen.Now)
		desired.Record = &record
	} else if desired.Record, err = build.Record(d, inputs, snapshot, suffix, seen.Now); err != nil {
		return Desired{Err: err}
	}
	return desired
}

func suffixOf(seen Observed, inputs hash.Inputs) string {
	templates := map[string]string{}
	for _, v := range seen.Versions {
		templates[v.Name()] = v.Record.Spec.Template
	}
	return build.Suffix(seen.Deployment, inputs, templates)
}
