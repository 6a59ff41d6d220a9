package deployment

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/observer"
)

// inquiry collects all that is to be asked of one Restate, with where each answer goes.
type inquiry struct {
	question observer.Question
	answers  []*restate.Facts
}

// inquiries are by client, because two endpoints may name one admin API.
type inquiries map[admin.Client]*inquiry

// open returns the inquiry for a server, which is asked even if it gets no target.
func (all inquiries) open(seen observation, id rollout.ServerID) *inquiry {
	if all[seen.clients[id]] == nil {
		all[seen.clients[id]] = &inquiry{question: questionFor(seen.Observed, seen.Servers[id])}
	}
	return all[seen.clients[id]]
}

func (all inquiries) add(seen observation, id rollout.ServerID, target observer.Target, answer *restate.Facts) {
	if answer.Err = seen.Servers[id].Err; answer.Err != nil {
		return
	}
	one := all.open(seen, id)
	one.question.Targets, one.answers = append(one.question.Targets, target), append(one.answers, answer)
}

func questionFor(seen rollout.Observed, server rollout.Server) observer.Question {
	d := seen.Deployment
	requested := d.Annotations[meta.RequestedAtAnnotation]
	question := observer.Question{
		Epoch:   fmt.Sprint(d.UID, "/", d.Generation, "/", requested),
		Exact:   d.DeletionTimestamp != nil,
		Kafka:   rollout.NeedsSubscriptions(seen),
		Backlog: d.Spec.Restate.PublishBacklog,
		Recheck: requested != "" && requested != d.Status.LastHandledReconcileAt,
	}
	if cluster := server.Cluster; cluster != nil {
		// An absence can be shorter than the time between two reads, but the cluster's status shows it.
		question.Incarnation = fmt.Sprint(cluster.UID, "/", conditions.GetLastTransitionTime(cluster, meta.ReadyCondition))
	}
	return question
}

// withFacts adds what each Restate says of each version, without waiting for any, and what follows from that.
func (r reader) withFacts(ctx context.Context, seen observation) (observation, error) {
	all := inquiries{}
	seen.Versions = slices.Clone(seen.Versions)
	for i, v := range seen.Versions {
		registrations := slices.Clone(v.Registrations)
		seen.Versions[i].Registrations = registrations
		for at, entry := range v.Record.Spec.Registrations {
			registration := &registrations[at]
			all.add(seen, registration.Server, targetOf(seen.Observed, v, at), &registration.Facts)
			if registration.Server != rollout.SpecServer {
				all.add(seen, rollout.SpecServer, observer.Target{ID: entry.DeploymentID}, &registration.AtSpecServer)
			}
		}
	}
	if current, exists := seen.Find(seen.Current.Name); exists {
		all.add(seen, rollout.SpecServer, currentTarget(seen.Observed, current), &seen.Current.Facts)
	} else if seen.Desired.Record != nil && seen.Servers[rollout.SpecServer].Err == nil {
		// The routing is then read while the new version's pods start.
		all.open(seen, rollout.SpecServer)
	}

	for adminClient, one := range all {
		for i, facts := range r.restate.Ask(r.key, adminClient, one.question) {
			*one.answers[i] = facts
		}
	}
	if err := r.setServerStates(ctx, seen); err != nil {
		return seen, err
	}
	return r.withSharing(ctx, seen)
}

func targetOf(seen rollout.Observed, v rollout.Version, at int) observer.Target {
	entry := v.Record.Spec.Registrations[at]
	target := observer.Target{Version: v.Name(), ID: entry.DeploymentID, URL: entry.URL}
	if v.Name() != seen.Current.Name {
		target.Drains, target.Retired = true, v.State() == v1beta1.VersionRetired
		target.Analysis = rollout.CriteriaOf(seen, v)
	}
	return target
}

func currentTarget(seen rollout.Observed, v rollout.Version) observer.Target {
	target := observer.Target{URL: seen.Current.URL, Analysis: rollout.CriteriaOf(seen, v)}
	if at := v.EntryAt(rollout.SpecServer, target.URL); at >= 0 {
		target.ID = v.Record.Spec.Registrations[at].DeploymentID
	}
	return target
}

// setServerStates looks into the Restates that do not answer.
func (r reader) setServerStates(ctx context.Context, seen observation) error {
	traces := map[rollout.ServerID]rollout.ServerTraces{}
	for _, v := range seen.Versions {
		for at := range v.Registrations {
			registration := &v.Registrations[at]
			if !rollout.MayBeGone(seen.Observed, *registration) {
				continue
			}
			id := registration.Server
			endpoint := seen.Servers[id].Endpoint
			if _, known := traces[id]; !known {
				found, err := r.serverTraces(ctx, endpoint)
				if err != nil {
					return err
				}
				traces[id] = found
			}
			registration.ServerState = rollout.StateOfServer(endpoint, traces[id])
		}
	}
	return nil
}
