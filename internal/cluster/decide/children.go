package decide

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func ensureNetworkPolicies(seen Observed) step {
	var actions action.List
	wanted, unwanted := seen.Builder().NetworkPolicies()
	for _, policy := range wanted {
		actions = append(actions, action.Apply{Object: policy})
	}
	for _, policy := range unwanted {
		actions = append(actions, deleteIfOwned(seen, policy)...)
	}
	return do(actions...)
}

func ensureKeys(seen Observed) step {
	class, wanted := seen.Builder().SecretProviderClass()
	unreadable := result.Of(cmp.Or(seen.TrustedCAsErr, seen.ClientCertificateErr))
	return ensureOptional(seen, class, wanted).then(func() step { return blocked(unreadable) })
}

func ensureBasics(seen Observed) step {
	var actions action.List
	builder := withEvictions(seen)
	for _, child := range builder.Basics() {
		actions = append(actions, action.Apply{Object: child})
	}
	actions = append(actions, action.Apply{Object: builder.HeadlessService()})
	if seen.headless() == nil && seen.StatefulSet != nil {
		// A change of the StatefulSet may have to be noted on that Service.
		return blocked(requeueNow, actions...)
	}
	return do(actions...)
}

// ensureOptional applies or removes a child of an API that need not be installed. A wanted child whose API
// is missing blocks, so that the pods never roll without what it gives them.
func ensureOptional(seen Observed, child *unstructured.Unstructured, wanted bool) step {
	if !wanted {
		return do(deleteIfOwned(seen, child)...)
	}
	if err := seen.Unavailable[child.GroupVersionKind()]; err != nil {
		return blocked(result.Of(err))
	}
	// The status that was observed says nothing about a changed spec.
	return do(action.Apply{Object: child, Invalidates: true})
}

// deleteIfOwned deletes the child that has the kind and the name of unwanted, unless it is someone else's.
func deleteIfOwned(seen Observed, unwanted kube.Object) action.List {
	live := seen.live(unwanted)
	if live == nil || !kube.Ours(live, unwanted) {
		return nil
	}
	return action.List{action.Delete{Object: live}}
}

// pruneConfigMaps deletes the configs that no pod uses, and that no revision could return to.
func pruneConfigMaps(seen Observed) step {
	var actions action.List
	current := seen.Builder().ConfigMap()
	for _, child := range seen.Children {
		config, isConfig := child.(*corev1.ConfigMap)
		if !isConfig || config.Name == current.Name || !strings.HasPrefix(config.Name, build.ConfigMapPrefix) {
			continue
		}
		switch users := seen.Answers.ConfigUsers; {
		case !kube.Ours(config, current):
		case users == nil:
			return ask(AskConfigUsers{})
		case users.use(config.Name):
			// Applying it again removes the tool keys that the Rust operator has copied onto it.
			kept := current.DeepCopy()
			kept.Name, kept.Data = config.Name, config.Data
			actions = append(actions, action.Apply{Object: kept})
		default:
			actions = append(actions, action.Delete{Object: config})
		}
	}
	return do(actions...)
}

func (u ConfigUsers) use(configMap string) bool {
	isIt := func(volume corev1.Volume) bool { return volume.ConfigMap != nil && volume.ConfigMap.Name == configMap }
	mountsIt := func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isIt) }
	namesIt := func(revision appsv1.ControllerRevision) bool {
		return bytes.Contains(revision.Data.Raw, []byte(`"`+configMap+`"`))
	}
	return slices.ContainsFunc(u.Pods, mountsIt) || slices.ContainsFunc(u.Revisions, namesIt)
}
