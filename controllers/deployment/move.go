package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

const (
	// movePace is the time between two batches, and idleMovePace that between two searches that find nothing.
	movePace     = 2 * time.Second
	idleMovePace = 30 * time.Second
	// moveBudget bounds how long moving holds up a pass.
	moveBudget = 20 * time.Second
)

// moveInvocations runs one round of moving, if one is due, and returns when the next is. What has been
// moved is followed up whatever has become of the spec.
func (p *pass) moveInvocations(ctx context.Context) (next time.Duration) {
	due, _ := p.nextMoves.Load(p.Key)
	at, _ := due.(time.Time)
	ctx, cancel := context.WithTimeout(ctx, moveBudget)
	defer cancel()

	var pace time.Duration
	for _, v := range p.versions {
		target, wait := p.moveTarget(v)
		if wait > 0 {
			next = min(cmp.Or(next, wait), wait)
		}
		if target != "" || len(v.record.Status.Move.Invocations) > 0 {
			pace = cmp.Or(pace, idleMovePace)
			if !at.After(p.Now) {
				if err := p.moveRound(ctx, v, target); err != nil && !apierrors.IsConflict(err) {
					p.Warn(meta.MoveFailed, "Moving the invocations of %s: %v", v.name(), err)
				}
			}
		}
		move := v.record.Status.Move
		if len(move.Invocations) > 0 {
			pace = movePace
		}
		if move.Stopped != "" && v != p.current {
			p.warnOfVersion(v, meta.MoveStopped, move.Stopped)
		}
	}
	if pace == 0 {
		return next
	}
	if !at.After(p.Now) {
		at = time.Now().Add(pace)
		p.nextMoves.Store(p.Key, at)
	}
	return min(cmp.Or(next, idleMovePace), max(time.Until(at), time.Millisecond))
}

// moveKey changes with the target, and on a retry.
func (p *pass) moveKey(target string) string {
	return service.Digest(target, p.Object.Annotations[meta.RetryAnnotation])
}

// moveTarget returns the deployment to move a version's invocations to, if now is the time, or else how long until it is.
func (p *pass) moveTarget(v *tracked) (id string, wait time.Duration) {
	spec, latest := p.Object.Spec.Restate.MoveInvocations, p.current
	// A version that is still on trial must get no old work, which would be stuck on it after a rollback.
	if spec == nil || latest == nil || latest == p.rejected || latest.state() != v1beta1.VersionLatest || p.underAnalysis(latest) != nil ||
		v.state() != v1beta1.VersionDraining || p.idAtHome(v) == "" || v.observed().Work().Pinned == 0 || v.record.Status.Move.StoppedFor == p.moveKey(latest.home.ID) {
		return "", 0
	}
	if wait = v.record.Status.Since.Add(spec.After.Value()).Sub(p.Now); wait > 0 {
		return "", wait
	}
	return latest.home.ID, 0
}

func (p *pass) idAtHome(v *tracked) string {
	for _, registration := range v.registrations {
		if registration.Home {
			return registration.ID
		}
	}
	return ""
}

// moveRound follows up the noted invocations, and notes more if target is set. A later round moves those.
func (p *pass) moveRound(ctx context.Context, v *tracked, target string) error {
	move := v.record.Status.Move.DeepCopy()
	save := func() error {
		// What is pinned where has changed, so earlier scans say nothing about idleness.
		defer p.observers.Rescan(p.Key)
		return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Status.Move = *move.DeepCopy() })
	}
	if len(move.Invocations) > 0 {
		if err := p.followUp(ctx, v, move, target, save); err != nil {
			return err
		}
	}
	if target == "" || move.StoppedFor == p.moveKey(target) {
		return nil
	}

	size := int(ptr.Deref(p.Object.Spec.Restate.MoveInvocations.BatchSize, 100))
	if len(move.Invocations) >= size {
		return nil
	}
	from := p.idAtHome(v)
	waiting, err := p.home(ctx).client.Waiting(ctx, from, p.current.home.Serves(), size-len(move.Invocations))
	if err != nil || len(waiting) == 0 {
		return err
	}
	for _, found := range waiting {
		if !slices.ContainsFunc(move.Invocations, func(noted v1alpha1.MovedInvocation) bool { return noted.ID == found.ID }) {
			move.Invocations = append(move.Invocations,
				v1alpha1.MovedInvocation{ID: found.ID, From: from, To: target, Journal: found.Journal, Mismatches: found.Mismatches})
		}
	}
	move.Stopped, move.StoppedFor = "", ""
	if err := p.Confirm(ctx); err != nil {
		return err
	}
	return save()
}

// serverOf finds the Restate that knows a version by an id, even if the spec names another by now.
func (p *pass) serverOf(ctx context.Context, v *tracked, id string) *server {
	for _, entry := range v.record.Spec.Registrations {
		if entry.DeploymentID == id {
			return p.server(ctx, entry.Endpoint)
		}
	}
	return p.home(ctx)
}

func readNoted(ctx context.Context, s *server, move *v1alpha1.Move) (map[string]*restate.Invocation, error) {
	if s.err != nil {
		return nil, s.err
	}
	var ids []string
	for _, noted := range move.Invocations {
		ids = append(ids, noted.ID)
	}
	found, err := s.client.Invocations(ctx, ids)
	seen := map[string]*restate.Invocation{}
	for _, invocation := range found {
		seen[invocation.ID] = &invocation
	}
	return seen, err
}

// followUp reads the noted invocations, saves what it makes of them, and only then acts.
func (p *pass) followUp(ctx context.Context, v *tracked, move *v1alpha1.Move, target string, save func() error) error {
	s, before := p.serverOf(ctx, v, move.Invocations[0].From), len(move.Invocations)
	seen, err := readNoted(ctx, s, move)
	if err != nil {
		return err
	}

	for i, noted := range move.Invocations {
		if now := seen[noted.ID]; rollout.NextMove(noted, now, false) == rollout.Return && now.Pin != noted.From && !noted.Returning {
			move.Invocations[i].Returning = true
			move.StoppedFor, move.Stopped = p.moveKey(noted.To), fmt.Sprintf(
				"The journal of %s does not match the code of %s, so it is moved back and no more are moved. A later version, or kubectl restate retry, starts again", noted.ID, noted.To)
		}
	}
	destinations, results := map[string]string{}, map[string]float64{}
	move.Invocations = slices.DeleteFunc(move.Invocations, func(noted v1alpha1.MovedInvocation) bool {
		switch rollout.NextMove(noted, seen[noted.ID], target == noted.To && move.StoppedFor != p.moveKey(target)) {
		case rollout.Advance:
			destinations[noted.ID] = noted.To
		case rollout.Return:
			destinations[noted.ID] = noted.From
		case rollout.Progressed:
			results["moved"]++
			return true
		case rollout.Dismiss:
			results["returned"] += metrics.Bool(noted.Returning)
			return true
		case rollout.Watch:
		}
		return false
	})
	if len(move.Invocations) != before || move.Stopped != "" {
		if err := save(); err != nil {
			return err
		}
	}
	for result, count := range results {
		metrics.MovedInvocations.WithLabelValues(p.Key.Namespace, p.Key.Name, result).Add(count)
	}
	if results["moved"] > 0 && len(move.Invocations) == 0 {
		p.Note(meta.InvocationsMoved, "Moved invocations of %s, and they have made progress", v.name())
	}
	return resumeAll(ctx, s.client, move, destinations, save)
}

// resumeAll pins invocations to their destinations. One that Restate wants paused first is noted as ours, and resumed in a later round.
func resumeAll(ctx context.Context, admin restate.Client, move *v1alpha1.Move, destinations map[string]string, save func() error) error {
	var toPause []string
	var failure error
	for i, noted := range move.Invocations {
		if destinations[noted.ID] == "" {
			continue
		}
		resumed, err := admin.Resume(ctx, noted.ID, destinations[noted.ID])
		if failure = cmp.Or(failure, err); !resumed && err == nil {
			move.Invocations[i].Paused, toPause = true, append(toPause, noted.ID)
		}
	}
	if len(toPause) > 0 {
		if err := save(); err != nil {
			return err
		}
	}
	for _, id := range toPause {
		failure = cmp.Or(failure, admin.Pause(ctx, id))
	}
	return failure
}
