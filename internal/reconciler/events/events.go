// Package events records Kubernetes events. Recording is best effort and never blocks a reconcile.
package events

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
)

// +kubebuilder:rbac:roleName=events,groups=events.k8s.io,resources=events,verbs=create;patch

const (
	noteLimit    = 1024
	seriesWindow = 6 * time.Minute
	writeTimeout = 5 * time.Second
	backlog      = 2048
)

// Event is something that happened to an object.
type Event struct {
	Regarding corev1.ObjectReference
	Type      string
	Reason    meta.Reason
	Action    string
	Note      string
}

// About refers to an object.
func About(object client.Object) corev1.ObjectReference {
	apiVersion, kind := scheme.KindOf(object).ToAPIVersionAndKind()
	return corev1.ObjectReference{
		APIVersion: apiVersion, Kind: kind,
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}
}

// Recorder writes events. Repeats form a series, but unlike in client-go's recorder a new note
// starts a new event, so that the latest cause is not hidden behind the first.
type Recorder struct {
	client   client.Client
	instance string
	queue    chan Event
	recent   map[Event]series
}

type series struct {
	name  string
	count int32
	last  time.Time
}

// NewRecorder returns a recorder that writes once Start runs.
func NewRecorder(c client.Client) *Recorder {
	host, _ := os.Hostname()
	return &Recorder{
		client:   c,
		instance: cmp.Or(host, meta.Operator),
		queue:    make(chan Event, backlog),
		recent:   map[Event]series{},
	}
}

// Record queues an event, or drops it if the API server is far behind.
func (r *Recorder) Record(event Event) {
	event.Note = text.Cut(event.Note, noteLimit)
	select {
	case r.queue <- event:
	default:
	}
}

// NeedLeaderElection is false, because a standby reports missing CRDs too.
func (r *Recorder) NeedLeaderElection() bool { return false }

// Start writes events until the context ends.
func (r *Recorder) Start(ctx context.Context) error {
	sweep := time.NewTicker(seriesWindow)
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-sweep.C:
			maps.DeleteFunc(r.recent, func(_ Event, s series) bool { return time.Since(s.last) > seriesWindow })
		case event := <-r.queue:
			if err := r.write(ctx, event); err != nil {
				log.FromContext(ctx).Info("Dropped an event", "reason", event.Reason, "note", event.Note, "cause", err)
			}
		}
	}
}

func (r *Recorder) write(ctx context.Context, event Event) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	now := metav1.NowMicro()
	object := &eventsv1.Event{}
	object.Namespace = cmp.Or(event.Regarding.Namespace, metav1.NamespaceDefault)

	if s, ok := r.recent[event]; ok && now.Sub(s.last) < seriesWindow {
		r.recent[event] = series{name: s.name, count: s.count + 1, last: now.Time}
		object.Name = s.name
		patch := client.MergeFrom(object.DeepCopy())
		object.Series = &eventsv1.EventSeries{Count: s.count + 1, LastObservedTime: now}
		return r.client.Patch(ctx, object, patch)
	}

	object.Name = fmt.Sprintf("%.200s.%x", event.Regarding.Name, now.UnixNano())
	object.EventTime = now
	object.ReportingController = meta.Operator
	object.ReportingInstance = r.instance
	object.Regarding = event.Regarding
	object.Type = event.Type
	object.Reason = string(event.Reason)
	object.Action = event.Action
	object.Note = event.Note
	if err := r.client.Create(ctx, object); err != nil {
		return err
	}
	r.recent[event] = series{name: object.Name, count: 1, last: now.Time}
	return nil
}
