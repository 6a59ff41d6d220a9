package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// Finalize keeps or deletes the data. The garbage collector takes the other children.
func (c *controller) Finalize(ctx context.Context, framed *frame.Pass[*v1.RestateCluster]) (outcome.Outcome, error) {
	p := c.begin(framed)
	if err := p.Confirm(ctx); err != nil {
		return proceed(err)
	}
	namespace := &corev1.Namespace{}
	if err := p.API.Get(ctx, client.ObjectKey{Name: p.Key.Name}, namespace); err != nil || namespace.DeletionTimestamp != nil {
		return outcome.Finish(meta.DataDeleted, "There is no namespace"), client.IgnoreNotFound(err)
	}
	if p.build.DeletionPolicy() == v1.Delete {
		return p.deleteData(ctx, namespace)
	}

	if p.collectable(namespace) {
		// The cache may not show it, and nothing else stands between it and the garbage collector.
		return outcome.Defer().Within(time.Millisecond), p.detach(ctx, namespace)
	}
	if _, err := p.protectData(ctx); err != nil {
		return proceed(err)
	}
	removal := "kubectl delete namespace " + namespace.Name
	if !p.ownsNamespace(namespace) {
		removal = "kubectl -n " + namespace.Name + " delete pvc -l " + labels.FormatLabels(v1.SelectorLabels(p.Key.Name))
	}
	p.Note(meta.DataRetained, "Kept namespace %s and its %d volumes. Applying the RestateCluster again brings the data back. To remove it: %s",
		namespace.Name, len(p.claims()), removal)
	return outcome.Finish(meta.DataRetained, "The data is kept"), nil
}

func (p *pass) deleteData(ctx context.Context, namespace *corev1.Namespace) (outcome.Outcome, error) {
	if p.ownsNamespace(namespace) && p.managesNamespaces() {
		if err := p.Writer.Delete(ctx, namespace, metav1.DeletePropagationBackground); err != nil {
			return proceed(err)
		}
		p.Note(meta.DataDeleted, "Deleted namespace %s with all volumes, as the deletionPolicy Delete asks", namespace.Name)
		return outcome.Finish(meta.DataDeleted, "The data is deleted"), nil
	}

	// The StatefulSet goes first, since its controller would make the volumes again.
	if err := p.Writer.Remove(ctx, p.build.StatefulSet()); err != nil {
		return proceed(err)
	}
	var claims corev1.PersistentVolumeClaimList
	if err := p.API.List(ctx, &claims, client.InNamespace(namespace.Name), client.MatchingLabels(v1.SelectorLabels(p.Key.Name))); err != nil {
		return proceed(err)
	}
	if other, err := p.Writer.Current(ctx, p.build.StatefulSet()); err != nil {
		return proceed(err)
	} else if other != nil && !apply.Ours(other, p.build.StatefulSet()) {
		return outcome.Finish(meta.DataRetained, "The volumes are those of someone else's StatefulSet"), nil
	}
	for _, claim := range claims.Items {
		if notNodeVolume(&claim) {
			continue
		}
		if err := p.Writer.Delete(ctx, &claim, metav1.DeletePropagationBackground); err != nil {
			return proceed(err)
		}
	}
	p.Note(meta.DataDeleted, "Deleted the volumes in namespace %s, as the deletionPolicy Delete asks", namespace.Name)
	return outcome.Finish(meta.DataDeleted, "The data is deleted"), nil
}
