package rollout

import (
	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// checkServerOptions stalls a spec with an option that its Restate is too old for. No new version is registered
// meanwhile, and those that exist go on serving and draining.
func checkServerOptions(seen Observed) result.Result {
	spec, version := seen.Deployment.Spec, seen.Current.Facts.ServerVersion
	tooOld := func(field, lack string, needed restate.Version) result.Result {
		return result.Stall(meta.Unsupported,
			"%s needs Restate %s or later, and %s runs %s, which %s. Upgrade Restate, or remove the field",
			field, needed, seen.Servers[SpecServer], version, lack)
	}
	switch {
	case spec.Rollout.Analysis != nil && version.Lacks(restate.AttemptEvents):
		return tooOld("spec.rollout.analysis", "does not record failed attempts", restate.AttemptEvents)
	case spec.Restate.MoveInvocations != nil && version.Lacks(restate.MovingInvocations):
		return tooOld("spec.restate.moveInvocations", "cannot pause an invocation", restate.MovingInvocations)
	}
	return result.Result{}
}
