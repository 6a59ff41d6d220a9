package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// inquiry collects a pass's questions, so that each Restate is asked once.
type inquiry map[restate.Client][]asked

type asked struct {
	target observer.Target
	into   *observer.Facts
}

func (i inquiry) add(s *server, target observer.Target, into *observer.Facts) {
	if s.err != nil {
		into.Err = s.err
		return
	}
	i[s.client] = append(i[s.client], asked{target, into})
}

// observe learns what each Restate says of each version, without waiting for any.
func (p *pass) observe(ctx context.Context) error {
	home, questions := p.home(ctx), inquiry{}
	if home.err == nil && p.current != nil {
		// Asking before there is a URL has the routing read while the pods start.
		questions[home.client] = nil
	}
	// atHome is what the spec's Restate says of ids that were given out under another endpoint.
	atHome := map[*tracked][]observer.Facts{}
	for _, v := range p.versions {
		entries := v.record.Spec.Registrations
		v.registrations, atHome[v] = make([]rollout.Registration, len(entries)), make([]observer.Facts, len(entries))
		for i, entry := range entries {
			s := p.server(ctx, entry.Endpoint)
			v.registrations[i] = rollout.Registration{Endpoint: s.String(), Home: s == home}
			target := observer.Target{Version: v.name(), ID: entry.DeploymentID, URL: entry.URL, Drains: v != p.current}
			questions.add(s, target, &v.registrations[i].Facts)
			if s != home {
				questions.add(home, observer.Target{ID: entry.DeploymentID}, &atHome[v][i])
			}
		}
	}
	if v := p.current; v != nil {
		target := observer.Target{URL: v.url}
		if at := p.homeEntry(ctx, v); at >= 0 {
			target.ID = v.record.Spec.Registrations[at].DeploymentID
		}
		if analysis := p.underAnalysis(v); analysis != nil && v.state() == v1beta1.VersionLatest {
			target.AnalysedSince = analysis.Since.Unix()
		}
		questions.add(home, target, &v.home)
	}
	p.ask(questions)

	for _, v := range p.versions {
		if err := p.settle(ctx, v, atHome[v]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) ask(questions inquiry) {
	requested := p.Object.Annotations[meta.RequestedAtAnnotation]
	for admin, all := range questions {
		question := observer.Question{
			Epoch:    fmt.Sprint(p.Object.UID, "/", p.Object.Generation, "/", requested),
			Exact:    p.Object.DeletionTimestamp != nil,
			ScanOnce: requested != "" && requested != p.Stored.Status.LastHandledReconcileAt,
		}
		for _, one := range all {
			question.Targets = append(question.Targets, one.target)
		}
		for i, facts := range p.observers.Ask(p.Key, admin, question) {
			*all[i].into = facts
		}
	}
}

// homeEntry returns the index of the current version's registration with the spec's Restate, or -1.
func (p *pass) homeEntry(ctx context.Context, v *tracked) int {
	return slices.IndexFunc(v.record.Spec.Registrations, func(entry v1alpha1.Registration) bool {
		return p.server(ctx, entry.Endpoint) == p.home(ctx) && (entry.URL == v.url || entry.URL == "")
	})
}

// settle brings a record up to what was observed, and adds the fate of servers that do not answer.
func (p *pass) settle(ctx context.Context, v *tracked, atHome []observer.Facts) error {
	home, deleting := p.home(ctx), p.Object.DeletionTimestamp != nil
	var entries []v1alpha1.Registration
	var observed []rollout.Registration
	for i, entry := range v.record.Spec.Registrations {
		seen := v.registrations[i]
		switch {
		case atHome[i].ID != "":
			// Ids are unique, so the two endpoints are names of one Restate. The next pass asks under the new name.
			entry.Endpoint, seen.Facts = home.endpoint, observer.Facts{}
		case !seen.Home && !atHome[i].Routed && !deleting:
			// Until that is ruled out, what looks like the old Restate could be the one in use.
			seen.Facts = observer.Facts{Err: cmp.Or(seen.Err, atHome[i].Err)}
		case seen.Err != nil && (deleting || !seen.Home):
			// The spec's own Restate may be about to be restored, so only a deletion gives up on it.
			var err error
			if seen.Server, err = p.fateOf(ctx, p.server(ctx, entry.Endpoint)); err != nil {
				return err
			}
		case seen.Absent && entry.DeploymentID == "":
			// It was noted, but never took effect.
			continue
		case seen.ID != "" && (v != p.current || !seen.Home):
			entry.DeploymentID, entry.URL = seen.ID, cmp.Or(entry.URL, seen.URL)
		}
		entries, observed = append(entries, entry), append(observed, seen)
	}
	v.registrations = observed
	if v.record.UID == "" {
		v.record.Spec.Registrations = entries
		return nil
	}
	return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Spec.Registrations = entries })
}

// follow tells the observers which endpoints the object still asks about, and where it needs scans.
func (p *pass) follow(ctx context.Context) {
	scans := map[observer.Admin]bool{}
	add := func(s *server, scan bool) {
		if s.err == nil {
			scans[s.client] = scans[s.client] || scan
		}
	}
	add(p.home(ctx), false)
	for _, v := range p.versions {
		for _, entry := range v.record.Spec.Registrations {
			add(p.server(ctx, entry.Endpoint), v.verdict.Scan)
		}
	}
	p.observers.Follow(p.Key, scans)
	p.secrets.Release(p.Key, p.secretsRead...)
	p.configMaps.Release(p.Key, p.configMapsRead...)
}
