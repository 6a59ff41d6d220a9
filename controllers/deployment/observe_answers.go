package deployment

import (
	"context"
	"errors"
	"net/url"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/promql"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// answer returns the observation's answers with those to some more questions.
func (r reader) answer(ctx context.Context, seen observation, questions []rollout.Question) (rollout.Answers, error) {
	answers := seen.Answers.Clone()
	movesCtx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	for _, question := range questions {
		var err error
		switch q := question.(type) {
		case rollout.AskPods:
			// The pods only add detail to a message, which is worth giving without them too.
			answers.Pods[q.GetName()], _ = r.Evidence(ctx, q.Workload)
		case rollout.AskConfig:
			exists, readErr := r.configMaps.Exists(ctx, client.ObjectKey{Namespace: r.key.Namespace, Name: q.Config.Name})
			answers.ConfigLost[q.Config] = !exists && readErr == nil
		case rollout.AskServices:
			answers.Services[q.Version], err = r.services(ctx, seen, q)
		case rollout.AskInvocations:
			answers.Invocations[q.Version] = invocations(movesCtx, seen, q)
		case rollout.AskQuery:
			answers.Readings[q.Key] = q.Earlier.Then(r.sample(ctx, q), seen.Now)
		case rollout.AskUncachedVersions:
			err = r.checkCacheIsComplete(ctx, seen.Observed)
			answers.CacheIsComplete = err == nil
		}
		if err != nil {
			return answers, err
		}
	}
	return answers, nil
}

func (r reader) services(ctx context.Context, seen observation, q rollout.AskServices) (rollout.ServicesAnswer, error) {
	answer := rollout.ServicesAnswer{Holders: map[string]string{}}
	for _, route := range q.Foreign {
		holder, err := r.holder(ctx, route)
		if err != nil {
			return answer, err
		}
		if holder != nil && holder.GetDeletionTimestamp() == nil {
			answer.Holders[route.ID] = client.ObjectKeyFromObject(holder).String()
		}
	}
	for _, route := range q.Routes {
		service, err := seen.clients[q.Server].Service(ctx, route.Service)
		if err != nil {
			return rollout.ServicesAnswer{Err: err}, nil //nolint:nilerr // Restate's failure is part of the answer.
		}
		answer.Services = append(answer.Services, service)
	}
	return answer, nil
}

// holder returns the other RestateDeployment that a route leads to, or nil.
func (r reader) holder(ctx context.Context, route restate.Route) (client.Object, error) {
	key, _ := r.cachedVersionAt(route)
	if key.Name == "" {
		// Force cannot be undone, so a cache that does not show a holder is no proof that there is none.
		records, err := r.liveRecords(ctx)
		if err != nil {
			return nil, err
		}
		key, _ = rollout.Holder(route, records, nil)
	}
	if key.Name == "" || key == r.key {
		return nil, nil
	}
	return r.deployment(ctx, key)
}

func (r reader) deployment(ctx context.Context, key types.NamespacedName) (client.Object, error) {
	if cached := cache.Get[v1beta1.RestateDeployment](r.Cache, key.Namespace, key.Name); cached != nil {
		return cached, nil
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(v1beta1.GroupVersion.WithKind(v1beta1.DeploymentKind))
	err := r.API.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

func (r reader) liveRecords(ctx context.Context) ([]*v1alpha1.RestateVersion, error) {
	namespaces := r.sources.watched
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	var records []*v1alpha1.RestateVersion
	for _, namespace := range namespaces {
		var list v1alpha1.RestateVersionList
		if err := r.API.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for i := range list.Items {
			records = append(records, &list.Items[i])
		}
	}
	return records, nil
}

func invocations(ctx context.Context, seen observation, q rollout.AskInvocations) rollout.InvocationsAnswer {
	var answer rollout.InvocationsAnswer
	adminClient := seen.clients[q.Server]
	if len(q.Noted) > 0 {
		answer.Noted, answer.Err = adminClient.Invocations(ctx, q.Deployment, q.Noted)
	}
	if q.Wanted > 0 && answer.Err == nil {
		answer.Waiting, answer.Err = adminClient.Waiting(ctx, q.Deployment, q.Services, q.Wanted)
	}
	return answer
}

func (r reader) sample(ctx context.Context, q rollout.AskQuery) rollout.Sample {
	server, err := url.Parse(q.URL)
	if err != nil {
		// The parser's error would repeat the URL, which can hold a password.
		return rollout.Sample{Err: errors.New("its url is not valid")}
	}
	httpClient, err := r.settings.Dialer.HTTP(server)
	if err != nil {
		return rollout.Sample{Err: err}
	}
	values, err := promql.Ask(ctx, httpClient, server, q.Query)
	return rollout.Sample{Values: &values, Err: err}
}

// checkCacheIsComplete fails if the API server has a version that the cache does not show yet.
func (r reader) checkCacheIsComplete(ctx context.Context, seen rollout.Observed) error {
	if len(validation.IsValidLabelValue(r.key.Name)) > 0 {
		// No child can have been created with such a name in its labels.
		return nil
	}
	own := client.MatchingLabels(build.OwnLabels(seen.Deployment))
	for _, list := range []client.ObjectList{&v1alpha1.RestateVersionList{}, &appsv1.ReplicaSetList{}} {
		if err := r.API.List(ctx, list, client.InNamespace(r.key.Namespace), own); err != nil {
			return err
		}
		items, err := apimeta.ExtractList(list)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(items, func(item runtime.Object) bool { return isUncached(seen, item.(client.Object)) })
		if at >= 0 {
			return result.Outdated(items[at].(client.Object).GetName())
		}
	}
	return nil
}

func isUncached(seen rollout.Observed, object client.Object) bool {
	_, known := seen.Find(object.GetName())
	return !known && rollout.IsLiveVersionOf(seen.Deployment, object)
}
