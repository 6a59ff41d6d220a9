package rollout

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// movePace is the time between two batches, and idleMovePace that between two searches that find nothing.
	movePace     = 2 * time.Second
	idleMovePace = 30 * time.Second
)

// movesPlan is one round of moving, for all versions.
type movesPlan struct {
	// seen has the progress of the moves in its records.
	seen      Observed
	effects   map[string]effects
	tasks     []Task
	questions []Question
	// next is when the following round is due, and after when to reconcile for that.
	next  time.Time
	after time.Duration
}

// decideMoves runs one round of moving, if one is due. What has been moved is followed up whatever has
// become of the spec.
func decideMoves(seen Observed) movesPlan {
	plan := movesPlan{seen: seen, effects: map[string]effects{}, next: seen.NextMove}
	due := !seen.NextMove.After(seen.Now)
	var pace time.Duration
	for _, v := range seen.Versions {
		target, wait := MoveTarget(seen, v)
		question, wanted := askInvocations(seen, v, target)
		round := moveRound{Version: withoutLostMove(v)}
		answer, answered := seen.Answers.Invocations[v.Name()]
		switch {
		case wanted && due && !answered:
			plan.questions = append(plan.questions, question)
		case wanted && due:
			round = decideMoveRound(seen, v, question, target, answer)
		}

		move := round.Record.Status.Move
		if wanted {
			pace = result.Sooner(pace, idleMovePace)
		}
		if wanted && len(move.Invocations) > 0 {
			pace = movePace
		}
		if move.Stopped != "" && v.Name() != seen.Current.Name {
			round.warnings = []warning{{meta.MoveStopped, move.Stopped}}
		}
		plan.seen, plan.effects[v.Name()] = plan.seen.with(round.Version), round.effects
		plan.tasks = append(plan.tasks, tasks(round.task)...)
		plan.after = result.Sooner(plan.after, wait)
	}
	if pace == 0 {
		return plan
	}
	if due {
		plan.next = seen.Now.Add(pace)
	}
	plan.after = result.Sooner(plan.after, plan.next.Sub(seen.Now))
	return plan
}

// moveKey changes with the target, and on a retry.
func moveKey(seen Observed, target string) string {
	return build.Digest(target, seen.Deployment.Annotations[meta.RetryAnnotation])
}

// MoveTarget returns the deployment to move a version's invocations to, or else how long it is until then.
func MoveTarget(seen Observed, v Version) (id string, wait time.Duration) {
	spec := seen.Deployment.Spec.Restate.MoveInvocations
	current, exists := seen.Find(seen.Current.Name)
	if spec == nil || !exists || current.State() != v1beta1.VersionLatest || v.State() != v1beta1.VersionDraining {
		return "", 0
	}
	// Old work would be stuck on a version that has not passed its analysis, after a rollback.
	if current.Record.Status.Analysis != nil && seen.Deployment.Spec.Rollout.Analysis != nil {
		return "", 0
	}
	id = seen.Current.Facts.ID
	if seen.Current.Facts.ServerVersion.Lacks(restate.MovingInvocations) {
		return "", 0
	}
	if id == "" || v.Record.Status.Move.StoppedFor == moveKey(seen, id) {
		return "", 0
	}
	if wait = v.Record.Status.Since.Add(spec.After.Value()).Sub(seen.Now); wait > 0 {
		return "", wait
	}
	return id, 0
}

// moveSource returns the position of the registration whose invocations are being moved, or would be, or -1.
func moveSource(v Version) int {
	noted := v.Record.Status.Move.Invocations
	if len(noted) == 0 {
		return slices.IndexFunc(v.Registrations, atSpecServer)
	}
	return slices.IndexFunc(v.Record.Spec.Registrations, func(entry v1alpha1.Registration) bool {
		return entry.DeploymentID == noted[0].From
	})
}

// withoutLostMove ends the tracking of invocations whose Restate has lost its data.
func withoutLostMove(v Version) Version {
	at := moveSource(v)
	isLost := at < 0 || v.Registrations[at].Absent || v.Registrations[at].ServerState == ServerLost
	if !isLost || len(v.Record.Status.Move.Invocations) == 0 {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.Move.Invocations = nil })
}

// askInvocations says what a round must read for a version. It reports false if no round is needed, or
// while Restate has not said where it routes. The observer enqueues the object when it has.
func askInvocations(seen Observed, v Version, target string) (AskInvocations, bool) {
	at := moveSource(v)
	if at < 0 || v.Registrations[at].ID == "" {
		return AskInvocations{}, false
	}
	source := v.Registrations[at]
	question := AskInvocations{Version: v.Name(), Server: source.Server, Deployment: source.ID}
	for _, noted := range v.Record.Status.Move.Invocations {
		question.Noted = append(question.Noted, noted.ID)
	}
	if target != "" && source.Server == SpecServer && source.Work.Pinned > 0 {
		batch := int(ptr.Deref(seen.Deployment.Spec.Restate.MoveInvocations.BatchSize, 100))
		question.Wanted, question.Services = max(batch-len(question.Noted), 0), seen.Current.Facts.Serves()
	}
	return question, len(question.Noted) > 0 || question.Wanted > 0
}

// moveRound is one round for one version.
type moveRound struct {
	Version
	effects
	task Task
}

// decideMoveRound follows up the noted invocations, and notes more. A later round moves those, so each is
// in the record before anything is done to it.
func decideMoveRound(
	seen Observed, v Version, question AskInvocations, target string, answer InvocationsAnswer,
) moveRound {
	// Moving does not depend on the version's workload, since it is the cure for one that cannot run.
	task := Task{Purpose: ForMoving, Version: v.Name(), After: recordGroup(v), Err: answer.Err}
	round := moveRound{Version: v, task: task}
	if answer.Err != nil {
		return round
	}
	before := v.Record.Status.Move
	move, resumptions, count := followUp(seen, before, target, answer.Noted)
	if len(resumptions) > 0 {
		round.task.Actions = action.List{ResumeInvocations{Server: question.Server, Invocations: resumptions}, Rescan{}}
	}
	round.afterSave = action.List{count}
	if count.Moved > 0 && len(move.Invocations) == 0 {
		round.afterSave = append(round.afterSave,
			action.Normal(meta.InvocationsMoved, "Moved invocations of %s, and they have made progress", v.Name()))
	}

	for _, found := range answer.Waiting {
		if move.StoppedFor == moveKey(seen, target) || slices.Contains(question.Noted, found.ID) {
			continue
		}
		move.Invocations = append(move.Invocations, v1alpha1.MovedInvocation{
			ID: found.ID, From: question.Deployment, To: target, Journal: found.Journal, Mismatches: found.Mismatches,
		})
		move.Stopped, move.StoppedFor, round.confirm = "", "", true
	}
	if !slices.Equal(move.Invocations, before.Invocations) {
		// What is pinned where has changed, so earlier scans say nothing about idleness.
		round.afterSave = append(round.afterSave, Rescan{})
	}
	round.Version = v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.Move = move })
	return round
}

// followUp returns a move without the invocations that need no more tracking, and what to do with the others.
func followUp(
	seen Observed, move v1alpha1.Move, target string, invocations []restate.Invocation,
) (v1alpha1.Move, []Resumption, Count) {
	byID := map[string]*restate.Invocation{}
	for i := range invocations {
		byID[invocations[i].ID] = &invocations[i]
	}
	tracked := slices.Clone(move.Invocations)
	for i, noted := range tracked {
		now := byID[noted.ID]
		if noted.Returning || NextMove(noted, now, false) != Return || now.Pin == noted.From {
			continue
		}
		tracked[i].Returning, move.StoppedFor = true, moveKey(seen, noted.To)
		move.Stopped = fmt.Sprintf("The journal of %s does not match the code of %s, so it is moved back and no more "+
			"are moved. A later version, or kubectl restate retry, starts again", noted.ID, noted.To)
	}

	var resumptions []Resumption
	var count Count
	move.Invocations = nil
	for _, noted := range tracked {
		now, moving := byID[noted.ID], target == noted.To && move.StoppedFor != moveKey(seen, target)
		next := NextMove(noted, now, moving)
		switch next {
		case Progressed:
			count.Moved++
			continue
		case Dismiss:
			if noted.Returning {
				count.Returned++
			}
			continue
		case Advance, Return:
			// Restate 1.7 resumes only what is suspended or paused. The record says first that a pause is ours.
			noted.Paused = noted.Paused || (now.Status != restate.Suspended && now.Status != restate.Paused)
			resumption := Resumption{ID: noted.ID, Deployment: noted.To, MayPause: noted.Paused}
			if next == Return {
				resumption.Deployment = noted.From
			}
			resumptions = append(resumptions, resumption)
		case Watch:
		}
		move.Invocations = append(move.Invocations, noted)
	}
	return move, resumptions, count
}
