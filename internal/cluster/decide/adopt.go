package decide

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// hasOurMarks reports whether this operator has run a cluster in the namespace before.
func (o Observed) hasOurMarks() bool {
	markedNamespace := o.Namespace != nil && o.Namespace.Labels[meta.ClusterLabel] == o.Cluster.Name
	return markedNamespace || (o.StatefulSet != nil && o.StatefulSet.Annotations[meta.TemplateDigestAnnotation] != "")
}

func (o Observed) isRestored(child kube.Object) bool {
	return kube.IsRestored(child, o.Cluster, o.hasOurMarks())
}

func checkStatefulSetIsOurs(seen Observed) step {
	live := seen.StatefulSet
	if live == nil || kube.Ours(live, seen.Builder().StatefulSet()) || (seen.live(live) != nil && seen.isRestored(live)) {
		return step{}
	}
	return blocked(result.Of(kube.Conflict(live)))
}

// adoptRestored ends the reconcile if it finds anything, since the later steps must see the new owners.
func adoptRestored(seen Observed) step {
	restored := slices.DeleteFunc(slices.Clone(seen.Children), func(child kube.Object) bool {
		// Without its Secrets, there is no telling whether the pod template has changed since the backup.
		_, isStatefulSet := child.(*appsv1.StatefulSet)
		return !seen.isRestored(child) || !hasChildName(seen, child) || (isStatefulSet && seen.TrustedCAsErr != nil)
	})
	if len(restored) == 0 {
		return step{}
	}
	// A reference to an owner that is gone, from a stale cache, would get the children collected.
	actions := action.List{action.Confirm{}}
	owners := []metav1.OwnerReference{kube.OwnerReference(seen.Cluster, true)}
	for _, child := range restored {
		actions = append(actions, action.Adopt(child, owners, claimedPaths(seen, child)...)...)
	}
	return blocked(result.KeepStatus(), actions...)
}

func hasChildName(seen Observed, child kube.Object) bool {
	if _, isConfig := child.(*corev1.ConfigMap); isConfig {
		return strings.HasPrefix(child.GetName(), build.ConfigMapPrefix)
	}
	return slices.ContainsFunc(seen.Builder().PossibleChildren(), func(possible kube.Object) bool {
		return kube.Describe(possible) == kube.Describe(child)
	})
}

// claimedPaths are where the next apply must remove what the spec has dropped since the backup.
func claimedPaths(seen Observed, child kube.Object) [][]string {
	switch child := child.(type) {
	case *networkingv1.NetworkPolicy:
		return [][]string{{"spec"}}
	case *appsv1.StatefulSet:
		// Otherwise the pods would restart for what a person or a webhook has added.
		noted := child.Annotations[meta.TemplateDigestAnnotation]
		if noted != "" && noted != kube.TemplateDigest(&seen.Builder().StatefulSet().Spec.Template) {
			return [][]string{{"spec", "template"}}
		}
	}
	return nil
}
