package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// This is what a guarded spec adds to a pass: an approval, an analysis, and moving invocations.

const (
	// badVersion fails its analysis, and no moved invocation fits misfitVersion.
	badVersion, misfitVersion = "v4", "v3"
	window                    = 10 * time.Second
)

type analysis struct {
	previous string
	since    int64
	failed   bool
}

type move struct {
	v1alpha1.MovedInvocation
	invocation *invocation
}

// standIn returns the version that runs for the spec's.
func (s *simulation) standIn(spec simulatedSpec) string {
	name := fmt.Sprint("v", spec.version)
	if r := s.record(name); spec.guarded && r != nil && r.analysis.failed && s.record(r.analysis.previous) != nil {
		return r.analysis.previous
	}
	return name
}

func (s *simulation) standby(spec simulatedSpec, r, current *record) meta.Reason {
	switch {
	case len(r.moves) > 0 && s.bug != forgetsItsMoves:
		return meta.HeldByMoves
	case spec.guarded && current != nil && current.analysis.previous == r.name:
		return meta.HeldByAnalysis
	}
	return ""
}

// admit reports whether a version may be registered for the first time, and opens its analysis.
func (s *simulation) admit(spec simulatedSpec, r *record) bool {
	at := slices.IndexFunc(s.records, func(other *record) bool { return other != r && other.state == v1beta1.VersionLatest })
	if spec.guarded && spec.approved == spec.version && at >= 0 && r.analysis.since == 0 {
		set(s, &r.analysis, analysis{previous: s.records[at].name, since: time.Now().Unix()})
	}
	return !spec.guarded || spec.approved == spec.version
}

// analyse reports whether a version that is routed to has passed.
func (s *simulation) analyse(spec simulatedSpec, r *record, facts observer.Facts) bool {
	judgement := Judge(v1beta1.Analysis{}, facts.Tallies, time.Unix(r.analysis.since, 0).Add(window))
	switch {
	case !spec.guarded || judgement.Passed || r.name != fmt.Sprint("v", spec.version):
		set(s, &r.analysis, analysis{})
	case judgement.Failure != "":
		set(s, &r.analysis.failed, true)
		s.reached["a rollback"] = true
	}
	return r.analysis.since == 0 && r.name == fmt.Sprint("v", spec.version)
}

// moveInvocations runs a round for an old version.
func (s *simulation) moveInvocations(spec simulatedSpec, r, current *record) {
	target := ""
	if spec.guarded && current != nil && current.state == v1beta1.VersionLatest && current.analysis.since == 0 && r.stoppedFor != current.id {
		target = current.id
	}
	if time.Now().Before(s.restate.downUntil) {
		return
	}
	for _, m := range slices.Clone(r.moves) {
		s.followUp(r, m, target)
	}
	for _, i := range s.restate.invocations {
		if target != "" && r.state == v1beta1.VersionDraining && i.pinned && i.on == r.id && i.origin == "" && len(r.moves) == 0 && spec == s.spec {
			s.write(func() {
				r.moves = append(r.moves, &move{v1alpha1.MovedInvocation{From: r.id, To: target, Journal: i.journal, Mismatches: i.mismatches}, i})
			})
			s.observers.Rescan(simulatedKey)
		}
	}
}

func (s *simulation) followUp(r *record, m *move, target string) {
	i := m.invocation
	var seen *restate.Invocation
	if slices.Contains(s.restate.invocations, i) {
		seen = &restate.Invocation{Pin: i.on, Journal: i.journal, Mismatches: i.mismatches}
	}
	resume := func(on, origin string) {
		s.write(func() { s.restate.change(func() { i.on, i.origin = on, origin }) })
	}
	switch NextMove(m.MovedInvocation, seen, target == m.To) {
	case Advance:
		resume(m.To, m.From)
	case Return:
		s.write(func() { m.Returning, r.stoppedFor = true, m.To })
		resume(m.From, "")
		s.reached["a move back"] = true
	case Progressed, Dismiss:
		s.write(func() { r.moves = nil })
		s.observers.Rescan(simulatedKey)
	case Watch:
	}
}

// replay lets a moved invocation find out whether it fits.
func (s *simulation) replay(i *invocation) {
	if s.restate.byID(i.on).URL == misfitVersion {
		i.mismatches++
		return
	}
	i.journal, i.origin = i.journal+1, ""
	s.reached["a move"] = true
}
