package rollout

import (
	"fmt"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
)

// podCheck is what is known of why a version's pods do not run. It is empty while they all do.
type podCheck struct {
	trouble diagnose.Trouble
	// hasHealthyPod is true if another pod can take calls in spite of the trouble.
	hasHealthyPod bool
	// isRemembered is true if no pod shows the trouble now, and none has got healthy since it was seen.
	isRemembered bool
	warnings     []warning
	questions    []Question
	// after is when to read the pods again.
	after time.Duration
}

func (c podCheck) isNeeded() bool { return c.after > 0 }

// checkPods diagnoses the pods of a version, which have been awaited for some time.
func checkPods(seen Observed, v Version, waited time.Duration) podCheck {
	workload, isLacking := driverFor(v).runsPods(v)
	// A pod without a readiness probe is ready between two crashes, so readiness alone does not end a trouble.
	earlier := diagnose.Cause(storedStatusOf(seen, v.Name()).PodTrouble)
	hadTrouble := earlier != ""
	switch {
	case workload.Object == nil, !isLacking && !hadTrouble:
		return podCheck{}
	case !hadTrouble && waited < diagnose.FirstLook:
		return podCheck{after: diagnose.FirstLook - waited}
	}

	check := podCheck{after: diagnose.NextLook(waited)}
	if !isLacking {
		check.after = diagnose.FirstLook
	}
	evidence, answered := seen.Answers.Pods[workload.GetName()]
	if !answered {
		check.questions = []Question{AskPods{workload}}
		return check
	}
	check.trouble, check.hasHealthyPod = evidence.First(seen.Now), evidence.HasHealthyPod(seen.Now)
	if len(evidence.Pods) == 0 {
		// The operator may not be allowed to list them.
		check.hasHealthyPod = driverFor(v).hasReadyPod(v)
	}
	if hadTrouble && !check.trouble.Found() && !check.hasHealthyPod && workload.Wanted > 0 {
		check.isRemembered = true
		check.trouble = diagnose.Trouble{
			Cause: earlier, Pod: "No pod of " + v.Name(),
			Symptom: fmt.Sprintf("has got ready since its last trouble (%s)", earlier),
			Advice:  fmt.Sprintf("kubectl -n %s get pods shows how the new ones start", v.Record.Namespace),
		}
	}
	return check
}

// needsPods reports whether something waits for the pods of an old version.
func needsPods(verdict Verdict) bool {
	return verdict.Action == Run && verdict.HeldBy != "" && verdict.HeldBy != meta.HeldByDrainDelay
}

// checkOldPods warns of the trouble of an old version's pods, since its work is stuck without them.
func checkOldPods(seen Observed, v Version) podCheck {
	// Nothing says since when they are awaited. So they are read at once, and seldom when the cause is known.
	stored, waited := storedStatusOf(seen, v.Name()), diagnose.FirstLook
	if stored.PodTrouble != "" {
		waited = time.Hour
	}
	check := checkPods(seen, v, waited)
	if check.trouble.Found() {
		const advice = ". No commit changes the pods of an old version. " +
			"If they cannot be repaired, set spec.restate.moveInvocations, or cancel its invocations"
		check.warnings = []warning{{meta.VersionPodsFailing, check.trouble.Describe(stored.Warning) + advice}}
	}
	return check
}
