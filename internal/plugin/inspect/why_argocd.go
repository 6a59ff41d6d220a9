package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

var applicationList = schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "ApplicationList"}

// application is the part of an Argo CD Application that says what it syncs, and what Git has by now.
type application struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Sync           commits      `json:"sync"`
		Resources      []render.Key `json:"resources"`
		OperationState struct {
			Phase      string  `json:"phase"`
			Message    string  `json:"message"`
			SyncResult commits `json:"syncResult"`
		} `json:"operationState"`
	} `json:"status"`
}

// commits has Revision for an Application with one source, and Revisions for one with several.
type commits struct {
	Revision  string   `json:"revision"`
	Revisions []string `json:"revisions"`
}

func (c commits) String() string { return c.Revision + strings.Join(c.Revisions, ", ") }

// holdsBackACommit reports whether a sync waits for an object, while Git has a newer commit.
func (a application) holdsBackACommit(object render.Key) bool {
	operation := a.Status.OperationState
	syncing, newest := operation.SyncResult.String(), a.Status.Sync.String()
	// Its message names only the first object that it waits for.
	waits := operation.Phase == "Running" && strings.Contains(operation.Message, "waiting for ")
	return waits && syncing != newest && slices.Contains(a.Status.Resources, object)
}

// checkArgoCD names the deadlock in which Argo CD waits for an object, and so does not apply the commit
// that would end the wait. It finds nothing where Applications cannot be read, as in another cluster.
func (q *inquiry) checkArgoCD(ctx context.Context) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(applicationList)
	// Many users may read Applications only in Argo CD's own namespace.
	if q.Client.List(ctx, list) != nil && q.Client.List(ctx, list, client.InNamespace("argocd")) != nil {
		return
	}
	for _, item := range list.Items {
		var app application
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &app)
		if err != nil || !app.holdsBackACommit(render.KeyOf(q.object)) {
			continue
		}
		operation := app.Status.OperationState
		message := fmt.Sprintf(
			"Argo CD does not apply the newer commit %.12s, because Application %s/%s still syncs %.12s: %s.",
			app.Status.Sync, app.Namespace, app.Name, operation.SyncResult, operation.Message)
		q.find(CommitHeldBack, message, "argocd app terminate-op %s. So that it does not happen again, "+
			"put nothing in a later wave of that Application, as docs/gitops.md explains.", app.Name)
	}
}
